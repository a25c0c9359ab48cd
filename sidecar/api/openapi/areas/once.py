"""/v1/once"""

from sidecar.api.openapi.operations import PAGING, Area, Operation, Parameter, name, ok
from sidecar.api.openapi.shapes import Sometimes, maybe, named, page, record, word
from sidecar.api.openapi.values import A_TOKEN, JSON, TIME, one_of
from sidecar.core.errors import Draining, NotFound
from sidecar.work.once.models import AlreadyDone, Claim, Done, InProgress, OpenState, OutcomeUnknown, Release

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
_ONE = "/v1/once/{key}"

AREA = Area(
    "once",
    "Guards a side effect, as durably as Redis keeps it.",
    {"key": name("Names the effect.", "invoice-17")},
    [
        Operation(
            "GET /v1/once",
            "listOnce",
            "List the effects that are not done",
            ok(page("once", _EFFECT)),
            query={"state": Parameter(one_of(OpenState), "Only those in this state.", "in_progress"), **PAGING},
        ),
        Operation(
            f"POST {_ONE}",
            "claimOnce",
            "Ask for permission to act",
            ok(record(token=A_TOKEN, expires_at=TIME), "Go ahead."),
            body=Claim,
            example={"ttl": "5m"},
            errors=[*_TAKEN, Draining],
        ),
        Operation(
            f"POST {_ONE}/done",
            "finishOnce",
            "Report that it happened",
            ok(record(duplicate=False)),
            body=Done,
            example={"token": A_TOKEN, "result": {"sent": True}},
            errors=[*_TAKEN, NotFound],
        ),
        Operation(
            f"POST {_ONE}/release",
            "releaseOnce",
            "Report that it did not happen",
            ok(record(released=True)),
            body=Release,
            example={"token": A_TOKEN},
        ),
        Operation(f"GET {_ONE}", "getOnce", "Show an effect", ok(_EFFECT), errors=[NotFound]),
    ],
)
