"""/v1/subscriptions"""

from sidecar.api.openapi.operations import PAGING, Area, Operation, made, name, ok
from sidecar.api.openapi.shapes import about, named, page, record, such_as, unset, word
from sidecar.api.openapi.values import DELETED, TEXT
from sidecar.core.errors import NotFound
from sidecar.messaging.queues.models import Order, SubscriptionSettings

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
_ONE = "/v1/subscriptions/{name}"

AREA = Area(
    "subscriptions",
    "Durable work queues. Each gets its own copy of every matching event.",
    {"name": name("The subscription.", "writer")},
    [
        Operation(
            "GET /v1/subscriptions",
            "listSubscriptions",
            "List subscriptions",
            ok(page("subscriptions", _STATUS)),
            query=PAGING,
        ),
        Operation(
            f"PUT {_ONE}",
            "putSubscription",
            "Create a subscription, or replace its settings",
            made(_SUBSCRIPTION),
            note="The queue is kept. Names under `sidecar.` are reserved.",
            body=SubscriptionSettings,
            example={"types": ["research.done"], "ack_timeout": "5m", "max_attempts": 3},
            more_examples={
                "flow control": {"types": ["doc.*"], "order": "subject", "debounce": "2s", "breaker": {"failures": 3}}
            },
        ),
        Operation(f"GET {_ONE}", "getSubscription", "Show a subscription", ok(_STATUS), errors=[NotFound]),
        Operation(f"DELETE {_ONE}", "deleteSubscription", "Remove it with its queue", ok(DELETED), errors=[NotFound]),
        Operation(f"POST {_ONE}/pause", "pauseSubscription", "Stop dispatch", ok(_STATUS), errors=[NotFound]),
        Operation(f"POST {_ONE}/resume", "resumeSubscription", "Resume dispatch", ok(_STATUS), errors=[NotFound]),
    ],
)
