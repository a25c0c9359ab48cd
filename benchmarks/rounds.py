"""Rounds: how contenders take turns, and how their slices are summed up.

After a warm-up slice each, contenders take turns in short slices, and the order reverses every round. A figure is the
median over the rounds. A ratio is the median of each round's ratio, so it can differ from the ratio of the medians.
Where events are handed over, handlers append to a ledger, which after every slice must hold each event exactly once.

Each scenario has fresh servers and processes, which all share the machine's cores. One without peers runs only if
`sidecar` is among the contenders. Those that time single calls make them from the benchmark's own process.
"""

from collections.abc import Callable, Mapping, Sequence

from benchmarks.results import Figure, Result
from benchmarks.route import Slice
from benchmarks.stats import paired_ratio

WARM_UP_SECONDS = 1.0
# The share of a slice that is enough for timing single calls.
SHORT_SLICE = 1 / 3

Entrants = Mapping[str, Callable[[float], Slice]]
Slices = dict[str, list[Slice]]


def interleave(entrants: Entrants, rounds: int, seconds: float) -> Slices:
    for run in entrants.values():
        run(min(seconds, WARM_UP_SECONDS))
    slices: Slices = {name: [] for name in entrants}
    order = list(entrants)
    for _ in range(rounds):
        for name in order:
            slices[name].append(entrants[name](seconds))
        order.reverse()  # so that steady drift favours nobody
    return slices


def figures(slices: Slices, metrics: Mapping[str, str]) -> list[Figure]:
    """`metrics` gives the label for each of the slices' values."""
    return [
        Figure(metric, name, [one.values[key] for one in own])
        for key, metric in metrics.items()
        for name, own in slices.items()
    ]


def ratios(ours: Sequence[Slice], theirs: Sequence[Slice], key: str) -> list[float]:
    """One for each round."""
    return [our.values[key] / their.values[key] for our, their in zip(ours, theirs, strict=True)]


def summarise(title: str, slices: Slices, metrics: Mapping[str, str]) -> Result:
    """The figures, with the sidecar's over each peer's, and the CPU time."""
    result = Result(title, [])
    for key, metric in metrics.items():
        values = {name: [one.values[key] for one in own] for name, own in slices.items()}
        for name in values:
            compared = "sidecar" in values and name != "sidecar"
            ratio = paired_ratio(values["sidecar"], values[name]) if compared else None
            result.figures.append(Figure(metric, name, values[name], ratio))
    for name, own in slices.items():
        result.handoffs[name] = count = sum(one.count for one in own)
        result.cpu_us_per_handoff[name] = {
            role: sum(one.cpu_seconds[role] for one in own) / count * 1e6 for role in own[0].cpu_seconds
        }
    return result
