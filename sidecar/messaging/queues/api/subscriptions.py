"""/v1/subscriptions"""

from collections.abc import Iterator
from typing import Annotated

from msgspec import Raw

from sidecar.api.call import Answer, Call, created
from sidecar.api.openapi.shapes import Sometimes, about, named, page, record, such_as, unset, word
from sidecar.api.openapi.values import DELETED, TEXT
from sidecar.api.operation import Operations, Requires, Tag, made, ok
from sidecar.api.params import Limit, NameCursor, a_name, page_by_name
from sidecar.api.policy.rights import VIEW, Duty, Need
from sidecar.core.errors import NotFound
from sidecar.core.formats.models import decode
from sidecar.messaging.budgets.api import BUDGETS
from sidecar.messaging.events.models import READ
from sidecar.messaging.queues.models import (
    SUBSCRIPTIONS,
    Order,
    Status,
    Subscription,
    SubscriptionChanges,
    SubscriptionSettings,
)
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
        signed=Sometimes(about(True, "Only if it has a `secret`, which is never shown.")),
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
    yield from map(READ, body.types or ())


def _to_change(name: str, body: Raw) -> Iterator[Need]:
    return _to_subscribe(name, decode(SubscriptionChanges, body))


@operations(
    "PUT /v1/subscriptions/{name}",
    "putSubscription",
    made(_SUBSCRIPTION),
    needs=_to_subscribe,
    gate=Requires.AFTER_CHECKS,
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
    return created(_settings_view(subscription), is_new)


@operations(
    "PATCH /v1/subscriptions/{name}",
    "patchSubscription",
    made(_SUBSCRIPTION),
    needs=_to_change,
    body=SubscriptionChanges,
    example={"types": ["research.done"], "max_attempts": 3},
    more_examples={"a part, and a reset": {"backoff": {"max": "1m"}, "budget": None}},
    errors=[],
)
async def patch(service: SubscriptionService, call: Call, name: SubscriptionName, body: Raw) -> Answer:
    """Create a subscription, or change only the settings that are given.

    Objects merge, a list is replaced, and `null` selects a setting's default.
    """
    subscription, is_new = await service.patch(name, body, call.receipt)
    return created(_settings_view(subscription), is_new)


@operations(
    "GET /v1/subscriptions/{name}", "getSubscription", ok(_STATUS), needs=SUBSCRIPTIONS.of("name"), viewers=True
)
async def show(service: SubscriptionService, name: SubscriptionName) -> object:
    """Show a subscription."""
    return _view(await service.status(name))


@operations(
    "DELETE /v1/subscriptions/{name}", "deleteSubscription", ok(DELETED), needs=STEERING, gate=Requires.AFTER_CHECKS
)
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


def _settings_view(subscription: Subscription) -> dict[str, object]:
    # `signed` only where it is true: a program that PUTs back what it got is then refused, and drops no secret.
    signed = {"signed": True} if subscription.record.secret else {}
    return {"name": subscription.name, **subscription.settings, **signed}


def _view(status: Status) -> dict[str, object]:
    subscription = Subscription(status.name, status.text)
    return {
        **_settings_view(subscription),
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
