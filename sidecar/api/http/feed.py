"""One cursor feed, served as a page, a long poll or a stream."""

import asyncio
import time
from collections.abc import Callable
from typing import Protocol, TypeVar

import orjson
from aiohttp import web

from sidecar.api.http.replies import json_reply
from sidecar.api.http.requests import checked
from sidecar.api.http.sse import OUTAGE_PAUSE_SECONDS, EventStream
from sidecar.core.errors import BackendUnavailable
from sidecar.core.formats.limits import WAIT_SECONDS

T = TypeVar("T")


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


async def serve_feed(request: web.Request, feed: Feed, plural: str, limit: int, wait: float) -> web.StreamResponse:
    if wants_stream(request):
        return await _follow(request, feed, limit)
    deadline = time.monotonic() + wait
    while not (items := await feed.read(limit)) and not feed.ended and (left := deadline - time.monotonic()) > 0:
        await feed.wait(left)
    return json_reply({plural: [orjson.Fragment(document) for _, document in items], "cursor": feed.cursor})


def wants_stream(request: web.Request) -> bool:
    return "text/event-stream" in request.headers.get("Accept", "").lower()


def resumed_at(request: web.Request, parse: Callable[[str], T]) -> T | None:
    """Where a stream that reconnects has got to. This wins over the query, which is still the first one."""
    last = request.headers.get("Last-Event-ID") if wants_stream(request) else None
    return checked("The Last-Event-ID header", parse, last) if last else None


async def _follow(request: web.Request, feed: Feed, limit: int) -> web.StreamResponse:
    stream = EventStream(request)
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
    return stream.response
