"""/v1/leases"""

import asyncio
import time
from contextlib import AsyncExitStack

import orjson
from aiohttp import web

from sidecar.api.http.replies import json_reply, page_by_name
from sidecar.api.http.requests import NAME, Query, path_name, read_model, receipt
from sidecar.api.http.sse import OUTAGE_PAUSE_SECONDS, EventStream
from sidecar.core.errors import BackendUnavailable
from sidecar.core.formats.fields import Timeout, Wait
from sidecar.core.formats.models import convert
from sidecar.core.formats.times import format_time
from sidecar.core.kernel import Kernel
from sidecar.core.waiting.keep import HOLD_SECONDS
from sidecar.work.leases.holding import Holds
from sidecar.work.leases.models import Acquire, Grant, Release, Renew
from sidecar.work.leases.service import LeaseService


def lease_routes(kernel: Kernel, service: LeaseService, holds: Holds) -> list[web.RouteDef]:
    async def acquire(request: web.Request) -> web.Response:
        grant, _ = await service.acquire(path_name(request), await read_model(request, Acquire), receipt(request))
        return json_reply(grant.view())

    async def renew(request: web.Request) -> web.Response:
        body = await read_model(request, Renew)
        grant = await service.renew(path_name(request), str(body.token), body.ttl, receipt(request))
        return json_reply({"expires_at": format_time(grant.expires_at)})

    async def release(request: web.Request) -> web.Response:
        body = await read_model(request, Release)
        return json_reply({"released": await service.release(path_name(request), str(body.token), receipt(request))})

    async def hold(request: web.Request) -> web.StreamResponse:
        name, options = path_name(request), ("wait", "max_hold", "permits", "delivery")
        query = Query(request, *options)
        terms = convert(Acquire, {option: query.get(option, str) for option in options})
        terms.ttl = Timeout(HOLD_SECONDS)
        await kernel.gate.require_redis()
        # Without a wait, a refusal is a plain reply. With one, the headers cannot wait for it.
        granted = None if terms.wait else await service.acquire(name, terms, watched=True)
        stream = EventStream(request)
        async with AsyncExitStack() as stack:
            if granted is None:
                await stack.enter_async_context(stream)
            grant, sure_until = granted or await _wait_through_outages(service, name, terms)
            held = await stack.enter_async_context(holds.keeping(name, grant, sure_until))
            if granted:
                await stack.enter_async_context(stream)
            await stream.send(orjson.dumps(grant.view()), event="granted")
            await stream.send(orjson.dumps({"reason": await held.lost}), event="lost")
        return stream.response

    async def show(request: web.Request) -> web.Response:
        Query(request)
        return json_reply((await service.show(path_name(request))).view())

    async def index(request: web.Request) -> web.Response:
        query = Query(request, "cursor", "limit")
        states, last = await service.page(query.after_name(), query.limit())
        return page_by_name("leases", [state.view() for state in states], last)

    async def break_open(request: web.Request) -> web.Response:
        Query(request)
        return json_reply({"broken": await service.break_open(path_name(request), receipt(request))})

    return [
        web.get("/v1/leases", index),
        web.post(f"/v1/leases/{NAME}", acquire),
        web.post(f"/v1/leases/{NAME}/release", release),
        web.post(f"/v1/leases/{NAME}/renew", renew),
        web.get(f"/v1/leases/{NAME}/hold", hold, allow_head=False),
        web.get(f"/v1/leases/{NAME}", show),
        web.delete(f"/v1/leases/{NAME}", break_open),
    ]


async def _wait_through_outages(service: LeaseService, name: str, terms: Acquire) -> tuple[Grant, float]:
    """Like any stream, one that waits for a lease resumes by itself, though at the end of the line."""
    deadline = time.monotonic() + terms.wait
    while True:
        try:
            return await service.acquire(name, terms, watched=True)
        except BackendUnavailable:
            if time.monotonic() + OUTAGE_PAUSE_SECONDS >= deadline:
                raise
        await asyncio.sleep(OUTAGE_PAUSE_SECONDS)
        terms.wait = Wait(max(0, deadline - time.monotonic()))
