"""Acquiring, renewing and releasing. Only waiting needs NATS."""

import time
from typing import Any

import msgspec
from msgspec import Struct

from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.durations import milliseconds
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Script
from sidecar.core.waiting.lines import Contest
from sidecar.work.leases.models import MOST_PERMITS, Acquire, Grant, LeaseHeld, LeaseState

_USUAL_MAX_HOLD = 9 * 60
_SHOWN_IN_A_LIST = 20
_DEADLOCK = "Its holders wait for what this delivery holds, so the wait would never end. Release that, or nack."


class _Page(Struct):
    views: list[LeaseState]
    last: str | None = None


_CONTEST = Contest(Script("acquire_lease", dict[str, Any]), Script("abandon_lease", bool))
_RENEW = Script("renew_lease", Grant)
_RELEASE = Script("release_lease", bool)
_BREAK = Script("break_lease", int)
_ADVANCE = Script("advance_lease", bool)
_UNTIE = Script("untie_lease", bool)
_SHOW = Script("show_leases", _Page)


class LeaseService:
    def __init__(self, kernel: Kernel) -> None:
        self._gate = kernel.gate
        self._scripts = kernel.scripts
        self._lines = kernel.lines
        self._meter = kernel.meter

    async def acquire(
        self, name: str, request: Acquire, receipt: str | None = None, watched: bool = False
    ) -> tuple[Grant, float]:
        """The grant, and the monotonic time until which it is sure to last.

        A `watched` lease has no limit unless it asks for one, and its end is signalled to this sidecar.
        """
        if request.detect_deadlock and not request.delivery:
            raise InvalidRequest("'detect_deadlock' needs 'delivery', which tells what else the caller holds.")
        max_hold = request.max_hold or (None if watched else max(_USUAL_MAX_HOLD, request.ttl))
        args = {
            "permits": request.permits,
            "ttl_ms": milliseconds(request.ttl),
            "max_hold_ms": max_hold and milliseconds(max_hold),
            "delivery": request.delivery and str(request.delivery),
            "watched": watched,
            "detect_deadlock": request.detect_deadlock,
        }
        began = time.monotonic()
        answer, asked_at = await self._lines.until(_CONTEST, name, args, request.wait, receipt)
        self._meter.observe(
            "lease_wait_seconds", time.monotonic() - began, "refused" if "held" in answer else "granted"
        )
        if "held" in answer:
            state = msgspec.convert(answer["held"], LeaseState).view()
            if cycle := answer.get("deadlock"):
                raise LeaseHeld(_DEADLOCK, holders=state["holders"], waiting=state["waiting"], deadlock=cycle)
            raise LeaseHeld(holders=state["holders"], waiting=state["waiting"])
        grant = Grant(**answer)
        return grant, asked_at + grant.left_ms / 1000

    async def abandon(self, name: str, token: str, receipt: str | None) -> None:
        await self._lines.abandon(_CONTEST, name, token, receipt)

    async def renew(self, name: str, token: str, ttl: float | None, receipt: str | None = None) -> Grant:
        await self._gate.require_redis()
        return await self._scripts.call(
            _RENEW, {"name": name, "token": token, "ttl_ms": ttl and milliseconds(ttl)}, receipt
        )

    async def release(self, name: str, token: str, receipt: str | None = None) -> bool:
        await self._gate.require_redis()
        return await self._scripts.call(_RELEASE, {"name": name, "token": token}, receipt)

    async def break_open(self, name: str, fence: int | None, receipt: str | None) -> int:
        return await self._scripts.call(_BREAK, {"name": name, "fence": fence}, receipt)

    async def show(self, name: str) -> LeaseState:
        return (await self._scripts.call(_SHOW, {"name": name, "at_most": MOST_PERMITS})).views[0]

    async def page(self, after: str, limit: int) -> tuple[list[LeaseState], str | None]:
        views: list[LeaseState] = []
        last: str | None = after
        while last is not None and len(views) < limit:
            args = {"after": last, "limit": limit - len(views), "at_most": _SHOWN_IN_A_LIST}
            page = await self._scripts.call(_SHOW, args)
            views, last = views + page.views, page.last
        return views, last

    async def untie(self, tie: str) -> None:
        await self._scripts.call(_UNTIE, {"tie": tie})

    async def on_timer(self, name: str) -> None:
        await self._scripts.call(_ADVANCE, {"name": name})
