"""Timers that survive their sidecar: one sorted set in Redis, and alarms that say when to look at it.

The sidecar that sets a timer looks on the dot. Those on duty, told by a signal or by their tick, stand by and look a
moment later, unless whoever came first calls them off. The rest look only if their tick finds that none has.
A handler may run more than once, so its script checks again.
"""

import asyncio
import random
from collections.abc import Callable, Coroutine
from typing import Any

from msgspec import Struct

from sidecar.core import timing
from sidecar.core.redis.script_protocol import Reply, Script, Signal
from sidecar.core.redis.scripts import Scripts
from sidecar.core.safety.gate import Gate
from sidecar.core.tasks.background import Background, outlast_outages
from sidecar.core.waiting.signals import Signals, audience_of

Handler = Callable[[str], Coroutine[Any, Any, object]]

_DUTY = "timers"


class _Due(Struct):
    timers: list[tuple[str, str]]
    next_ms: int | None = None


_TAKE = Script("take_timers", _Due, routine=True)


class Timers:
    def __init__(self, scripts: Scripts, gate: Gate, signals: Signals, background: Background, horizon: float) -> None:
        """`horizon` is the longest time between ticks: a timer further off than that needs no alarm yet."""
        self._scripts = scripts
        self._gate = gate
        self._signals = signals
        self._background = background
        self._horizon = horizon
        self._handlers: dict[str, Handler] = {}
        self._ringing = asyncio.Event()
        self._standby: asyncio.TimerHandle | None = None
        self._standby_due = float("inf")
        self.is_on_duty = False
        signals.on("timer_set", self.stand_by)
        signals.on("timers_taken", self._stand_by_afresh)

    def on(self, kind: str, handler: Handler) -> None:
        """The handler's last script clears its timer. Until then it fires again every few seconds."""
        if self._handlers.setdefault(kind, handler) is not handler:
            raise ValueError(f"two features have timers of the kind {kind}")

    async def set_duty(self, is_on_duty: bool) -> None:
        if is_on_duty != self.is_on_duty:
            self.is_on_duty = is_on_duty
            self._stand_by_afresh(None)
            await (self._signals.join if is_on_duty else self._signals.leave)(_DUTY)
            # Whatever was set before it joined, it has not heard of.
            if is_on_duty:
                self._ringing.set()

    def on_tick(self, next_ms: int | None) -> None:
        if next_ms is not None and -next_ms / 1000 > timing.STANDBY_SECONDS[1] and not self.is_on_duty:
            self._ringing.set()
        self.stand_by(next_ms)

    async def on_reply(self, reply: Reply) -> None:
        if not reply.timers:
            return
        near = [timer for timer in reply.timers if timer.after / 1000 <= self._horizon]
        for after_ms in {timer.after for timer in near}:
            # The extra is for the two clocks' rounding: too early, and the timer would wait for a standby.
            asyncio.get_running_loop().call_later(after_ms / 1000 + 0.003, self._ringing.set)
        if awaited := [timer.after for timer in near if not timer.quiet]:
            self.stand_by(min(awaited))
            await self._signals.tell_others([Signal("timer_set", min(awaited), audience_of(_DUTY))])

    def stand_by(self, after_ms: int | None) -> None:
        if after_ms is None or after_ms / 1000 > self._horizon:
            return
        loop = asyncio.get_running_loop()
        due = loop.time() + max(0, after_ms) / 1000
        if due < self._standby_due:
            if self._standby:
                self._standby.cancel()
            self._standby_due = due
            if self.is_on_duty:
                # One that is closed looks last, since it would take timers that it cannot serve from those that can.
                soonest, latest = timing.STANDBY_SECONDS
                delay = random.uniform(soonest, latest) + (latest if self._gate.reason else 0)
                self._standby = loop.call_at(due + delay, self._ringing.set)

    def _stand_by_afresh(self, after_ms: int | None) -> None:
        if self._standby:
            self._standby.cancel()
        self._standby_due = float("inf")
        self.stand_by(after_ms)

    async def run(self) -> None:
        while True:
            await self._ringing.wait()
            self._ringing.clear()
            await outlast_outages(self.run_once)

    async def run_once(self) -> None:
        others_stand_by = self._standby_due <= asyncio.get_running_loop().time() + 0.01
        due = await self._scripts.call(_TAKE)
        for kind, name in due.timers:
            # A kind from a newer release stays in the set for a sidecar that knows it.
            if handler := self._handlers.get(kind):
                self._background.errand(handler(name))
        if due.next_ms is not None and due.next_ms <= 0:
            self._ringing.set()
        if others_stand_by:
            self._stand_by_afresh(due.next_ms)
            if due.timers:
                await self._signals.tell_others([Signal("timers_taken", due.next_ms, audience_of(_DUTY))])
        else:
            self.stand_by(due.next_ms)
