"""Tells open dashboards that something has changed, but not what: each fetches its own view again."""

import asyncio
import time
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import suppress

from sidecar import __version__
from sidecar.core import timing
from sidecar.core.errors import OUTAGES
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.times import format_time
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.background import happens_within

_PAUSE_SECONDS = 0.5
# The gate says when it opens or closes, but not when it stays closed for another reason.
_CLOSED_SECONDS = 1

Message = tuple[str, dict[str, object]]


class Changes:
    def __init__(self, kernel: Kernel, look: Callable[[], Awaitable[object]]) -> None:
        self._look = look
        self._kernel = kernel
        self._followers: set[asyncio.Event] = set()
        self._count = 0
        self._echo_at = 0.0
        self._unaudited: object = None
        kernel.signals.on("audited", self._note_audited)
        kernel.ticker.on_tick(self._compare_unaudited)
        kernel.gate.on_change.append(self._note)
        kernel.on_drain.append(self._note)

    def _note_audited(self, _: object) -> None:
        self._echo_at = time.monotonic() + timing.CHANGES_ECHO_SECONDS
        self._note()

    def _note(self) -> None:
        self._count += 1
        for follower in self._followers:
            follower.set()

    async def _compare_unaudited(self, _: object = None) -> None:
        if self._followers and self._kernel.gate.reason is None:
            with suppress(*OUTAGES):
                found = await self._look()
                if found != self._unaudited:
                    self._unaudited = found
                    self._note()

    def _status(self) -> dict[str, object]:
        kernel = self._kernel
        facts = {"agent": kernel.agent, "namespace": kernel.namespace.name, "version": __version__}
        return {**facts, "ready": kernel.gate.reason is None, "reason": kernel.gate.reason}

    def _time(self) -> dict[str, object]:
        return {"time": format_time(milliseconds(self._kernel.clock.now()))}

    async def follow(self) -> AsyncGenerator[Message, None]:
        """A `status` first and whenever it differs, otherwise `changed`, and `time` in a silence. Ends on a drain."""
        stirred = asyncio.Event()
        self._followers.add(stirred)
        try:
            with suppress(*OUTAGES):  # it is joined all the same, once NATS is back
                await self._kernel.signals.join("audit")
            await self._compare_unaudited()
            status, told, time_due = None, None, 0.0
            while not self._kernel.draining:
                stirred.clear()
                is_echo_pending = time.monotonic() < self._echo_at
                news = (self._count, is_echo_pending)
                if status != self._status() or news != told or time.monotonic() >= time_due:
                    time_due = time.monotonic() + timing.CHANGES_TIME_SECONDS
                    if status != self._status():
                        status = self._status()
                        yield "status", status | self._time()
                    else:
                        yield "time" if news == told else "changed", self._time()
                told = news
                await asyncio.sleep(_PAUSE_SECONDS)
                wake_at = min(time_due, self._echo_at) if is_echo_pending else time_due
                await happens_within(
                    stirred, _CLOSED_SECONDS if self._kernel.gate.reason else wake_at - time.monotonic()
                )
        finally:
            self._followers.remove(stirred)
