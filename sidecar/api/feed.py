"""One cursor feed, served as a page, a long poll or a stream."""

import asyncio
import time
from functools import partial
from typing import Protocol

import orjson

from sidecar.api.call import Call, Streamed
from sidecar.api.http.sse import OUTAGE_PAUSE_SECONDS, EventStream
from sidecar.core.errors import BackendUnavailable
from sidecar.core.formats.limits import WAIT_SECONDS


class Feed(Protocol):
    """A position in something that grows."""

    @property
    def cursor(self) -> str: ...

    @property
    def ended(self) -> bool:
        """True once the sidecar is shutting down."""

    async def read(self, limit: int) -> list[tuple[str, bytes]]:
        """The next items as (cursor, JSON), and move past them. Empty only at the end."""

    async def wait(self, timeout: float) -> None:
        """Return when there may be more."""


async def serve_feed(call: Call, feed: Feed, plural: str, limit: int, wait: float) -> object:
    if call.wants_stream:
        return Streamed(partial(_follow, feed, limit))
    deadline = time.monotonic() + wait
    while not (items := await feed.read(limit)) and not feed.ended and (left := deadline - time.monotonic()) > 0:
        await feed.wait(left)
    return {plural: [orjson.Fragment(document) for _, document in items], "cursor": feed.cursor}


async def _follow(feed: Feed, limit: int, stream: EventStream) -> None:
    async with stream:
        while not feed.ended:
            try:
                items = await feed.read(limit)
                for cursor, document in items:
                    await stream.send(document, cursor=cursor)
                if not items:
                    await feed.wait(WAIT_SECONDS)
            except BackendUnavailable:
                await asyncio.sleep(OUTAGE_PAUSE_SECONDS)
