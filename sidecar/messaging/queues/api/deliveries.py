"""Taking deliveries by long poll, settling them, and seeing who holds what."""

from collections.abc import Iterable
from functools import partial
from typing import Annotated, Any

import msgspec
import orjson
from msgspec import Raw

from sidecar.api.call import Answer, Call, granting
from sidecar.api.openapi.shapes import page, record, word
from sidecar.api.openapi.values import A_DELIVERY, TIME, TIMEOUT, WAIT
from sidecar.api.operation import Operations, Requires, Tag, ok
from sidecar.api.params import Cursor, Limit, Param, a_count, a_name, a_wait, parse_wait
from sidecar.api.policy.rights import VIEW, Need
from sidecar.core.errors import BackendUnavailable, Draining, InvalidRequest, NotFound, SidecarError
from sidecar.core.formats.documents import NULL, Fields, as_batch, as_object
from sidecar.core.formats.fields import Timeout
from sidecar.core.formats.times import format_time
from sidecar.core.log.entries import format_sequence
from sidecar.messaging.queues.api import shapes
from sidecar.messaging.queues.api.subscriptions import SubscriptionName
from sidecar.messaging.queues.dispatching import Ask, Dispatcher, PlainAck
from sidecar.messaging.queues.losses import Losses
from sidecar.messaging.queues.models import SUBSCRIPTIONS, Claim, Delivery, DeliveryLost, Extend, Nack
from sidecar.messaging.queues.settling import PLAIN_FIELDS, Settler

TAG = Tag("deliveries", "An event, claimed by one agent for one attempt.")

_GONE = (NotFound, DeliveryLost)
DeliveryId = Annotated[str, Param(shapes.ID, "The delivery's `id`, not its event's.", A_DELIVERY)]
Most = Annotated[int, a_count("The most deliveries to take.", 1, 1)]
Ttl = Annotated[
    float | None, Param(TIMEOUT, "How long they stay claimed, instead of `ack_timeout`.", parse=Timeout.parse)
]
Next = Annotated[
    float | None,
    Param(WAIT, "Then wait this long for more deliveries, which saves a round trip.", 30, parse=parse_wait),
]

operations = Operations(TAG, gate=Requires.REDIS)


@operations(
    "POST /v1/subscriptions/{name}/next",
    "takeDeliveries",
    ok(record(deliveries=[shapes.DELIVERY]), "Empty if the wait ended."),
    needs=SUBSCRIPTIONS.of("name"),
    gate=Requires.NOTHING,  # each try asks it
    errors=[NotFound, Draining],
)
async def take(
    dispatcher: Dispatcher,
    call: Call,
    name: SubscriptionName,
    wait: Annotated[float, a_wait("there is one")],
    max: Most,
    ttl: Ttl,
) -> object:
    """Take deliveries, by long poll.

    The oldest ready event of the highest priority goes first. It stays claimed until it expires, whatever happens to
    the agent or the sidecar, and is then dispatched again at once.
    """
    ask = Ask(name, max, call.receipt, ttl, call.connection)
    return _with_deliveries({}, dispatcher, ask, await dispatcher.next(ask, wait))


async def to_settle(settler: Settler, id: str) -> Iterable[Need]:
    return await settler.needs_for(id)


@operations(
    "POST /v1/deliveries/{id}/ack",
    "ack",
    ok(shapes.ack_reply),
    needs=to_settle,
    gate=Requires.AFTER_CHECKS,
    body=shapes.ACK,
    example={
        "result": "A first draft.",
        "emit": [{"type": "draft.done", "data": {"words": 800}}],
        "state": [{"space": "totals", "key": "drafts", "incr": {"count": 1}}],
    },
    more_examples={
        "more tasks": {"tasks": {"proofread": {"to": "critic"}}, "artifacts": ["s3://drafts/1.md"]},
        "park on a job": {"job": {"provider": "openai", "id": "batch_42", "kind": "batch"}},
    },
    errors=shapes.ack_errors,
)
async def ack(
    settler: Settler, dispatcher: Dispatcher, call: Call, id: DeliveryId, next: Next, max: Most, ttl: Ttl, body: Raw
) -> object:
    """Complete a delivery.

    One transaction: the whole body takes effect once, or none does and the delivery stays claimed.

    So after a 400, 413 or 422, mend the body or nack. After a 503, repeat it: the ack may be done, with its events not
    yet in the log. For 15 minutes, a repeat is answered as a `duplicate`. With `next`, `deliveries` is empty if only
    the taking failed.

    The writes in `state` are applied in order. Its patches, each counted with the value that it is applied to, may add
    up to 1 MiB, so join those to one key. `tasks` may need each other, or any task of the run.
    """
    receipt, fields = call.receipt, as_object(body)
    if next is not None and fields.keys() <= PLAIN_FIELDS and (name := dispatcher.subscription_of(id)):
        ask = Ask(name, max, receipt and f"{receipt}.next", ttl, call.connection)
        plain = PlainAck(id, receipt, await settler.prepare_plain(id, fields))
        return await _ack_and_take(settler, dispatcher, plain, fields, ask, next)
    reply = await settler.ack(id, fields, receipt)
    name = reply.pop("subscription")
    if next is not None:
        ask = Ask(name, max, receipt and f"{receipt}.next", ttl, call.connection)
        return await _take_after_ack(reply, dispatcher, ask, next)
    return reply


@operations(
    "POST /v1/acks",
    "ackMany",
    ok(shapes.acks_reply, "Each is its own transaction, with its own `status`."),
    needs=lambda subscription: [SUBSCRIPTIONS(subscription)] if subscription else [],
    gate=Requires.AFTER_CHECKS,
    body=shapes.ACKS,
    example=[{"id": A_DELIVERY, "result": "A first draft."}],
)
async def ack_all(
    settler: Settler,
    dispatcher: Dispatcher,
    call: Call,
    next: Next,
    max: Most,
    ttl: Ttl,
    subscription: Annotated[str | None, a_name("Where `next` takes from.", "writer")],
    body: Raw,
) -> object:
    """Complete many deliveries.

    An item that fails has the fields of a problem.
    """
    receipt = call.receipt
    if next is not None and not subscription:
        raise InvalidRequest("With 'next', name the subscription to take from: &subscription=NAME.")
    acks = [_read_ack(settler, index, item) for index, item in enumerate(as_batch(body))]
    reply: dict[str, Any] = {"acks": await settler.ack_all(acks, receipt)}
    for answer in reply["acks"]:
        answer.pop("subscription", None)
    if next is not None and subscription:
        ask = Ask(subscription, max, receipt and f"{receipt}.next", ttl, call.connection)
        return await _take_after_ack(reply, dispatcher, ask, next)
    return reply


@operations(
    "POST /v1/deliveries/{id}/nack",
    "nack",
    ok(record(duplicate=False, dead=False)),
    needs=to_settle,
    gate=Requires.AFTER_CHECKS,
    example={"error": "The model timed out.", "delay": "30s"},
    errors=_GONE,
)
async def nack(settler: Settler, call: Call, id: DeliveryId, body: Nack) -> object:
    """Give a delivery back.

    `retry` costs an attempt, `busy` does not, and `dead` gives up now.

    After a nack, an ack or an extend is a 409.
    """
    return await settler.nack(id, body, call.receipt)


@operations(
    "POST /v1/deliveries/{id}/extend",
    "extend",
    ok(record(expires_at=TIME)),
    needs=to_settle,
    gate=Requires.AFTER_CHECKS,
    example={"ttl": "2m", "progress": {"pages": 3}},
    errors=_GONE,
)
async def extend(settler: Settler, call: Call, id: DeliveryId, body: Extend) -> object:
    """Keep a delivery claimed.

    One that has expired can still be extended until its event is dispatched again or dead, if `max_in_flight` has room
    for it.
    """
    return {"expires_at": format_time(await settler.extend(id, body, call.receipt))}


@operations(
    "GET /v1/deliveries/{id}",
    "watchDelivery",
    ok(record(state=word("claimed", "expired")), "It is still yours. One that has `expired` is, until it is replaced."),
    needs=to_settle,
    gate=Requires.AFTER_CHECKS,
    errors=_GONE,
)
async def watch(
    settler: Settler, losses: Losses, id: DeliveryId, wait: Annotated[float, a_wait("it is lost")]
) -> object:
    """Learn that a delivery is lost.

    The 409 comes as soon as it is cancelled, replaced, settled or suspended. After the last two, its `reason` is
    `acked`, `nacked`, `dead` or `suspended`, for as long as that is known.

    This does not extend it.
    """
    await settler.require_settleable(id)
    return {"state": await losses.watch(id, wait)}


@operations(
    "GET /v1/deliveries",
    "listDeliveries",
    ok(page("deliveries", shapes.CLAIM)),
    needs=VIEW,
    gate=Requires.BOTH,
    errors=[NotFound],
)
async def index(
    dispatcher: Dispatcher,
    subscription: Annotated[str | None, a_name("Only this one's.", "writer")],
    run: Annotated[str | None, a_name("Only this run's.")],
    cursor: Cursor,
    limit: Limit,
) -> object:
    """See who holds what.

    Claimed deliveries, oldest first.
    """
    claims, last = await dispatcher.claimed(subscription, run, cursor, limit)
    return {"deliveries": list(map(_view, claims)), "cursor": str(last) if last else None}


async def _take_after_ack(reply: dict[str, Any], dispatcher: Dispatcher, ask: Ask, wait: float) -> Answer:
    try:
        deliveries = await dispatcher.next(ask, wait)
    except (BackendUnavailable, Draining, NotFound):
        deliveries = []  # the ack stands, and the caller's next `next` will say what is wrong
    return _with_deliveries(reply, dispatcher, ask, deliveries)


async def _ack_and_take(
    settler: Settler, dispatcher: Dispatcher, ack: PlainAck, fields: Fields, ask: Ask, wait: float
) -> Answer:
    try:
        deliveries = await dispatcher.next(ask, wait, ack)
    except (BackendUnavailable, Draining, NotFound):
        if ack.is_sent and ack.reply is None:
            raise
        deliveries = []
    # An ack needs less than a claim does, so it may work although no claim was tried.
    reply = ack.reply or await settler.ack(ack.id, fields, ack.receipt)
    del reply["subscription"]
    return _with_deliveries(reply, dispatcher, ask, deliveries)


def _with_deliveries(reply: dict[str, Any], dispatcher: Dispatcher, ask: Ask, deliveries: list[Delivery]) -> Answer:
    if ask.holder:
        deliveries = ask.holder.accept(deliveries, is_tied=not ask.ttl)
    reply["deliveries"] = [it.view() for it in deliveries]
    ids = [it.claim.id for it in deliveries]
    return granting(reply, partial(_give_back, dispatcher, ask, ids) if ids else None)


async def _give_back(dispatcher: Dispatcher, ask: Ask, ids: list[str]) -> None:
    if ask.holder:
        ask.holder.note_unsent(ids)
    await dispatcher.release(ids, receipt=ask.receipt)


def _read_ack(settler: Settler, index: int, item: Raw) -> tuple[str, Fields]:
    try:
        fields = as_object(item, "An ack")
        delivery_id = msgspec.json.decode(fields.pop("id", NULL), type=str)
        settler.check_ack(fields)
    except msgspec.DecodeError:
        raise InvalidRequest("An ack needs the delivery's 'id', as text.").about_item("acks", index) from None
    except SidecarError as error:
        raise error.about_item("acks", index) from None
    return delivery_id, fields


def _view(claim: Claim) -> dict[str, object]:
    head = claim.head
    return {
        "id": claim.id,
        "subscription": claim.subscription,
        "agent": claim.agent,
        "attempt": claim.attempt,
        "fence": claim.fence,
        "since": format_time(claim.since),
        "expires_at": format_time(claim.expires_at),
        "run": head.run,
        "event": {"id": head.id, "type": head.type, "subject": head.subject, "sequence": format_sequence(claim.origin)},
        "progress": claim.progress and orjson.Fragment(claim.progress),
    }
