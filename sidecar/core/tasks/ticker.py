"""The slow beat that makes up for lost pushes. Idle, it costs one request to each backend."""

import asyncio
import random
import time
from collections.abc import Callable, Coroutine
from typing import Any, NamedTuple

from msgspec import Struct

from sidecar.core.errors import OUTAGES, ScriptFailed
from sidecar.core.log.log import Log
from sidecar.core.nats.label import label_of
from sidecar.core.nats.stream import StreamInfo
from sidecar.core.redis.script_protocol import Page, Script
from sidecar.core.redis.scripts import Scripts
from sidecar.core.safety.gate import Gate
from sidecar.core.tasks.background import Background, happens_within
from sidecar.core.tasks.timers import Timers
from sidecar.core.waiting.waiters import Waiters

TICKS_PER_UPKEEP = 5
JITTER = 1.05


class Report(Struct):
    watermark: int
    top: int
    top_is_stored: bool
    dispatchable: Page[tuple[str, int]]
    versions: list[tuple[str, str]]
    # True for one sidecar of the namespace every few ticks.
    upkeep: bool = False
    drops_oldest: list[str] = []  # with `upkeep`, the stores that drop their oldest data rather than fill
    next_timer_ms: int | None = None
    eviction_policy: str | None = None
    answers: dict[str, Any] = {}


class Tick(NamedTuple):
    report: Report
    log: StreamInfo
    just_opened: bool
    asked_at: float  # monotonic, and no later than the report


_TICK = Script("tick", Report, routine=True)
_MISSED_WAKES = Script("missed_wakes", Page[tuple[str, int]], routine=True)


class Ticker:
    def __init__(
        self,
        period: float,
        gate: Gate,
        scripts: Scripts,
        log: Log,
        timers: Timers,
        waiters: Waiters,
        background: Background,
    ) -> None:
        self.upkeep_period = period * TICKS_PER_UPKEEP
        # What features want to know on each tick, by the label that their Lua hook answers under.
        self.questions: dict[str, Callable[[], object]] = {}
        self._period = period
        self._gate = gate
        self._scripts = scripts
        self._log = log
        self._timers = timers
        self._waiters = waiters
        self._background = background
        self._reconcilers: dict[Callable[[Tick], Coroutine[Any, Any, object]], asyncio.Task[Any] | None] = {}
        self._gate_moved = asyncio.Event()
        gate.on_change.append(self._gate_moved.set)

    def on_tick(self, reconcile: Callable[[Tick], Coroutine[Any, Any, object]]) -> None:
        self._reconcilers[reconcile] = None

    async def run(self) -> None:
        while True:
            just_opened = await happens_within(self._gate_moved, self._period * random.uniform(1, JITTER))
            self._gate_moved.clear()
            if self._gate.reason is None:
                try:
                    await self.run_once(just_opened)
                except ScriptFailed:
                    pass  # it is logged, and says nothing against the backends
                except OUTAGES:
                    self._gate.suspect()
                    await asyncio.sleep(0.2)  # the gate may reopen at once, and the tick fail again

    async def run_once(self, just_opened: bool = False) -> None:
        args = {"topics": self._waiters.topics(), "upkeep_ms": int(self.upkeep_period * 1000)}
        asked_at = time.monotonic()
        questions = {label: ask() for label, ask in self.questions.items()}
        report = await self._scripts.call(_TICK, {"questions": questions, **args})
        if self._scripts.program.features != self._gate.level.features:
            await self._gate.align_level()  # another sidecar has begun an upgrade, and may have died amid it
        info = await self._log.info()
        # The gate has only just checked, if it has only just opened.
        if not just_opened and not self._looks_whole(report, info):
            self._gate.suspect()
            return
        self._timers.on_tick(report.next_timer_ms)
        missed = report.dispatchable.items
        if cursor := report.dispatchable.cursor:
            missed += await self._scripts.collect(_MISSED_WAKES, {"topics": args["topics"], "cursor": cursor})
        for topic, count in missed:
            self._waiters.wake(topic, count)
        await self._waiters.leave_idle_topics()
        for reconcile, running in self._reconcilers.items():
            if running is None or running.done():
                self._reconcilers[reconcile] = self._background.errand(
                    reconcile(Tick(report, info, just_opened, asked_at))
                )

    def _looks_whole(self, report: Report, info: StreamInfo) -> bool:
        has_top = info.state.last_seq >= report.top and (info.state.first_seq <= report.top or not report.top_is_stored)
        label = label_of(info)
        is_as_checked = (label.epoch, label.level) == (self._scripts.epoch, self._gate.level)
        return has_top and is_as_checked and not report.eviction_policy
