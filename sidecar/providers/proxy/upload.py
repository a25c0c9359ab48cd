"""A caller's body on its way to the provider. Only its start is ever held."""

import asyncio
from collections.abc import AsyncIterator, Callable

from aiohttp import web
from aiohttp.http import HttpProcessingError

from sidecar.api.http.inflating import inflated_start
from sidecar.core.errors import InvalidRequest
from sidecar.providers.proxy.picking import Scalar
from sidecar.providers.proxy.reading import BodyReader

_START_BYTES = 1024 * 1024
_START_SECONDS = 60


class Upload:
    def __init__(self, request: web.Request, paths: tuple[str, ...]) -> None:
        self.is_read = not request.body_exists
        self._request = request
        self._start = b""
        self._reader = BodyReader(paths, request.headers)
        self._fields: dict[str, Scalar] | None = None

    @property
    def fields(self) -> dict[str, Scalar]:
        """In as much as has been read."""
        if self._fields is None:
            self._fields = self._reader.found()
        return self._fields

    @property
    def is_readable(self) -> bool:
        return self._reader.is_readable

    async def read_start(self) -> None:
        pieces, size = [], 0
        try:
            async with asyncio.timeout(_START_SECONDS):
                while not self.is_read and size < _START_BYTES:
                    pieces.append(await self._read())
                    size += len(pieces[-1])
        except TimeoutError:
            raise InvalidRequest(f"The start of the body did not arrive within {_START_SECONDS} s.") from None
        except (web.RequestPayloadError, HttpProcessingError):
            raise InvalidRequest("The body cannot be read as its Transfer-Encoding says.") from None
        self._start = b"".join(pieces)

    def sample(self) -> tuple[bytes, int]:
        """The start, inflated, and how many more bytes there are at least."""
        start = inflated_start(self._start, self._request.headers.get("Content-Encoding", ""), _START_BYTES)
        size = self._request.content_length or len(self._start)
        return start, max(0, size - (len(self._start) if start else 0))

    def body(self, on_progress: Callable[[], None]) -> bytes | AsyncIterator[bytes] | None:
        return (self._start or None) if self.is_read else self._pieces(on_progress)

    async def _pieces(self, on_progress: Callable[[], None]) -> AsyncIterator[bytes]:
        if self._start:
            yield self._start
        while not self.is_read:
            on_progress()
            if piece := await self._read():
                yield piece

    async def _read(self) -> bytes:
        piece = await self._request.content.readany()
        self.is_read = self._request.content.at_eof()
        self._reader.feed(piece)
        self._fields = None
        return piece
