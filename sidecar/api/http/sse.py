"""Server-sent events."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import suppress
from types import TracebackType
from typing import Self

import orjson
from aiohttp import web

from sidecar.core.errors import BackendUnavailable, SidecarError

# How long a stream waits before it tries a backend again.
OUTAGE_PAUSE_SECONDS = 0.5

_KEEP_ALIVE_SECONDS = 10.0
_HEADERS = {"Content-Type": "text/event-stream", "Cache-Control": "no-store", "X-Accel-Buffering": "no"}
# In JSON a line break is only ever white space, and here it would end the field.
_ON_ONE_LINE = bytes.maketrans(b"\r\n", b"  ")


class EventStream:
    """Sends its headers on entry, and comments while it is open. An error that ends it goes out as an `error` event."""

    def __init__(self, request: web.Request, keep_alive: float = _KEEP_ALIVE_SECONDS) -> None:
        self.response = web.StreamResponse(headers=_HEADERS)
        self._request = request
        self._keep_alive_seconds = keep_alive
        self._is_mid_event = False
        self._cursor: str | None = None
        # For clients that know no `error` event: what they get in its place.
        self.encode_error: Callable[[SidecarError], bytes] | None = None
        # For strangers: what they read in place of an outage's own detail, which names the backends.
        self.outage_detail: str | None = None

    async def __aenter__(self) -> Self:
        await self.response.prepare(self._request)
        self._keeping_alive = asyncio.create_task(self._keep_alive())
        return self

    async def __aexit__(self, _: object, error: BaseException | None, __: TracebackType | None) -> bool:
        self._keeping_alive.cancel()
        del self._keeping_alive  # a cancelled task keeps its frame, which would be a cycle around the request
        if isinstance(error, SidecarError):
            await self.send_error(error)
        return isinstance(error, SidecarError | ConnectionError)

    async def send_error(self, error: SidecarError) -> None:
        if self.outage_detail and isinstance(error, BackendUnavailable):
            error = BackendUnavailable(self.outage_detail)
        with suppress(ConnectionError):
            if self.encode_error:
                await self.send(self.encode_error(error))
            else:
                await self.send(orjson.dumps(error.problem()), event="error")

    async def send(self, document: bytes, event: str | None = None, cursor: str | None = None) -> None:
        self._cursor = cursor or self._cursor
        await self.response.write(b"%b%b\n\n" % (_opening(event, cursor), document.translate(_ON_ONE_LINE)))

    async def send_cursor(self, cursor: str) -> None:
        """Say where a reconnect resumes, unless the last event has. Without `data`, a client takes it for no event."""
        if cursor != self._cursor:
            self._cursor = cursor
            await self.response.write(f"id: {cursor}\n\n".encode())

    async def send_in_parts(self, parts: AsyncIterator[bytes], event: str, cursor: str) -> None:
        """For an event that is too large to hold. If `parts` fails, the connection is broken off."""
        self._is_mid_event, self._cursor = True, cursor
        await self.response.write(_opening(event, cursor))
        try:
            async for part in parts:
                await self.response.write(part.translate(_ON_ONE_LINE))
        except SidecarError as error:
            # Half an event cannot be taken back, and a clean end would let it pass for a whole reply.
            if transport := self._request.transport:
                transport.abort()
            raise ConnectionResetError from error
        await self.response.write(b"\n\n")
        self._is_mid_event = False

    async def _keep_alive(self) -> None:
        with suppress(ConnectionError):
            while True:
                if not self._is_mid_event:
                    await self.response.write(b": keep-alive\n\n")
                await asyncio.sleep(self._keep_alive_seconds)


def _opening(event: str | None, cursor: str | None) -> bytes:
    return ((f"event: {event}\n" if event else "") + (f"id: {cursor}\n" if cursor else "") + "data: ").encode()
