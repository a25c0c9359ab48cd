"""Passing one lock down a line of waiters, and what their turns show."""

import asyncio
import itertools
import random
import time
from collections.abc import Sequence
from dataclasses import dataclass
from statistics import mean
from typing import NamedTuple

from benchmarks.errors import BenchmarkError
from benchmarks.locks import Lock
from benchmarks.stats import percentile
from benchmarks.workload import now

WAITERS = 100
HOLD_SECONDS = 0.01
# redis-py's default sleep. Waiters that all arrived at once would poll in step, which is its worst case.
ARRIVAL_SECONDS = 0.1


class Turn(NamedTuple):
    caller: int  # numbered in order of arrival
    granted: int
    releasing: int  # just before the release call


@dataclass(frozen=True)
class Contest:
    turns: list[Turn]  # in the order served, from the holder that the line formed behind
    began: float  # on the wall clock, as Redis's MONITOR reports it
    ended: float

    def values(self) -> dict[str, float]:
        gaps = [(after.granted - before.releasing) / 1e6 for before, after in itertools.pairwise(self.turns)]
        jumps = overtaken([turn.caller for turn in self.turns])
        return {"p50": percentile(gaps, 50), "p95": percentile(gaps, 95), "mean": mean(jumps[1:]), "most": max(jumps)}


def overtaken(callers: Sequence[int]) -> list[int]:
    """For each caller served, how many that had arrived before it were still waiting."""
    return [caller - sum(other < caller for other in callers[:place]) for place, caller in enumerate(callers)]


def check_exclusive(turns: Sequence[Turn]) -> None:
    for before, after in itertools.pairwise(sorted(turns, key=lambda turn: turn.granted)):
        if after.granted < before.releasing:
            raise BenchmarkError(f"Callers {before.caller} and {after.caller} held the lock at once.")


async def contend(lock: Lock, refill: bool, chance: random.Random) -> Contest:
    """WAITERS hand-overs. With `refill`, a new waiter arrives during each hold, so that the line keeps its length."""
    callers = itertools.count()
    turns: list[Turn] = []
    tasks: list[asyncio.Task[None]] = []
    ended = 0.0

    def arrive_within(seconds: float) -> None:
        tasks.append(asyncio.create_task(take_turn(chance.uniform(0, seconds))))

    async def take_turn(delay: float) -> None:
        nonlocal ended
        await asyncio.sleep(delay)
        caller = next(callers)
        release = await lock.acquire(caller)
        granted = now()
        if len(turns) <= WAITERS:  # the rest only clear the line
            ended = time.time()
            if refill:
                arrive_within(HOLD_SECONDS)
            await asyncio.sleep(HOLD_SECONDS)
        turns.append(Turn(caller, granted, now()))
        await release()

    release = await lock.acquire(next(callers))
    granted = now()
    try:
        for _ in range(WAITERS):
            arrive_within(ARRIVAL_SECONDS)
        await asyncio.sleep(2 * ARRIVAL_SECONDS)
        began = time.time()
        turns.append(Turn(0, granted, now()))
        await release()
        for task in tasks:  # which grows meanwhile, by at most WAITERS
            await task
    finally:
        for task in tasks:
            task.cancel()
    check_exclusive(turns)
    return Contest(turns[: WAITERS + 1], began, ended)
