"""/v1/dead"""

from sidecar.api.openapi.areas.events import EVENT
from sidecar.api.openapi.operations import PAGING, Area, Operation, name, ok
from sidecar.api.openapi.shapes import about, maybe, named, page, record
from sidecar.api.openapi.values import DELETED, TIME
from sidecar.core.errors import NotFound
from sidecar.messaging.queues.models import NotRetryable, RetryAll

_ID = "1798170000000007"
_REMAINS = about(
    record(type="sidecar.unreadable") | {"additionalProperties": True}, "Of one that is lost or unreadable."
)
_LETTER = named(
    "DeadLetter",
    record(
        id=_ID,
        subscription="writer",
        event={"anyOf": [EVENT, _REMAINS]},
        attempts=10,
        error=maybe("The model timed out."),
        died_at=TIME,
    ),
)
_RETRIED = ok(record(retried=1))

AREA = Area(
    "dead letters",
    "Events that a subscription has given up on.",
    {"id": name("The dead letter.", _ID)},
    [
        Operation(
            "GET /v1/dead",
            "listDeadLetters",
            "List dead letters, oldest first",
            ok(page("dead", _LETTER)),
            query={"subscription": name("Only this one's.", "writer"), **PAGING},
            errors=[NotFound],
        ),
        Operation(
            "POST /v1/dead/{id}/retry",
            "retryDeadLetter",
            "Queue its event again, from attempt 1",
            _RETRIED,
            errors=[NotFound, NotRetryable],
        ),
        Operation(
            "POST /v1/dead/retry",
            "retryDeadLetters",
            "Retry all of a subscription's",
            _RETRIED,
            body=RetryAll,
            example={"subscription": "writer"},
            errors=[NotFound],
        ),
        Operation("DELETE /v1/dead/{id}", "dropDeadLetter", "Drop a dead letter", ok(DELETED), errors=[NotFound]),
    ],
)
