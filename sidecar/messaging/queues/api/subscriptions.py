"""/v1/subscriptions"""

from collections.abc import Iterator
from typing import Annotated

from sidecar.api.call import Answer, Call, created
from sidecar.api.openapi.shapes import about, named, page, record, such_as, unset, word
from sidecar.api.openapi.values import DELETED, TEXT
from sidecar.api.operation import Operations, Requires, Tag, made, ok
from sidecar.api.params import Limit, NameCursor, a_name, page_by_name
from sidecar.api.policy.rights import VIEW, Duty, Need
from sidecar.core.errors import NotFound
from sidecar.messaging.budgets.api import BUDGETS
from sidecar.messaging.events.models import READ
from sidecar.messaging.queues.models import SUBSCRIPTIONS, Order, Status, Subscription, SubscriptionSettings
from sidecar.messaging.queues.subscriptions import SubscriptionService

STEERING = Duty("subscriptions")

_SUBSCRIPTION = named(
    "Subscription",
    record(
        name="writer",
        types=["research.done"],
        start=such_as({"type": ["string", "number"]}, 600),
        ack_timeout=900.0,
        max_attempts=10,
        backoff=record(initial=1.0, max=300.0),
        callback=unset(record(url=TEXT, concurrency=1)),
        status_url=unset(TEXT),
        max_in_flight=1000,
        budget=unset("openai"),
        max_backlog=unset(10_000),
        breaker=unset(record(failures=5, cooldown=30.0)),
        order=word(*Order),
        debounce=unset(2.0),
    ),
)
_STATUS = named(
    "SubscriptionStatus",
    record(
        _SUBSCRIPTION,
        backlog=about(3, "Events that are not settled, claimed or parked."),
        in_flight=1,
        parked=about(0, "Events that wait for a provider's job."),
        dead=0,
        oldest_age=about(1.5, "Seconds since the oldest of the backlog was queued."),
        paused=False,
        backfilling=False,
        held_by=about(unset(TEXT), "What keeps it from dispatching."),
        breaker_state=unset(word("closed", "open", "half_open")),
    ),
)
SubscriptionName = Annotated[str, a_name("The subscription.", "writer")]

operations = Operations(
    Tag("subscriptions", "Durable work queues. Each gets its own copy of every matching event."),
    gate=Requires.BOTH,
    errors=[NotFound],
)


@operations("GET /v1/subscriptions", "listSubscriptions", ok(page("subscriptions", _STATUS)), needs=VIEW, errors=[])
async def index(service: SubscriptionService, cursor: NameCursor, limit: Limit) -> object:
    """List subscriptions."""
    statuses, last = await service.page(cursor, limit)
    return page_by_name("subscriptions", list(map(_view, statuses)), last)


def _to_subscribe(name: str, body: SubscriptionSettings) -> Iterator[Need]:
    yield SUBSCRIPTIONS(name)
    if body.budget:
        yield BUDGETS(body.budget)
    yield from map(READ, body.types)


@operations(
    "PUT /v1/subscriptions/{name}",
    "putSubscription",
    made(_SUBSCRIPTION),
    needs=_to_subscribe,
    example={"types": ["research.done"], "ack_timeout": "5m", "max_attempts": 3},
    more_examples={
        "flow control": {"types": ["doc.*"], "order": "subject", "debounce": "2s", "breaker": {"failures": 3}}
    },
    errors=[],
)
async def put(service: SubscriptionService, call: Call, name: SubscriptionName, body: SubscriptionSettings) -> Answer:
    """Create a subscription, or replace its settings.

    The queue is kept. Names under `sidecar.` are reserved.
    """
    subscription, is_new = await service.put(name, body, call.receipt)
    return created({"name": name, **subscription.settings}, is_new)


@operations(
    "GET /v1/subscriptions/{name}", "getSubscription", ok(_STATUS), needs=SUBSCRIPTIONS.of("name"), viewers=True
)
async def show(service: SubscriptionService, name: SubscriptionName) -> object:
    """Show a subscription."""
    return _view(await service.status(name))


@operations("DELETE /v1/subscriptions/{name}", "deleteSubscription", ok(DELETED), needs=STEERING)
async def delete(service: SubscriptionService, call: Call, name: SubscriptionName) -> object:
    """Remove it with its queue."""
    await service.delete(name, call.receipt)
    return {"deleted": True}


@operations("POST /v1/subscriptions/{name}/pause", "pauseSubscription", ok(_STATUS), needs=STEERING)
async def pause(service: SubscriptionService, call: Call, name: SubscriptionName) -> object:
    """Stop dispatch."""
    return _view(await service.pause(name, True, call.receipt))


@operations("POST /v1/subscriptions/{name}/resume", "resumeSubscription", ok(_STATUS), needs=STEERING)
async def resume(service: SubscriptionService, call: Call, name: SubscriptionName) -> object:
    """Resume dispatch."""
    return _view(await service.pause(name, False, call.receipt))


def _view(status: Status) -> dict[str, object]:
    subscription = Subscription(status.name, status.text)
    return {
        "name": status.name,
        **subscription.settings,
        "backlog": status.backlog,
        "in_flight": status.in_flight,
        "parked": status.parked,
        "dead": status.dead,
        "oldest_age": status.oldest_age_ms / 1000,
        "paused": subscription.record.paused,
        "backfilling": status.backfilling,
        "held_by": status.held_by,
        "breaker_state": status.breaker_state,
    }
