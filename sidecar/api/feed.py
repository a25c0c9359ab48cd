"""One cursor feed, served as a page, a long poll or a stream."""

import asyncio
import time
from functools import partial
from typing import NamedTuple, Protocol

import orjson

from sidecar.api.call import Call, Streamed
from sidecar.api.http.sse import OUTAGE_PAUSE_SECONDS, EventStream
from sidecar.api.openapi.shapes import Schema, Sometimes, about, named, record
from sidecar.api.operation import Reply
from sidecar.core.errors import BackendUnavailable
from sidecar.core.formats.limits import WAIT_SECONDS

GAP = named(
    "Gap",
    about(
        record(after="17", through="41"),
        "What lay between these two cursors was removed before it was read. Some of it may have matched.",
    ),
)


class Page(NamedTuple):
    items: list[tuple[str, bytes]]  # (cursor, JSON)
    gap: tuple[str, str] | None = None  # the cursors between which all is gone


def replies(plural: str, item: Schema) -> dict[int | str, Reply]:
    page = record(**{plural: [item]}, cursor=about("42", "Never null."), gap=Sometimes(GAP))
    return {200: Reply("Oldest first.", page, {"message": item, "gap": GAP})}


class Feed(Protocol):
    """A position in something that grows."""

    @property
    def cursor(self) -> str: ...

    @property
    def ended(self) -> bool:
        """True once the sidecar is shutting down, or nothing more can come."""

    async def read(self, limit: int) -> Page:
        """The next items, and move past them. There are none only at the end."""

    async def wait(self, timeout: float) -> None:
        """Return when there may be more."""


async def serve_feed(call: Call, feed: Feed, plural: str, limit: int, wait: float) -> object:
    if call.wants_stream:
        return Streamed(partial(follow, feed, limit))
    deadline = time.monotonic() + wait
    while not any(page := await feed.read(limit)) and not feed.ended and (left := deadline - time.monotonic()) > 0:
        await feed.wait(left)
    reply = {plural: [orjson.Fragment(document) for _, document in page.items], "cursor": feed.cursor}
    return reply | {"gap": _gap(*page.gap)} if page.gap else reply


def _gap(after: str, through: str) -> dict[str, str]:
    return {"after": after, "through": through}


async def follow(feed: Feed, limit: int, stream: EventStream) -> None:
    was_idle = True
    async with stream:
        while not feed.ended:
            try:
                items, gap = await feed.read(limit)
                if gap:
                    await stream.send(orjson.dumps(_gap(*gap)), "gap", gap[1])
                for cursor, document in items:
                    await stream.send(document, cursor=cursor)
                if not items and not feed.ended:
                    # At the start, and past what a filter has skipped for a whole wait, which may be trimmed next.
                    if was_idle:
                        await stream.send_cursor(feed.cursor)
                    await feed.wait(WAIT_SECONDS)
                was_idle = not items
            except BackendUnavailable:
                await stream.send_cursor(feed.cursor)
                await asyncio.sleep(OUTAGE_PAUSE_SECONDS)
