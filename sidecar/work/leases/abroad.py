"""A connection's hold on a lease of another region.

It is renewed from the holder's own sidecar, so that this one's clock tells the holder in time when the link is cut.
"""

import time
from functools import partial

from msgspec import Struct

from sidecar.api.params import checked
from sidecar.core import timing
from sidecar.core.formats.models import convert
from sidecar.core.formats.names import check_name
from sidecar.messaging.regions.calls.service import Calls
from sidecar.messaging.regions.procedures import Caller, Granted, Procedure, Served
from sidecar.work.leases.models import LEASES, Acquire, Grant
from sidecar.work.leases.service import LeaseService


class _Terms(Struct):
    name: str
    wait: float
    permits: int
    max_hold: float | None


class _Held(Struct):
    grant: Grant
    sure_for: float  # seconds, from when the call arrived


class _Token(Struct):
    name: str
    token: str


_ACQUIRE = Procedure("hold_lease", _Terms, _Held)
_RENEW = Procedure("renew_hold", _Token, Grant)
_RELEASE = Procedure("release_hold", _Token, bool)


class RemoteLeases:
    """What a hold needs of `LeaseService`."""

    def __init__(self, calls: Calls, region: str) -> None:
        self._calls = calls
        self._region = region

    async def acquire(self, name: str, request: Acquire, watched: bool) -> tuple[Grant, float]:
        terms = _Terms(name, float(request.wait), request.permits, request.max_hold and float(request.max_hold))
        asked_at = time.monotonic()
        held = await self._calls.call(self._region, _ACQUIRE, terms)
        return held.grant, asked_at + held.sure_for

    async def renew(self, name: str, token: str, ttl: None) -> Grant:
        return await self._calls.call(self._region, _RENEW, _Token(name, token))

    async def release(self, name: str, token: str) -> bool:
        return await self._calls.call(self._region, _RELEASE, _Token(name, token))


def served(service: LeaseService) -> list[Served]:
    async def allowed(caller: Caller, name: str) -> str:
        await caller.enforcer.require([LEASES(name)])
        return checked("The lease's name", check_name, name)

    async def acquire(caller: Caller, terms: _Terms) -> Granted:
        began, name = time.monotonic(), await allowed(caller, terms.name)
        given = {"ttl": timing.HOLD_SECONDS, "wait": terms.wait, "permits": terms.permits, "max_hold": terms.max_hold}
        grant, sure_until = await service.acquire(name, convert(Acquire, given), watched=True)
        return Granted(_Held(grant, sure_until - began), partial(service.abandon, name, grant.token, None))

    async def renew(caller: Caller, held: _Token) -> Grant:
        return await service.renew(await allowed(caller, held.name), held.token, None)

    async def release(caller: Caller, held: _Token) -> bool:
        return await service.release(await allowed(caller, held.name), held.token)

    return [Served(_ACQUIRE, acquire), Served(_RENEW, renew), Served(_RELEASE, release)]
