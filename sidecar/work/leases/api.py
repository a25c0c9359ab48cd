"""/v1/leases"""

import asyncio
import time
from contextlib import AsyncExitStack
from functools import partial
from typing import Annotated

import orjson

from sidecar.api.call import Call, Streamed, granting
from sidecar.api.http.sse import OUTAGE_PAUSE_SECONDS, EventStream
from sidecar.api.openapi.shapes import maybe, named, page, record
from sidecar.api.openapi.values import A_TOKEN, FENCE, NAME, TIME, TIMEOUT, WAIT, between
from sidecar.api.operation import Operations, Reply, Requires, Tag, ok
from sidecar.api.params import Limit, NameCursor, Param, a_flag, a_name, page_by_name
from sidecar.api.policy.rights import VIEW, Duty
from sidecar.core import timing
from sidecar.core.errors import BackendUnavailable, Draining, NotFound
from sidecar.core.formats.fields import Timeout, Wait
from sidecar.core.formats.models import convert
from sidecar.core.formats.times import format_time
from sidecar.messaging.queues.models import DeliveryLost
from sidecar.messaging.regions.calls.service import Calls
from sidecar.work.leases.abroad import RemoteLeases
from sidecar.work.leases.holding import Holds
from sidecar.work.leases.models import (
    LEASES,
    MOST_PERMITS,
    Acquire,
    Grant,
    LeaseHeld,
    LeaseLost,
    Release,
    Renew,
    parse_fence,
)
from sidecar.work.leases.service import LeaseService

BREAKING = Duty("leases", allows="Breaking any")

_GRANT = named("Grant", record(token=A_TOKEN, fence=FENCE, expires_at=TIME))
_WAITER = record(agent="writer", since=TIME)
_LEASE = named(
    "Lease",
    record(
        name="report",
        permits=maybe(1),
        holding=1,
        holders=[record(_WAITER, fence=FENCE, expires_at=TIME)],
        waiting=1,
        waiters=[_WAITER],
    ),
)
_REFUSALS = (LeaseHeld, DeliveryLost, NotFound, Draining)
_HELD = Reply(
    "With `wait`, a refusal is an `error` event.", events={"granted": _GRANT, "lost": record(reason="broken")}
)
_MAY_USE = LEASES.of("name")
Lease = Annotated[str, a_name("The lease.", "report")]

operations = Operations(
    Tag("leases", "Locks and semaphores that expire, with fences."), gate=Requires.REDIS, travels=True
)


@operations("GET /v1/leases", "listLeases", ok(page("leases", _LEASE)), needs=VIEW)
async def index(service: LeaseService, cursor: NameCursor, limit: Limit) -> object:
    """List the leases in use.

    Each has its first 20 holders and waiters; `holding` and `waiting` count all.
    """
    states, last = await service.page(cursor, limit)
    return page_by_name("leases", [state.view() for state in states], last)


@operations(
    "POST /v1/leases/{name}",
    "acquireLease",
    ok(_GRANT),
    needs=_MAY_USE,
    example={"ttl": "30s", "wait": 10},
    errors=_REFUSALS,
)
async def acquire(service: LeaseService, call: Call, name: Lease, body: Acquire) -> object:
    """Acquire a lease.

    Waiters are served in order of arrival. With `delivery`, it ends when that delivery does.

    A waiter that does not come within 3 s of its turn is taken for dead, with its sidecar's other waiters. If that
    sidecar was only slow, they get their places back.
    """
    receipt = call.receipt
    grant, _ = await service.acquire(name, body, receipt)
    return granting(grant.view(), partial(service.abandon, name, grant.token, receipt))


@operations(
    "POST /v1/leases/{name}/release",
    "releaseLease",
    ok(record(released=True)),
    needs=_MAY_USE,
    example={"token": A_TOKEN},
)
async def release(service: LeaseService, call: Call, name: Lease, body: Release) -> object:
    """Release a lease.

    `released` is false if it had already ended.
    """
    return {"released": await service.release(name, str(body.token), call.receipt)}


@operations(
    "POST /v1/leases/{name}/renew",
    "renewLease",
    ok(record(expires_at=TIME)),
    needs=_MAY_USE,
    example={"token": A_TOKEN, "ttl": "30s"},
    errors=[LeaseLost],
)
async def renew(service: LeaseService, call: Call, name: Lease, body: Renew) -> object:
    """Renew a lease, up to its `max_hold`."""
    grant = await service.renew(name, str(body.token), body.ttl, call.receipt)
    return {"expires_at": format_time(grant.expires_at)}


@operations("GET /v1/leases/{name}/hold", "holdLease", {200: _HELD}, needs=_MAY_USE, errors=_REFUSALS)
async def hold(
    here: LeaseService,
    holds: Holds,
    calls: Calls,
    call: Call,
    name: Lease,
    # As text, for `Acquire` to check as it does a body.
    wait: Annotated[str | None, Param(WAIT | {"default": 0}, "How long to wait until it is granted.", 30)],
    max_hold: Annotated[str | None, Param(TIMEOUT, "When to lose it at the latest.", "1h")],
    permits: Annotated[str | None, Param(between(1, MOST_PERMITS) | {"default": 1}, "How many may hold it at once.")],
    delivery: Annotated[str | None, Param(NAME, "A delivery that it ends with.")],
    detect_deadlock: Annotated[bool, a_flag("Refuse at once if the holders wait for what that delivery holds.")],
) -> Streamed:
    """Hold a lease while connected.

    The sidecar renews it, with no `max_hold` unless you give one. It is released when you hang up, and expires within 9
    s if the sidecar dies. The `reason` of `lost` is `expired`, `broken`, `released`, `draining` or
    `backend_unavailable`. A break or a shutdown frees the lease as it sends that, with no time to finish.
    """
    terms = convert(Acquire, {"wait": wait, "max_hold": max_hold, "permits": permits, "delivery": delivery})
    terms.ttl, terms.detect_deadlock = Timeout(timing.HOLD_SECONDS), detect_deadlock
    region = await calls.region_of(call, terms)
    service = RemoteLeases(calls, region) if region else here

    async def serve(stream: EventStream) -> None:
        # Without a wait, a refusal is a plain reply. With one, the headers cannot wait for it.
        granted = None if terms.wait else await service.acquire(name, terms, watched=True)
        async with AsyncExitStack() as stack:
            if granted is None:
                await stack.enter_async_context(stream)
            grant, sure_until = granted or await _wait_through_outages(service, name, terms)
            held = await stack.enter_async_context(holds.keeping(service, name, grant, sure_until))
            if granted:
                await stack.enter_async_context(stream)
            await stream.send(orjson.dumps(grant.view()), event="granted")
            await stream.send(orjson.dumps({"reason": await held.lost}), event="lost")

    return Streamed(serve)


@operations("GET /v1/leases/{name}", "getLease", ok(_LEASE), needs=_MAY_USE, viewers=True)
async def show(service: LeaseService, name: Lease) -> object:
    """See who holds a lease and who waits."""
    return (await service.show(name)).view()


@operations("DELETE /v1/leases/{name}", "breakLease", ok(record(broken=1)), needs=BREAKING, errors=[LeaseLost])
async def break_open(
    service: LeaseService,
    call: Call,
    name: Lease,
    fence: Annotated[
        int | None,
        Param(between(0, 10**16 - 1), "Only from the holder with this fence.", parse=parse_fence, is_condition=True),
    ],
) -> object:
    """Take a lease from its holders, or from one.

    Waiters stay in line.
    """
    return {"broken": await service.break_open(name, fence, call.receipt)}


async def _wait_through_outages(service: LeaseService | RemoteLeases, name: str, terms: Acquire) -> tuple[Grant, float]:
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
