"""The kinds of fault, and which of them a seed deals."""

import random
from collections.abc import Sequence
from typing import NamedTuple

from chaos.workload import ABROAD, HOME

Kind = tuple[str, str]  # an action, and the process that it hits or that the connections lead to

# Through these, Redis keeps its writes.
KINDS = [
    (action, target)
    for action in ("kill", "freeze", "cut", "delay", "half-open")
    for target in ("agent", "sidecar", "nats", "redis")
]
_WITH_JOURNAL = [("flush", "redis"), ("flush-and-kill", "redis"), ("skew", "redis"), ("skew", "sidecar")]
_ON_ONE_SERVER = [(action, "redis") for action in ("rollback", "rollback-skewed", "rollback-forked")]
_ON_CLUSTERS = [(action, "redis") for action in ("failover", "failover-skewed", "split", "partition")]
_ON_CLUSTERS += [("partition", "nats")]
WAYS = ("link", "region")  # between two regions, and between one and both others
_BETWEEN_REGIONS = [*[("partition", way) for way in WAYS] * 3, ("delay", "link"), ("half-open", "link")]

OUTAGES = [(action, target) for action in ("kill", "freeze", "partition") for target in ("nats", "redis")]
# Most faults are short. The long ones outlast a sidecar's deadlines, a lease, a claim and a cluster's patience.
LONG, LONG_FOR_FAILOVERS = 0.15, 0.7
# Half of the partitions between regions outlast the links' pings and leases too.
LONG_BETWEEN_REGIONS, LONG_PARTITION_SECONDS = 0.5, (6, 20)


class Fault(NamedTuple):
    action: str
    target: str
    which: int
    seconds: float
    pause: float  # before it, once the load has come that far
    region: str = HOME


def kinds_for(durability: str, is_clustered: bool, has_regions: bool = False) -> list[Kind]:
    kinds = KINDS + _BETWEEN_REGIONS * has_regions
    if durability == "redis":
        return kinds
    return kinds + _WITH_JOURNAL + (_ON_CLUSTERS if is_clustered else _ON_ONE_SERVER)


def deal(seed: int, count: int, deck: Sequence[Kind] = KINDS, *, for_failovers: bool = False) -> list[Fault]:
    """From shuffled decks, so that every kind comes before any comes again."""
    chance = random.Random(f"{seed} faults")
    kinds: list[Kind] = []
    while len(kinds) < count:
        kinds += chance.sample(deck, len(deck))
    long = {kind: LONG_FOR_FAILOVERS if for_failovers and kind in OUTAGES else LONG for kind in deck}
    return [
        Fault(
            *kind,
            which=chance.randrange(6),
            seconds=round(chance.uniform(3, 5) if chance.random() < long[kind] else chance.uniform(0.05, 1), 2),
            pause=round(chance.uniform(0, 0.6), 2),
        )
        for kind in kinds[:count]
    ]


def spread(seed: int, faults: list[Fault]) -> list[Fault]:
    """Over three regions. Half stay at home, and so do those that need its clusters."""
    chance, spread = random.Random(f"{seed} regions"), []
    for fault in faults:
        if fault[:2] not in _ON_CLUSTERS:
            fault = fault._replace(region=chance.choice((HOME, HOME, *ABROAD)))
        if fault.action == "partition" and fault.target in WAYS and chance.random() < LONG_BETWEEN_REGIONS:
            fault = fault._replace(seconds=round(chance.uniform(*LONG_PARTITION_SECONDS), 2))
        spread.append(fault)
    return spread
