"""/v1/dead"""

from typing import Annotated

from sidecar.api.call import Call
from sidecar.api.openapi.shapes import about, maybe, named, page, record, unset
from sidecar.api.openapi.values import DELETED, TEXT, TIME
from sidecar.api.operation import Operations, Requires, Tag, ok
from sidecar.api.params import Cursor, Limit, a_name
from sidecar.api.policy.rights import Duty
from sidecar.core.errors import NotFound
from sidecar.core.formats.times import format_time
from sidecar.messaging.events.shapes import EVENT
from sidecar.messaging.queues.dead_groups import EXAMPLES, MOST_GROUPED, Group
from sidecar.messaging.queues.dead_letters import DeadLetters, event_of
from sidecar.messaging.queues.models import Letter, NotRetryable, Retry, RetryAll

DEAD = Duty("dead", allows="Listing, retrying and dropping dead letters")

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
_GROUP = named(
    "DeadLetterGroup",
    record(
        id="7d1f3a9c5f0c9a7be1d24c3f8a6b0e9d",
        subscription="writer",
        error=about(maybe("The model timed out."), "That of its oldest letter."),
        varies=about(False, "Whether ids or numbers differ between its letters' errors."),
        count=12,
        through=about(_ID, "The id of its latest letter."),
        first_died_at=TIME,
        last_died_at=TIME,
        examples=about(
            [
                record(
                    id=_ID,
                    event=maybe("q-17"),
                    type=maybe("research.done"),
                    subject=unset(TEXT),
                    run=unset(TEXT),
                    task=unset(TEXT),
                )
            ],
            f"Its {EXAMPLES} oldest letters, with their events' ids.",
        ),
    ),
)
_GROUPS = record(
    page("groups", _GROUP),
    total=about(1, "Groups on all pages."),
    letters=about(12, "Dead letters of the subscription, or of all."),
    grouped=about(12, f"How many of those were grouped: the oldest {MOST_GROUPED:,} at most."),
    through=about(maybe(_ID), "The id of the latest of `letters`."),
)
_RETRIED = ok(record(retried=1))
_OUTCOME = record(
    retried=1,
    gone=about(0, "Retried or dropped by another call while this one ran."),
    refused=about([record(reason=NotRetryable.detail, count=1)], "Those that stay dead."),
    cursor=about(unset(TEXT), "For the next call, if `limit` was reached."),
)
OfSubscription = Annotated[str | None, a_name("Only this one's.", "writer")]
OfGroup = Annotated[str | None, a_name("Only the group with this id.")]
LetterId = Annotated[str, a_name("The dead letter.", _ID)]

operations = Operations(
    Tag("dead letters", "Events that a subscription has given up on."), gate=Requires.BOTH, errors=[NotFound]
)


@operations("GET /v1/dead", "listDeadLetters", ok(page("dead", _LETTER)), needs=DEAD, viewers=True)
async def index(
    service: DeadLetters, subscription: OfSubscription, group: OfGroup, cursor: Cursor, limit: Limit
) -> object:
    """List dead letters, oldest first.

    Something in the log that is no event becomes a letter of `sidecar.log`. An event that dies again after a retry is a
    new letter, with a higher id.
    """
    letters, last = await service.page(subscription, group, cursor, limit)
    return {"dead": list(map(_view, letters)), "cursor": last}


@operations("GET /v1/dead-groups", "listDeadLetterGroups", ok(_GROUPS), needs=DEAD, viewers=True, errors=[])
async def groups(service: DeadLetters, subscription: OfSubscription, cursor: Cursor, limit: Limit) -> object:
    """Group dead letters by subscription and error, largest group first.

    Errors are one group if they differ at most in the event's own id, subject and run, and in words that have a digit:
    `No page 7 in doc-12` and `No page 9 in doc-40`. Codes such as `HTTP 429` or `exit code 137` keep groups apart.
    """
    found = await service.groups.summarise(subscription, cursor, limit)
    return {
        "groups": list(map(_group_view, found.groups)),
        "cursor": str(cursor + limit) if cursor + limit < found.group_count else None,
        "total": found.group_count,
        "letters": found.letters.count,
        "grouped": found.grouped,
        "through": found.letters.through if found.letters.count else None,
    }


@operations("POST /v1/dead/retry", "retryDeadLetters", ok(_OUTCOME), needs=DEAD, example={"subscription": "writer"})
async def retry_all(service: DeadLetters, call: Call, body: RetryAll) -> object:
    """Retry all of a subscription's, or those of one `group`.

    `through` is the id of the last letter to take, so that what has died since you looked stays. With `limit`, the
    reply has a `cursor` for the next call.
    """
    result = await service.retry_all(body, call.receipt)
    refused = [{"reason": reason, "count": count} for reason, count in result.refused.most_common()]
    return {"retried": result.count, "gone": result.gone, "refused": refused, "cursor": result.cursor}


@operations(
    "POST /v1/dead/{id}/retry",
    "retryDeadLetter",
    _RETRIED,
    needs=DEAD,
    is_body_optional=True,
    example={"forget": "last"},
    errors=[NotFound, NotRetryable],
)
async def retry(service: DeadLetters, call: Call, id: LetterId, body: Retry) -> object:
    """Queue its event again, from attempt 1.

    Only its own subscription gets it. A task's letter retries that task alone, and is a 409 once its run is done,
    cancelled or undone.
    """
    await service.retry(id, body.forget, call.receipt)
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


def _group_view(group: Group) -> dict[str, object]:
    first, last = group.outlines[0], group.outlines[-1]
    return {
        "id": group.id,
        "subscription": first.subscription,
        "error": first.error,
        "varies": group.varies,
        "count": len(group.ids),
        "through": group.ids[-1],
        "first_died_at": format_time(first.died_at),
        "last_died_at": format_time(last.died_at),
        "examples": list(map(_example_view, group.outlines[:EXAMPLES])),
    }


def _example_view(letter: Letter) -> dict[str, object]:
    head = letter.head
    shown_fields = {name: getattr(head, name, None) for name in ("type", "subject", "run", "task")}
    return {"id": letter.id, "event": head and head.id, **shown_fields}
