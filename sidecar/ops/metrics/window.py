"""The fleet's recent past. Each sidecar adds what it has seen to a tally of the minute in Redis."""

import asyncio
from bisect import bisect_left
from collections import Counter
from collections.abc import Callable
from typing import NamedTuple

from sidecar.core import timing
from sidecar.core.kernel import Kernel
from sidecar.core.meter import BOUNDS, Labels
from sidecar.ops.metrics import store

LONGEST_MINUTES = 60
SUM = "sum"  # of milliseconds, beside the buckets' counts

_MOST_PENDING = 2000
_SAMPLED_AT_ONCE = 100  # backlogs, by one script

# By metric, labels and part: a bucket's index, SUM, or "" for a plain count.
Tally = Counter[tuple[str, Labels, int | str]]


class Past(NamedTuple):
    tally: Tally
    seconds: float  # since the first thing in it


class Window:
    def __init__(self, kernel: Kernel, is_fleet_large: Callable[[], bool]) -> None:
        self._kernel = kernel
        self._is_fleet_large = is_fleet_large
        self._pending: Tally = Counter()
        self._moved: set[str] = set()
        self._is_flush_due = False
        kernel.ticker.questions["tally"] = lambda: None if kernel.scripts.full else self._take()

    def count(self, metric: str, labels: Labels, amount: int) -> None:
        if self._has_room():
            self._pending[metric, labels, ""] += amount

    def observe(self, metric: str, labels: Labels, milliseconds: int, times: int) -> None:
        if self._has_room():
            self._pending[metric, labels, bisect_left(BOUNDS, milliseconds / 1000)] += times
            self._pending[metric, labels, SUM] += milliseconds * times

    def _has_room(self) -> bool:
        # Where many share the work, a request of its own would be one for each handoff. The tick takes it along.
        if not (self._is_flush_due or self._is_fleet_large()):
            self._is_flush_due = True
            asyncio.get_running_loop().call_later(timing.TALLY_FLUSH_SECONDS, self._flush_soon)
        return len(self._pending) < _MOST_PENDING

    def _flush_soon(self) -> None:
        self._is_flush_due = False
        self._kernel.background.errand(self.flush())

    def _take(self) -> dict[str, object] | None:
        """What an outage loses is not sent again: it is only a statistic, and might be counted twice."""
        pending, self._pending = self._pending, Counter()
        fields = [("\n".join((metric, *labels, str(part))), it) for (metric, labels, part), it in pending.items()]
        self._moved |= {labels[-1] for metric, labels, _ in pending if metric in ("arrivals", "taken")}
        moved = [self._moved.pop() for _ in range(min(len(self._moved), _SAMPLED_AT_ONCE))]
        if self._moved:
            self._kernel.background.errand(self.flush())
        return {"fields": fields, "subscriptions": moved} if fields or moved else None

    async def flush(self) -> None:
        if tally := self._take():
            await self._kernel.gate.require_redis()
            await self._kernel.scripts.call(store.RECORD, tally)

    async def read(self, minutes: int) -> Past:
        """The current minute, and this many before it."""
        if not self._kernel.scripts.full:
            await self.flush()
        read = await asyncio.gather(*(self._kernel.scripts.call(store.MINUTE, {"ago": n}) for n in range(minutes + 1)))
        tally: Tally = Counter()
        since = read[0].now
        for minute in read:
            fields = dict(zip(minute.fields[::2], map(int, minute.fields[1::2]), strict=True))
            since = min(since, fields.pop("since", since))
            for field, amount in fields.items():
                metric, *labels, part = field.split("\n")
                tally[metric, tuple(labels), int(part) if part.isdigit() else part] += amount
        return Past(tally, (read[0].now - since) / 1000)

    async def backlog(self, subscription: str) -> list[tuple[int, int]]:
        """Times in milliseconds, with the backlog then. Oldest first."""
        samples = await self._kernel.scripts.call(store.BACKLOG, {"name": subscription})
        return [(int(at), int(backlog)) for at, backlog in map(str.split, samples)]
