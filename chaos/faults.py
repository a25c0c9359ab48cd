"""Which faults a seed deals, and how each is done and undone."""

import asyncio
import os
import random
import signal
from collections import defaultdict
from typing import NamedTuple

from chaos.history import Recorder
from chaos.load import Load
from chaos.processes import Victim
from chaos.stage import Stage
from tests.harness.relay import Relay

KINDS = [
    (action, target)
    for action in ("kill", "freeze", "cut", "delay", "half-open")
    for target in ("agent", "sidecar", "nats", "redis")
]
OUTAGES = [(action, target) for action in ("kill", "freeze") for target in ("nats", "redis")]
MOST_AT_ONCE = 3
# Most faults are short. The long ones outlast a sidecar's deadlines, a lease, a claim and a cluster's patience.
LONG, LONG_FOR_FAILOVERS = 0.15, 0.7


class Fault(NamedTuple):
    action: str
    target: str  # the process, or where the connections lead
    which: int
    seconds: float
    pause: float  # before it, once the load has come that far


def deal(seed: int, count: int, *, for_failovers: bool = False) -> list[Fault]:
    """From shuffled decks, so that every kind comes before any comes again."""
    chance = random.Random(f"{seed} faults")
    kinds: list[tuple[str, str]] = []
    while len(kinds) < count:
        kinds += chance.sample(KINDS, len(KINDS))
    long = {kind: LONG_FOR_FAILOVERS if for_failovers and kind in OUTAGES else LONG for kind in KINDS}
    return [
        Fault(
            *kind,
            which=chance.randrange(6),
            seconds=round(chance.uniform(3, 5) if chance.random() < long[kind] else chance.uniform(0.05, 1), 2),
            pause=round(chance.uniform(0, 0.6), 2),
        )
        for kind in kinds[:count]
    ]


class Faults:
    def __init__(self, stage: Stage, recorder: Recorder) -> None:
        self._stage = stage
        self._recorder = recorder
        self._turns: dict[object, asyncio.Lock] = defaultdict(asyncio.Lock)
        self._room = asyncio.Semaphore(MOST_AT_ONCE)

    async def run(self, faults: list[Fault], load: Load, handoffs: int) -> None:
        """Spread them evenly over the load. One does not wait for the one before it to end."""
        step = handoffs / (len(faults) + 1)
        async with asyncio.TaskGroup() as group:
            for number, fault in enumerate(faults, start=1):
                load.allowed = int((number + 1) * step)
                await load.reaches(int((number - 0.5) * step))
                await self._room.acquire()
                await asyncio.sleep(fault.pause)
                group.create_task(self._inflict(fault))
            load.allowed = handoffs

    async def _inflict(self, fault: Fault) -> None:
        if fault.action in ("kill", "freeze"):
            victims = self._stage.victims[fault.target]
            victim = victims[fault.which % len(victims)]
            async with self._turns[victim]:
                await self._hurt(victim, fault)
        else:
            links = self._stage.links[fault.target]
            relays = links[fault.which % len(links)]
            async with self._turns[relays[0]]:
                await self._disturb(relays, fault)
        self._recorder.note("healed", **fault._asdict())
        self._room.release()

    async def _hurt(self, victim: Victim, fault: Fault) -> None:
        # Once a process has ended and been waited for, its id may be a stranger's.
        if not victim.running:
            raise RuntimeError(f"A process ended by itself: {fault.target}. See its log.")
        self._recorder.note("fault", **fault._asdict())
        if fault.action == "kill":
            victim.kill()
            self._stage.backends.keep_role(victim)
            await asyncio.sleep(fault.seconds)
            await asyncio.to_thread(victim.start)
            await self._stage.until_up(victim)
            return
        os.kill(victim.pid, signal.SIGSTOP)
        try:
            await asyncio.sleep(fault.seconds)
        finally:
            os.kill(victim.pid, signal.SIGCONT)

    async def _disturb(self, relays: list[Relay], fault: Fault) -> None:
        self._recorder.note("fault", **fault._asdict(), connections=sum(relay.open for relay in relays))
        for relay in relays:
            if fault.action == "cut":
                relay.block()
            elif fault.action == "delay":
                relay.delay = fault.seconds * 0.7
            else:
                relay.half_open()  # for good: whoever uses them has to notice
        await asyncio.sleep(fault.seconds)
        for relay in relays:
            relay.unblock()
            relay.delay = 0
