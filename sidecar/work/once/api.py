"""/v1/once"""

from functools import partial
from typing import Annotated

from sidecar.api.call import Call, granting
from sidecar.api.openapi.shapes import Sometimes, maybe, named, page, record, word
from sidecar.api.openapi.values import A_TOKEN, JSON, TIME
from sidecar.api.operation import Operations, Requires, Tag, ok
from sidecar.api.params import Limit, NameCursor, a_choice, a_name, page_by_name
from sidecar.api.policy.rights import VIEW, Right
from sidecar.core.errors import Draining, NotFound
from sidecar.core.formats.times import format_time
from sidecar.messaging.queues.models import DeliveryLost
from sidecar.work.once.models import AlreadyDone, Claim, Done, InProgress, OpenState, OutcomeUnknown, Release
from sidecar.work.once.service import OnceService

ONCE = Right("once", allows="Claiming those keys")

_EFFECT = named(
    "Once",
    record(
        key="invoice-17",
        state=word("in_progress", "unknown", "done"),
        agent=maybe("mailer"),
        claimed_at=Sometimes(TIME),
        expires_at=Sometimes(TIME),
        done_at=Sometimes(TIME),
        result=Sometimes(JSON),
    ),
)
_TAKEN = (AlreadyDone, InProgress, OutcomeUnknown)
_MAY_USE = ONCE.of("key")
Key = Annotated[str, a_name("Names the effect.", "invoice-17")]

operations = Operations(
    Tag("once", "Guards a side effect, as durably as Redis keeps it."), gate=Requires.REDIS, travels=True
)


@operations("GET /v1/once", "listOnce", ok(page("once", _EFFECT)), needs=VIEW)
async def index(
    service: OnceService,
    state: Annotated[OpenState | None, a_choice(OpenState, "Only those in this state.", "in_progress")],
    cursor: NameCursor,
    limit: Limit,
) -> object:
    """List the effects that are not done."""
    states, last = await service.page(state, cursor, limit)
    return page_by_name("once", [it.view() for it in states], last)


@operations(
    "POST /v1/once/{key}",
    "claimOnce",
    ok(record(token=A_TOKEN, expires_at=TIME), "Go ahead."),
    needs=_MAY_USE,
    example={"ttl": "5m"},
    errors=[*_TAKEN, DeliveryLost, Draining],
)
async def claim(service: OnceService, call: Call, key: Key, body: Claim) -> object:
    """Ask for permission to act.

    Only a 200 is permission. The key is then `in_progress` until it is done or released, and `unknown` after its `ttl`.
    """
    receipt = call.receipt
    answer = await service.claim(key, body, receipt)
    view = {"token": answer["token"], "expires_at": format_time(answer["expires_at"])}
    return granting(view, partial(service.abandon, key, answer["token"], receipt))


@operations(
    "POST /v1/once/{key}/done",
    "finishOnce",
    ok(record(duplicate=False)),
    needs=_MAY_USE,
    gate=Requires.AFTER_CHECKS,
    example={"token": A_TOKEN, "result": {"sent": True}},
    errors=[*_TAKEN, NotFound],
)
async def finish(service: OnceService, call: Call, key: Key, body: Done) -> object:
    """Report that it happened.

    It is safe to repeat. If a retry has replaced the token, the answer is the key's 409.
    """
    return await service.finish(key, body, call.receipt)


@operations(
    "POST /v1/once/{key}/release", "releaseOnce", ok(record(released=True)), needs=_MAY_USE, example={"token": A_TOKEN}
)
async def release(service: OnceService, call: Call, key: Key, body: Release) -> object:
    """Report that it did not happen.

    The next caller may then claim it.
    """
    return {"released": await service.release(key, str(body.token), call.receipt)}


@operations("GET /v1/once/{key}", "getOnce", ok(_EFFECT), needs=_MAY_USE, viewers=True, errors=[NotFound])
async def show(service: OnceService, key: Key) -> object:
    """Show an effect."""
    return (await service.show(key)).view()
