"""The recorded calls of a piece of work: their scripts, and how they are listed. The proxy makes and replays them."""

from msgspec import Struct

from sidecar.api.openapi.shapes import about, maybe, named, record, unset, word
from sidecar.api.openapi.values import TEXT, TIME
from sidecar.core.formats.times import format_time
from sidecar.core.log.blobs import Owner
from sidecar.core.redis.script_protocol import Page, Script
from sidecar.core.redis.scripts import Scripts
from sidecar.work.steps.reading import HistoryView, View

REASONS = ("too_large", "too_many", "storage_full", "backend_unavailable", "delivery_lost", "unreadable")


class About(Struct, kw_only=True, omit_defaults=True):
    """What is shown of a request. Its query, headers and body are not, since they may hold a key."""

    provider: str
    path: str
    step: str | None = None
    model: str | None = None


class Entry(About, kw_only=True):
    """A call that got a whole 2xx reply."""

    call: str  # the id of the call that made it, or that it was last replayed to
    first_call: str | None = None  # once it has been replayed, the one that made it
    digest: str
    state: str  # recorded, forgotten or not_recorded
    reason: str | None = None
    status: int
    size: int  # of the body
    blobs: list[str] | None = None  # together: the headers as a line of JSON, and then the body
    cost: int | None = None  # in nano-dollars, which each replay saves
    started_at: int
    ended_at: int = 0
    attempt: int = 0
    replays: int = 0
    replayed_at: int | None = None


class Begun(Struct):
    left_ms: int  # of the claim
    ttl_ms: int  # for which it was last granted
    owner: Owner
    traceparent: str | None = None  # of the work's event
    entry: Entry | None = None


class _Miss(About, kw_only=True):
    attempt: int
    at: int
    replayed: int


class _CallPage(Page[Entry], kw_only=True):
    misses: list[_Miss] | None = None


# None of them `grows`: a reply that is paid for is worth its few bytes of Redis.
BEGIN = Script("begin_call", Begun)
RECORD = Script("record_call", bool)
RETURN = Script("return_call", bool)
_READ = Script("read_calls", _CallPage)

_ABOUT = record(provider="openai", path="/v1/responses", step=unset(TEXT), model=maybe("gpt-5"))
_CALL = record(
    _ABOUT,
    state=word("recorded", "forgotten", "not_recorded"),
    reason=about(unset(word(*REASONS)), "Why it was not recorded."),
    status=200,
    size=about(1834, "Of the reply's body, in bytes."),
    attempt=about(1, "The one that sent it."),
    started_at=TIME,
    ended_at=TIME,
    replays=about(0, "Later calls that were answered from its recording."),
    replayed_at=about(unset(TIME), "The latest of those."),
)
_MISS = record(_ABOUT, attempt=1, at=TIME, replayed=about(0, "How many calls its dispatch had replayed before it."))
_ADDS = {
    "calls": about([named("TaskCall", _CALL)], "All its proxied POSTs that got a whole 2xx reply, as they ended."),
    "misses": about([named("CallMiss", _MISS)], "The first call of each attempt that found no recording."),
}


def history_view(scripts: Scripts) -> HistoryView:
    async def fields_for(work: str | None) -> View:
        pages = await scripts.pages(_READ, {"work": work}) if work else []
        return {
            "calls": [_call(entry) for page in pages for entry in page.items],
            "misses": [_miss(miss) for page in pages for miss in page.misses or ()],
        }

    return HistoryView(fields_for, _ADDS)


def _about(it: About) -> View:
    return {"provider": it.provider, "path": it.path, "step": it.step, "model": it.model}


def _call(it: Entry) -> View:
    return _about(it) | {
        "state": it.state,
        "reason": it.reason,
        "status": it.status,
        "size": it.size,
        "attempt": it.attempt,
        "started_at": format_time(it.started_at),
        "ended_at": format_time(it.ended_at),
        "replays": it.replays,
        "replayed_at": it.replayed_at and format_time(it.replayed_at),
    }


def _miss(it: _Miss) -> View:
    return _about(it) | {"attempt": it.attempt, "at": format_time(it.at), "replayed": it.replayed}
