"""/v1/state and /v1/spaces"""

import asyncio
from typing import Annotated

from msgspec import Raw

from sidecar.api.call import Answer, Call, created
from sidecar.api.openapi.shapes import Sometimes, about, maybe, named, page, record, unset, word
from sidecar.api.openapi.values import DURATION, JSON, TIME, between, payload
from sidecar.api.operation import Operations, Requires, Tag, made, ok
from sidecar.api.params import Limit, NameCursor, Param, a_cursor, a_flag, a_name, a_part, page_by_name, parse_cursor
from sidecar.api.policy.rights import VIEW, Duty, Fixed
from sidecar.core.errors import InvalidRequest, NotFound, UpgradePending
from sidecar.core.formats.durations import parse_duration
from sidecar.core.formats.names import check_name, shown
from sidecar.messaging.queues.models import DeliveryLost
from sidecar.work.leases.models import LeaseLost
from sidecar.work.state.models import (
    READ_SPACES,
    SPACES,
    HistoryGone,
    Mode,
    PatchMismatch,
    Position,
    RevisionMismatch,
    Scope,
    SpaceSettings,
    Write,
)
from sidecar.work.state.service import StateService
from sidecar.work.state.writes import Conditions, Patch, Put, parse_delete, parse_patch, parse_put

DEFINING = Duty("spaces", allows="Defining them, and removing one that the agent may write to")
TAG = Tag("state", "Shared keys, with revisions that count up in each space.")

_ABOUT_A_KEY = record(
    key="outline",
    revision=1,
    agent=maybe("writer"),
    region=Sometimes(about("fra", "In a global space, the region where the change was made.")),
    updated_at=TIME,
    expires_at=unset(TIME),
)
ITEM = named("Item", record(_ABOUT_A_KEY, value=payload({"sections": 3})))
CHANGE = named(
    "Change",
    record(
        _ABOUT_A_KEY,
        value=Sometimes(JSON),
        deleted=False,
        expired=False,
        purged=Sometimes(True),
        patch=payload({"incr": {"sections": 1}}),
    ),
)
_SETTINGS = record(
    name="plans",
    scope=word(*Scope),
    mode=word(*Mode),
    max_staleness=0.0,
    history=10_000,
    announce=False,
    history_age=unset(3600.0),
)
_LOCAL = about(record(following=False, hits=0, misses=0, divergences=0), "This sidecar's cache.")
_SHARING = record(
    regions=Sometimes(about(["sin"], "The other regions in which the space is global.")),
    settled=Sometimes(about(True, "Whether they all have every change, so that no tombstone or patch is kept.")),
    warnings=Sometimes(about(["The space plans is global here, but not in sao."], "What an operator should look at.")),
)
_SPACE = named("Space", record(_SETTINGS, _SHARING, revision=1, oldest_revision=0, local=_LOCAL))
_HISTORY = record(
    page("changes", CHANGE),
    trimmed=about(False, "Whether the key is known to have had earlier changes, which are no longer kept."),
    oldest_revision=about(0, "Every change of the space after this revision is kept."),
)
_WRITTEN = ok(record(revision=2))

_REVISION = between(0, 10**15 - 1)
_UNMET = (RevisionMismatch, LeaseLost, DeliveryLost)
_MAY_WRITE = SPACES.of("space")
MAY_READ = READ_SPACES.of("space")


def _parse_revision(text: str) -> int:
    return Position.parse(text).revision


def _parse_page_cursor(text: str) -> tuple[Position, str]:
    position, _, key = text.partition(".")
    try:
        return Position.parse(position), check_name(bytes.fromhex(key).decode())
    except ValueError:
        raise ValueError(f"{shown(text)} is not a cursor from an earlier reply") from None


Space = Annotated[str, a_name("The space.", "plans")]
Key = Annotated[str, a_name("The key.", "outline", noun="key")]
Prefix = Annotated[str, a_part("Only keys that begin with this.", "out", default="")]
At = Annotated[Position | None, Param(_REVISION, "Read as of this revision.", 1, parse=Position.parse)]
IfRevision = Annotated[
    int | None, Param(_REVISION, "Only if the key is at this revision; 0 for absent.", parse=_parse_revision)
]
Delivery = Annotated[str | None, a_name("The delivery that this is done for, which the audit record then names.")]

operations = Operations(TAG, gate=Requires.REDIS)


@operations(
    "GET /v1/state/{space}/{key}",
    "getKey",
    ok(ITEM),
    needs=MAY_READ,
    viewers=True,
    gate=Requires.NOTHING,  # the cache may answer
    errors=[NotFound, HistoryGone],
)
async def read(
    service: StateService,
    space: Space,
    key: Key,
    max_staleness: Annotated[
        float | None, Param(DURATION, "How old a cached value may be; by default, the space's.", parse=parse_duration)
    ],
    at: At,
) -> Answer:
    """Read a key.

    After a write that was refused or had an unknown outcome, the next read of that key asks Redis. A read whose age
    cannot be known is a 503.
    """
    body = await (service.read_at(space, key, at.revision) if at else service.read(space, key, max_staleness))
    if body is None:
        when = f" at revision {at.revision}" if at else ""
        raise NotFound(f"There is no key {shown(key)} in the space {shown(space)}{when}.")
    return Answer(body)


@operations(
    "PUT /v1/state/{space}/{key}",
    "putKey",
    _WRITTEN,
    needs=_MAY_WRITE,
    gate=Requires.AFTER_CHECKS,
    body=Put,
    example={"value": {"sections": 3}, "if_revision": 1},
    errors=_UNMET,
)
async def put(
    service: StateService, call: Call, space: Space, key: Key, if_revision: IfRevision, delivery: Delivery, body: Raw
) -> object:
    """Write a key."""
    return await _write(service, call, parse_put(space, key, body), if_revision, delivery)


@operations(
    "PATCH /v1/state/{space}/{key}",
    "patchKey",
    _WRITTEN,
    needs=_MAY_WRITE,
    gate=Requires.AFTER_CHECKS,
    body=Patch,
    example={"incr": {"sections": 1}, "add": {"topics": ["moon"]}, "merge": {"title": "Tides"}},
    errors=[*_UNMET, PatchMismatch],
)
async def patch(
    service: StateService, call: Call, space: Space, key: Key, if_revision: IfRevision, delivery: Delivery, body: Raw
) -> object:
    """Change top-level fields, without conflicts.

    An absent key starts as `{}`, and fields that are not named keep their bytes. A patch that would hold Redis too
    long, such as a `remove` from tens of thousands, is worked out by the sidecar while others to that key wait.
    """
    return await _write(service, call, parse_patch(space, key, body), if_revision, delivery)


@operations(
    "DELETE /v1/state/{space}/{key}",
    "deleteKey",
    _WRITTEN,
    needs=_MAY_WRITE,
    gate=Requires.AFTER_CHECKS,
    body=Conditions,
    example={},
    errors=[*_UNMET, NotFound],
)
async def delete(
    service: StateService,
    call: Call,
    space: Space,
    key: Key,
    if_revision: IfRevision,
    delivery: Delivery,
    purge: Annotated[bool, a_flag("Also remove the key's history, even if the key is deleted already.")],
    body: Raw,
) -> object:
    """Delete a key.

    After a purge, a read `at` an earlier revision finds no such key. A watch that is behind sees each purged write as a
    deletion with `purged`, so the key's name stays in the history until that moves on.
    """
    write = parse_delete(space, key, body)
    write.purge = purge
    return await _write(service, call, write, if_revision, delivery)


async def _write(service: StateService, call: Call, write: Write, expected: int | None, delivery: str | None) -> object:
    write.delivery = delivery
    if expected is not None:
        if write.if_revision not in (None, expected):
            raise InvalidRequest("'if_revision' is in both the query and the body, and they differ.")
        write.if_revision = expected
    return {"revision": await service.write(write, call.receipt)}


@operations("GET /v1/state/{space}/{key}/history", "getKeyHistory", ok(_HISTORY), needs=MAY_READ, viewers=True)
async def history(
    service: StateService, space: Space, key: Key, cursor: Annotated[int | None, a_cursor(parse_cursor)], limit: Limit
) -> object:
    """List a key's changes, newest first.

    A key that was deleted at or before `oldest_revision` has left no trace.
    """
    found = await service.history(space, key, cursor, limit)
    return {
        "changes": [it.change_view() for it in found.changes],
        "cursor": found.next and str(found.next),
        "trimmed": found.trimmed,
        "oldest_revision": found.floor,
    }


@operations(
    "GET /v1/state/{space}",
    "listKeys",
    ok(record(page("items", ITEM), revision=1)),
    needs=MAY_READ,
    viewers=True,
    errors=[HistoryGone],
)
async def index(
    service: StateService,
    space: Space,
    prefix: Prefix,
    contains: Annotated[str | None, a_part("Only keys that have this, whatever the case of A to Z.", "line")],
    at: At,
    latest: Annotated[bool, a_flag("Go on from the `cursor` as of now, and not as of its revision.")],
    cursor: Annotated[tuple[Position, str] | None, a_cursor(_parse_page_cursor)],
    limit: Limit,
) -> object:
    """List a space, as of one revision.

    It is in order of keys, and always asks Redis. Unlike `prefix`, `contains` looks at every key. Each page keeps its
    revision in the history for 10 s, up to 100,000 revisions and 64 MiB beyond the limits; past that, the next is a
    410.
    """
    if at and latest:
        raise InvalidRequest("Give 'at' or 'latest', not both.")
    # The cursor holds the revision, so that all pages are of one moment.
    at, after = cursor or (at, None)
    items, at, last = await service.page(space, prefix, None if latest else at, after, limit, contains=contains)
    views = [item.item_view() for item in items]
    return {"items": views, "revision": at.revision, "cursor": last and f"{at}.{last.encode().hex()}"}


@operations("GET /v1/spaces", "listSpaces", ok(page("spaces", _SPACE)), needs=VIEW)
async def list_spaces(
    service: StateService,
    all: Annotated[bool, a_flag("Also those without settings.")],
    cursor: NameCursor,
    limit: Limit,
) -> object:
    """List spaces."""
    names, last = await service.space_names(cursor, limit, all)
    return page_by_name("spaces", await asyncio.gather(*map(service.show_space, names)), last)


@operations(
    "PUT /v1/spaces/{space}",
    "putSpace",
    made(_SETTINGS),
    needs=DEFINING,
    gate=Requires.BOTH,
    example={"mode": "push", "max_staleness": "15s"},
    errors=[UpgradePending],
)
async def put_space(service: StateService, call: Call, space: Space, body: SpaceSettings) -> Answer:
    """Set how a space is cached, kept, announced and shared."""
    return created(*await service.put_space(space, body, call.receipt))


@operations(
    "DELETE /v1/spaces/{space}",
    "deleteSpace",
    ok(record(deleted=True, revision=3)),
    needs=Fixed(lambda variables: [DEFINING.need, SPACES(variables["space"])]),
    gate=Requires.BOTH,
    errors=[NotFound],
)
async def delete_space(service: StateService, call: Call, space: Space) -> object:
    """Remove a space, with its keys, history and settings.

    A global space is emptied in the other regions too, where it keeps its settings and any later writes.

    Caches drop it, streams get a new snapshot, and polls and listings get a 410. Declared settings come back. Its
    revisions go on where they ended. That is kept for 10,000 empty spaces; beyond them, every new space begins above
    those that were let go.
    """
    return {"deleted": True, "revision": await service.delete_space(space, call.receipt)}


@operations("GET /v1/spaces/{space}", "getSpace", ok(_SPACE), needs=MAY_READ, viewers=True)
async def show_space(service: StateService, space: Space) -> object:
    """Show a space.

    A divergence is a change that this sidecar had to fetch and whose push had not come 2 s later, or a history that did
    not go on from its position.
    """
    return await service.show_space(space)
