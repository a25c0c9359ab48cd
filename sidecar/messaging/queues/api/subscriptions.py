"""/v1/subscriptions"""

from collections.abc import Iterator
from typing import Annotated

import orjson
from msgspec import Raw

from sidecar.api.call import Answer, Call, created
from sidecar.api.openapi.shapes import Sometimes, about, maybe, named, page, record, such_as, unset, word
from sidecar.api.openapi.values import DELETED, TEXT, TIME
from sidecar.api.operation import Operations, Requires, Tag, made, ok
from sidecar.api.params import Limit, NameCursor, Param, a_choice, a_flag, a_name, checked, page_by_name, parse_cursor
from sidecar.api.policy.rights import VIEW, Duty, Need
from sidecar.core.errors import NotFound, UpgradePending
from sidecar.core.formats.models import decode
from sidecar.core.formats.times import format_time
from sidecar.messaging.budgets.api import BUDGETS
from sidecar.messaging.events.models import READ
from sidecar.messaging.queues.models import SUBSCRIPTIONS, Status, Subscription, SubscriptionChanged
from sidecar.messaging.queues.ranking import TROUBLES, Sort, ranked, troubles
from sidecar.messaging.queues.settings import Order, SubscriptionChanges, SubscriptionSettings
from sidecar.messaging.queues.subscriptions import SubscriptionService

STEERING = Duty("subscriptions", allows="Pausing, resuming and deleting any")

_SUBSCRIPTION = named(
    "Subscription",
    record(
        name="writer",
        types=["research.done"],
        start=such_as({"type": ["string", "number"]}, 600),
        ack_timeout=900.0,
        max_attempts=10,
        backoff=record(initial=1.0, max=300.0),
        callback=unset(
            record(
                url=TEXT,
                concurrency=1,
                protocol=Sometimes(word("a2a")),
                has_token=Sometimes(about(True, "Only if it has a `token`, which is never shown.")),
            )
        ),
        status_url=unset(TEXT),
        max_in_flight=1000,
        budget=unset("openai"),
        max_backlog=unset(10_000),
        breaker=unset(record(failures=5, cooldown=30.0)),
        order=word(*Order),
        debounce=unset(2.0),
        fair=Sometimes(record(max_in_flight=unset(5), max_backlog=unset(1000))),
        ageing=Sometimes(60.0),
        description=Sometimes("Writes an article from research notes."),
        input_schema=Sometimes(
            such_as({"type": "object", "additionalProperties": True}, {"type": "object", "required": ["topic"]})
        ),
        a2a=Sometimes(about(True, "Only if it is an A2A agent.")),
        signed=Sometimes(about(True, "Only if it has a `secret`, which is never shown.")),
    ),
)
_DETAILS = record(
    version=about("5f0c9a7be1d24c3f8a6b0e9d7c214f557d1f3a9c", "Changes with its settings, and each pause and resume."),
    troubles=about(
        [word(*TROUBLES)],
        "What is wrong with it, the worst first. `full`: at `max_backlog`. `breaker`: not closed. `unattended`: "
        "nothing is in flight, and a ready event is a minute old. `held`: by a budget or `max_in_flight`.",
    ),
    oldest_at=about(maybe(TIME), "When the oldest of the backlog was queued."),
    trial_at=about(unset(TIME), "When its open breaker becomes half open."),
)
_STATUS = named(
    "SubscriptionStatus",
    record(
        _SUBSCRIPTION,
        backlog=about(3, "Events that are not settled, claimed, parked, suspended or capped."),
        in_flight=1,
        parked=about(0, "Events that wait for a provider's job."),
        suspended=about(0, "Events whose work waits for a step."),
        capped=about(0, "Events that were passed over because their run or tenant has reached its cap."),
        dead=0,
        oldest_age=about(1.5, "Seconds since the oldest of the backlog was queued."),
        paused=False,
        backfilling=about(False, "Older events are still being queued, for `start`."),
        held_by=about(unset(TEXT), "`paused`, `max_in_flight`, `breaker`, `budget`, or `debounce` in a back-fill."),
        breaker_state=unset(word("closed", "open", "half_open")),
        details=Sometimes(about(_DETAILS, "With `details`.")),
    ),
)
_LIST = record(
    page("subscriptions", _STATUS),
    total=Sometimes(about(1, "With `search` or `sort`: how many match.")),
    troubled=Sometimes(about(0, "How many of those have a trouble.")),
)
_SEARCH = Param(TEXT, "Only those with this text in their name or types, in any case.", parse=str.strip, default="")
_IF_STALE = [NotFound, SubscriptionChanged]
# Only on request: a program that PUTs back what it got, less the figures that it knows, would be refused for them.
Details = Annotated[bool, a_flag("Add `details`.")]
Version = Annotated[str | None, a_name("Only if this is still its `details.version`.", is_condition=True)]
SubscriptionName = Annotated[str, a_name("The subscription.", "writer")]

operations = Operations(
    Tag("subscriptions", "Durable work queues. Each gets its own copy of every matching event."),
    gate=Requires.BOTH,
    errors=[NotFound],
)


@operations("GET /v1/subscriptions", "listSubscriptions", ok(_LIST), needs=VIEW, errors=[])
async def index(
    service: SubscriptionService,
    search: Annotated[str, _SEARCH],
    sort: Annotated[Sort | None, a_choice(Sort, "By name, or with the worst or highest first.", "trouble")],
    details: Details,
    cursor: NameCursor,
    limit: Limit,
) -> object:
    """List subscriptions.

    With `search` or `sort`, each call reads every subscription and the `cursor` is a position. So one whose figures
    move may be on two pages, or on none.
    """
    if not (search or sort):
        statuses, last = await service.page(cursor, limit)
        return page_by_name("subscriptions", [_view(it, details) for it in statuses], last)
    # The order changes with the figures, so this cursor holds a position and not a name.
    start = checked("The query parameter 'cursor'", parse_cursor, cursor or "0")
    found, end = ranked(await service.every(), search, sort or Sort.NAME), start + limit
    views = [_view(it, details) for it in found[start:end]]
    counts = {"total": len(found), "troubled": sum(bool(troubles(it)) for it in found)}
    return page_by_name("subscriptions", views, str(end) if end < len(found) else None) | counts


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
    errors=[UpgradePending],
)
async def put(service: SubscriptionService, call: Call, name: SubscriptionName, body: SubscriptionSettings) -> Answer:
    """Create a subscription, or replace its settings.

    The queue is kept. Names under `sidecar.` are reserved.

    A change of `order`, `fair` or `ageing` sorts the backlog anew, and nothing is dispatched meanwhile. The call
    returns after that, and after any back-fill. If its sidecar dies another goes on, unless that is of the first
    release. Deliveries that are out hold up their line until they end.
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
    errors=[UpgradePending],
)
async def patch(service: SubscriptionService, call: Call, name: SubscriptionName, body: Raw) -> Answer:
    """Create a subscription, or change only the settings that are given.

    Objects merge, a list and `input_schema` are replaced, and `null` selects a setting's default.
    """
    subscription, is_new = await service.patch(name, body, call.receipt)
    return created(_settings_view(subscription), is_new)


@operations(
    "GET /v1/subscriptions/{name}", "getSubscription", ok(_STATUS), needs=SUBSCRIPTIONS.of("name"), viewers=True
)
async def show(service: SubscriptionService, name: SubscriptionName, details: Details) -> object:
    """Show a subscription."""
    return _view(await service.status(name), details)


@operations(
    "DELETE /v1/subscriptions/{name}", "deleteSubscription", ok(DELETED), needs=STEERING, gate=Requires.AFTER_CHECKS
)
async def delete(service: SubscriptionService, call: Call, name: SubscriptionName) -> object:
    """Remove it with its queue.

    Its dead letters go too, and its deliveries are cancelled.
    """
    await service.delete(name, call.receipt)
    return {"deleted": True}


@operations("POST /v1/subscriptions/{name}/pause", "pauseSubscription", ok(_STATUS), needs=STEERING, errors=_IF_STALE)
async def pause(service: SubscriptionService, call: Call, name: SubscriptionName, version: Version) -> object:
    """Stop dispatch.

    Events are still queued. Only `resume` ends it, and no `PUT` or `PATCH`.
    """
    return _view(await service.pause(name, True, call.receipt, version))


@operations("POST /v1/subscriptions/{name}/resume", "resumeSubscription", ok(_STATUS), needs=STEERING, errors=_IF_STALE)
async def resume(service: SubscriptionService, call: Call, name: SubscriptionName, version: Version) -> object:
    """Resume dispatch."""
    return _view(await service.pause(name, False, call.receipt, version))


def _settings_view(subscription: Subscription) -> dict[str, object]:
    # `signed` only where it is true: a program that PUTs back what it got is then refused, and drops no secret.
    signed = {"signed": True} if subscription.record.secret else {}
    schema = {"input_schema": orjson.Fragment(text)} if (text := subscription.input_schema) else {}
    token = {"callback": subscription.settings["callback"] | {"has_token": True}} if subscription.record.token else {}
    return {"name": subscription.name, **subscription.settings, **schema, **signed, **token}


def _view(status: Status, with_details: bool = False) -> dict[str, object]:
    subscription = Subscription(status.name, status.text)
    return {
        **_settings_view(subscription),
        "backlog": status.backlog,
        "in_flight": status.in_flight,
        "parked": status.parked,
        "suspended": status.suspended,
        "capped": status.capped,
        "dead": status.dead,
        "oldest_age": status.oldest_age_ms / 1000,
        "paused": subscription.record.paused,
        "backfilling": status.backfilling,
        "held_by": status.held_by,
        "breaker_state": status.breaker_state,
        **({"details": _details_view(status)} if with_details else {}),
    }


def _details_view(status: Status) -> dict[str, object]:
    return {
        "version": status.version,
        "troubles": troubles(status),
        "oldest_at": status.oldest_at and format_time(status.oldest_at),
        "trial_at": status.trial_at and format_time(status.trial_at),
    }
