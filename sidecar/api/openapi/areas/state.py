"""/v1/state, /v1/watch and /v1/spaces"""

from sidecar.api.openapi.operations import (
    LIMIT,
    PAGING,
    RESUMING,
    Area,
    Operation,
    Parameter,
    Reply,
    made,
    name,
    ok,
    wait,
)
from sidecar.api.openapi.shapes import Sometimes, about, maybe, named, page, record, unset, word
from sidecar.api.openapi.values import DURATION, FLAG, JSON, TEXT, TIME, between, matching, payload
from sidecar.core.errors import NotFound
from sidecar.work.leases.models import LeaseLost
from sidecar.work.state.models import HistoryGone, Mode, PatchMismatch, RevisionMismatch, SpaceSettings
from sidecar.work.state.writes import Conditions, Patch, Put

_ABOUT_A_KEY = record(key="outline", revision=1, agent=maybe("writer"), updated_at=TIME, expires_at=unset(TIME))
_ITEM = named("Item", record(_ABOUT_A_KEY, value=payload({"sections": 3})))
_CHANGE = named(
    "Change",
    record(_ABOUT_A_KEY, value=Sometimes(JSON), deleted=False, expired=False, patch=payload({"incr": {"sections": 1}})),
)
_SETTINGS = record(name="plans", mode=word(*Mode), max_staleness=0.0, history=10_000, announce=False)
_LOCAL = about(record(following=False, hits=0, misses=0, divergences=0), "This sidecar's cache.")
_SPACE = named("Space", record(_SETTINGS, revision=1, oldest_revision=0, local=_LOCAL))
_WRITTEN = ok(record(revision=2))

_REVISION = between(0, 10**15 - 1)
_AT = {"at": Parameter(_REVISION, "Read as of this revision.", 1)}
_IF = {"if_revision": Parameter(_REVISION, "Only if the key is at this revision; 0 for absent.")}
_PREFIX = {"prefix": Parameter(TEXT, "Only keys that begin with this.", "out")}
_UNMET = (RevisionMismatch, LeaseLost)
_KEY = "/v1/state/{space}/{key}"

AREA = Area(
    "state",
    "Shared keys, with revisions that count up in each space.",
    {"space": name("The space.", "plans"), "key": name("The key.", "outline")},
    [
        Operation(
            f"GET {_KEY}",
            "getKey",
            "Read a key",
            ok(_ITEM),
            query={
                "max_staleness": Parameter(DURATION, "How old a cached value may be; by default, the space's."),
                **_AT,
            },
            errors=[NotFound, HistoryGone],
        ),
        Operation(
            f"PUT {_KEY}",
            "putKey",
            "Write a key",
            _WRITTEN,
            query=_IF,
            body=Put,
            example={"value": {"sections": 3}, "if_revision": 1},
            errors=_UNMET,
        ),
        Operation(
            f"PATCH {_KEY}",
            "patchKey",
            "Change top-level fields, without conflicts",
            _WRITTEN,
            query=_IF,
            body=Patch,
            example={"incr": {"sections": 1}, "add": {"topics": ["moon"]}, "merge": {"title": "Tides"}},
            errors=[*_UNMET, PatchMismatch],
        ),
        Operation(
            f"DELETE {_KEY}",
            "deleteKey",
            "Delete a key",
            _WRITTEN,
            query=_IF,
            body=Conditions,
            example={},
            errors=_UNMET,
        ),
        Operation(
            f"GET {_KEY}/history",
            "getKeyHistory",
            "List a key's changes, newest first",
            ok(page("changes", _CHANGE)),
            query=PAGING,
        ),
        Operation(
            "GET /v1/state/{space}",
            "listKeys",
            "List a space, as of one revision",
            ok(record(page("items", _ITEM), revision=1)),
            query={**_PREFIX, **_AT, **PAGING},
            errors=[HistoryGone],
        ),
        Operation(
            "GET /v1/watch/{space}",
            "watch",
            "See every change, in order",
            {
                200: Reply(
                    "Oldest first.",
                    record(changes=[_CHANGE], revision=1, cursor="1-1798170000000001"),
                    {"snapshot": record(items=[_ITEM], revision=1), "change": _CHANGE},
                )
            },
            note="With `Accept: text/event-stream` it keeps sending, and begins with a snapshot unless it has `after`.",
            query={
                **_PREFIX,
                "after": Parameter(
                    matching("[0-9]{1,15}(?:-[0-9]{1,16})?"), "A revision or a `cursor`; by default, now.", "0"
                ),
                "values": Parameter(FLAG | {"default": True}, "False leaves out the value after a patch."),
                **LIMIT,
                **wait("there is a change"),
            },
            headers=RESUMING,
            errors=[HistoryGone],
        ),
        Operation(
            "GET /v1/spaces",
            "listSpaces",
            "List spaces",
            ok(page("spaces", _SPACE)),
            query={"all": Parameter(FLAG, "Also those without settings."), **PAGING},
        ),
        Operation(
            "PUT /v1/spaces/{space}",
            "putSpace",
            "Set how a space is cached, kept and announced",
            made(_SETTINGS),
            body=SpaceSettings,
            example={"mode": "push", "max_staleness": "15s"},
        ),
        Operation("GET /v1/spaces/{space}", "getSpace", "Show a space", ok(_SPACE)),
    ],
)
