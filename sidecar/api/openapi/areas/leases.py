"""/v1/leases"""

from sidecar.api.openapi.operations import PAGING, Area, Operation, Parameter, Reply, name, ok, wait
from sidecar.api.openapi.shapes import maybe, named, page, record
from sidecar.api.openapi.values import A_TOKEN, FENCE, TIME, TIMEOUT, between
from sidecar.core.errors import Draining, NotFound
from sidecar.messaging.queues.models import DeliveryLost
from sidecar.work.leases.models import MOST_PERMITS, Acquire, LeaseHeld, LeaseLost, Release, Renew

_GRANT = named("Grant", record(token=A_TOKEN, fence=FENCE, expires_at=TIME))
_WAITER = record(agent="writer", since=TIME)
_LEASE = named(
    "Lease",
    record(
        name="report",
        permits=maybe(1),
        holders=[record(_WAITER, fence=FENCE, expires_at=TIME)],
        waiting=1,
        waiters=[_WAITER],
    ),
)
_REFUSALS = (LeaseHeld, DeliveryLost, NotFound, Draining)
_ONE = "/v1/leases/{name}"

AREA = Area(
    "leases",
    "Locks and semaphores that expire, with fences.",
    {"name": name("The lease.", "report")},
    [
        Operation("GET /v1/leases", "listLeases", "List the leases in use", ok(page("leases", _LEASE)), query=PAGING),
        Operation(
            f"POST {_ONE}",
            "acquireLease",
            "Acquire a lease",
            ok(_GRANT),
            note="Waiters are served in order of arrival. With `delivery`, it ends when that delivery does.",
            body=Acquire,
            example={"ttl": "30s", "wait": 10},
            errors=_REFUSALS,
        ),
        Operation(
            f"POST {_ONE}/renew",
            "renewLease",
            "Renew a lease, up to its `max_hold`",
            ok(record(expires_at=TIME)),
            body=Renew,
            example={"token": A_TOKEN, "ttl": "30s"},
            errors=[LeaseLost],
        ),
        Operation(
            f"POST {_ONE}/release",
            "releaseLease",
            "Release a lease",
            ok(record(released=True)),
            body=Release,
            example={"token": A_TOKEN},
        ),
        Operation(
            f"GET {_ONE}/hold",
            "holdLease",
            "Hold a lease while connected",
            {
                200: Reply(
                    "With `wait`, a refusal is an `error` event.",
                    events={"granted": _GRANT, "lost": record(reason="broken")},
                )
            },
            query={
                **wait("it is granted"),
                "max_hold": Parameter(TIMEOUT, "When to lose it at the latest.", "1h"),
                "permits": Parameter(between(1, MOST_PERMITS) | {"default": 1}, "How many may hold it at once."),
                "delivery": name("A delivery that it ends with."),
            },
            errors=_REFUSALS,
        ),
        Operation(f"GET {_ONE}", "getLease", "See who holds a lease and who waits", ok(_LEASE)),
        Operation(f"DELETE {_ONE}", "breakLease", "Take a lease from its holders", ok(record(broken=1))),
    ],
)
