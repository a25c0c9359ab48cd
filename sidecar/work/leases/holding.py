"""Leases that the sidecar renews for as long as a connection lasts."""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from functools import partial

from sidecar.core import timing
from sidecar.core.kernel import Kernel
from sidecar.core.waiting.keep import keep
from sidecar.work.leases.abroad import RemoteLeases
from sidecar.work.leases.models import Grant, LeaseLost
from sidecar.work.leases.service import LeaseService


class Hold:
    def __init__(self, sure_until: float, left_ms: int) -> None:
        self.lost: asyncio.Future[str] = asyncio.get_running_loop().create_future()  # gets the reason
        self._deadline: asyncio.TimerHandle | None = None
        self.last_until(sure_until, left_ms)

    def last_until(self, sure_until: float, left_ms: int) -> None:
        # On this process's clock, so that the holder is told also while Redis cannot be asked.
        is_at_its_limit = left_ms < timing.HOLD_SECONDS * 1000
        seconds = sure_until - time.monotonic() - (0 if is_at_its_limit else timing.HOLD_WARNING_SECONDS)
        self._cancel_deadline()
        reason = "expired" if is_at_its_limit else "backend_unavailable"
        self._deadline = asyncio.get_running_loop().call_later(max(seconds, 0), self.end, reason)

    def end(self, reason: str) -> None:
        self._cancel_deadline()
        if not self.lost.done():
            self.lost.set_result(reason)

    def _cancel_deadline(self) -> None:
        if self._deadline:
            self._deadline.cancel()


class Holds:
    def __init__(self, kernel: Kernel) -> None:
        self._background = kernel.background
        self._by_token: dict[str, Hold] = {}
        kernel.signals.on("lease_ended", lambda news: self._end(*news))

    @asynccontextmanager
    async def keeping(
        self, service: LeaseService | RemoteLeases, name: str, grant: Grant, sure_until: float
    ) -> AsyncIterator[Hold]:
        hold = self._by_token[grant.token] = Hold(sure_until, grant.left_ms)
        try:
            release = partial(service.release, name, grant.token)
            async with keep(self._background, partial(self._renew, service, name, grant.token, hold), release):
                yield hold
        finally:
            self._by_token.pop(grant.token).end("released")

    async def _renew(self, service: LeaseService | RemoteLeases, name: str, token: str, hold: Hold) -> None:
        asked_at = time.monotonic()
        try:
            grant = await service.renew(name, token, None)
        except LeaseLost:
            hold.end("expired")
        else:
            hold.last_until(asked_at + grant.left_ms / 1000, grant.left_ms)

    def _end(self, token: str, reason: str) -> None:
        if hold := self._by_token.get(token):
            hold.end(reason)

    def stop(self) -> None:
        for hold in self._by_token.values():
            hold.end("draining")
