"""Waiting for something in order of arrival, across sidecars. The line itself is `lua/lib/line.lua`."""

import asyncio
import time
from functools import partial
from typing import Any, NamedTuple

from sidecar.core.errors import OUTAGES, BackendUnavailable, Draining
from sidecar.core.formats.durations import milliseconds
from sidecar.core.namespace import random_id
from sidecar.core.redis.script_protocol import Script
from sidecar.core.redis.scripts import Scripts, take_back
from sidecar.core.safety.gate import Gate
from sidecar.core.tasks.background import Background, outlast_outages
from sidecar.core.tasks.ticker import Tick
from sidecar.core.waiting.signals import Signals

Answer = dict[str, Any]


class Contest(NamedTuple):
    """Both scripts get `name` and `waiter`. Whatever is granted goes by the waiter's id."""

    # Grants, refuses, or has the waiter join the line.
    attempt: Script[Answer]
    # Takes the waiter out of the line and undoes a grant. True if there was a grant.
    abandon: Script[bool]


class Turn(NamedTuple):
    answer: Answer
    asked_at: float  # monotonic, and no later than the grant


class Lines:
    def __init__(self, scripts: Scripts, gate: Gate, signals: Signals, background: Background) -> None:
        self._scripts = scripts
        self._gate = gate
        self._background = background
        self._alarms: dict[str, _Alarm] = {}
        self._closed = False
        signals.on("summoned", lambda news: self._summon(*news))
        signals.on("answered", self._wake_repeats)
        signals.on("evicted", lambda _: self.wake_all())
        gate.on_change.append(self.wake_all)

    async def until(self, contest: Contest, name: str, args: Answer, wait: float, receipt: str | None) -> Turn:
        """Attempt until the answer is not "wait". The attempt at the end of `wait` can only grant or refuse."""
        await self._gate.require_redis()
        waiter: Answer = {"id": random_id(), "receipt": receipt}
        alarm = self._alarms[waiter["id"]] = _Alarm((contest.attempt.name, name), receipt)
        deadline = time.monotonic() + wait
        abandon = partial(self.abandon, contest, name, waiter["id"], receipt)
        try:
            while True:
                alarm.reset()
                asked_at = time.monotonic()
                waiter["wait_ms"] = max(0, milliseconds(deadline - asked_at))
                try:
                    answer = await self._scripts.call(contest.attempt, {"name": name, "waiter": waiter} | args, receipt)
                except (asyncio.CancelledError, *OUTAGES):
                    self._background.errand(take_back(abandon))
                    raise
                if "place" not in answer:
                    break
                waiter["place"] = answer["place"]
                try:
                    await self._sleep(alarm, deadline)
                except (asyncio.CancelledError, BackendUnavailable, Draining):
                    self._background.errand(outlast_outages(abandon))
                    raise
        finally:
            self._alarms.pop(waiter["id"]).reset()
        if receipt and "place" in waiter and waiter["id"] not in answer.values():
            # The answer may be a replay, which leaves the line untouched.
            self._background.errand(outlast_outages(abandon))
        return Turn(answer, asked_at)

    async def abandon(self, contest: Contest, name: str, waiter_id: str, receipt: str | None) -> bool:
        """For a caller that has gone. Its grant stands if a repeat of the call has been told of it."""
        waiter = {"id": waiter_id, "receipt": receipt}
        return await self._scripts.call(contest.abandon, {"name": name, "waiter": waiter})

    async def _sleep(self, alarm: "_Alarm", deadline: float) -> None:
        # A summons travels over NATS, so waiting needs both backends.
        await self._gate.require_open()
        if not self._closed:
            alarm.ring_in(deadline - time.monotonic() + 0.001)
            await alarm.rung.wait()
        if self._closed:
            raise Draining
        await self._gate.require_open()

    def _summon(self, waiter_id: str, after_ms: int) -> None:
        if alarm := self._alarms.get(waiter_id):
            alarm.ring_in(after_ms / 1000)

    def _wake_repeats(self, receipt: str) -> None:
        for alarm in self._alarms.values():
            if alarm.receipt == receipt:
                alarm.rung.set()

    def wake_all(self) -> None:
        for alarm in self._alarms.values():
            alarm.rung.set()

    async def reconcile(self, tick: Tick) -> None:
        """Both a summons and the news of the eviction that follows may be lost.

        So the caller that has waited longest in each line asks again. If it was evicted, that wakes the rest.
        """
        for alarm in {alarm.line: alarm for alarm in reversed(self._alarms.values())}.values():
            alarm.rung.set()

    def close(self) -> None:
        self._closed = True
        self.wake_all()


class _Alarm:
    def __init__(self, line: tuple[str, str], receipt: str | None) -> None:
        self.line = line
        self.receipt = receipt
        self.rung = asyncio.Event()
        self._pending: list[asyncio.TimerHandle] = []

    def ring_in(self, seconds: float) -> None:
        if seconds <= 0:
            self.rung.set()
        else:
            self._pending.append(asyncio.get_running_loop().call_later(seconds, self.rung.set))

    def reset(self) -> None:
        self.rung.clear()
        while self._pending:
            self._pending.pop().cancel()
