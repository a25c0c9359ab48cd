"""/v1/dead"""

from typing import Annotated

from sidecar.api.call import Call
from sidecar.api.openapi.shapes import about, maybe, named, page, record
from sidecar.api.openapi.values import DELETED, TIME
from sidecar.api.operation import Operations, Requires, Tag, ok
from sidecar.api.params import Cursor, Limit, a_name
from sidecar.api.policy.rights import Duty
from sidecar.core.errors import NotFound
from sidecar.core.formats.times import format_time
from sidecar.messaging.events.shapes import EVENT
from sidecar.messaging.queues.dead_letters import DeadLetters, event_of
from sidecar.messaging.queues.models import Letter, NotRetryable, RetryAll

DEAD = Duty("dead")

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
LetterId = Annotated[str, a_name("The dead letter.", _ID)]

operations = Operations(
    Tag("dead letters", "Events that a subscription has given up on."), gate=Requires.BOTH, errors=[NotFound]
)


@operations("GET /v1/dead", "listDeadLetters", ok(page("dead", _LETTER)), needs=DEAD, viewers=True)
async def index(
    service: DeadLetters,
    subscription: Annotated[str | None, a_name("Only this one's.", "writer")],
    cursor: Cursor,
    limit: Limit,
) -> object:
    """List dead letters, oldest first."""
    found = await service.page(subscription, cursor, limit)
    return {"dead": list(map(_view, found.letters)), "cursor": found.letters[-1].id if found.more else None}


@operations("POST /v1/dead/retry", "retryDeadLetters", _RETRIED, needs=DEAD, example={"subscription": "writer"})
async def retry_all(service: DeadLetters, call: Call, body: RetryAll) -> object:
    """Retry all of a subscription's."""
    return {"retried": await service.retry_all(str(body.subscription), call.receipt)}


@operations("POST /v1/dead/{id}/retry", "retryDeadLetter", _RETRIED, needs=DEAD, errors=[NotFound, NotRetryable])
async def retry(service: DeadLetters, call: Call, id: LetterId) -> object:
    """Queue its event again, from attempt 1."""
    await service.retry(id, call.receipt)
    return {"retried": 1}


@operations("DELETE /v1/dead/{id}", "dropDeadLetter", ok(DELETED), needs=DEAD)
async def drop(service: DeadLetters, call: Call, id: LetterId) -> object:
    """Drop a dead letter."""
    await service.drop(id, call.receipt)
    return {"deleted": True}


def _view(letter: Letter) -> dict[str, object]:
    return {
        "id": letter.id,
        "subscription": letter.subscription,
        "event": event_of(letter),
        "attempts": letter.attempts,
        "error": letter.error,
        "died_at": format_time(letter.died_at),
    }
