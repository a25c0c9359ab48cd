"""A caller's body on its way to the provider. Only its start is ever held in memory."""

import asyncio
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress
from typing import IO

from aiohttp import web
from aiohttp.http import HttpProcessingError

from sidecar.api.http.inflating import inflated_start
from sidecar.core.errors import InvalidRequest, StorageFull, TooLarge, drop_frames
from sidecar.providers.proxy import usage_chunk
from sidecar.providers.proxy.picking import Scalar
from sidecar.providers.proxy.reading import BodyReader

_START_BYTES = 1024 * 1024
_START_SECONDS = 60
_SPOOLED_BYTES = 1024**3
_PIECE_BYTES = 256 * 1024


@asynccontextmanager
async def _arriving(part: str) -> AsyncIterator[None]:
    try:
        async with asyncio.timeout(_START_SECONDS):
            yield
    except TimeoutError:
        raise InvalidRequest(f"The {part} of the body did not arrive within {_START_SECONDS} s.") from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise InvalidRequest("The body cannot be read as its Transfer-Encoding says.") from None


class Upload:
    def __init__(self, request: web.Request, paths: tuple[str, ...]) -> None:
        self.is_read = not request.body_exists
        self._request = request
        self._start = b""
        self._reader = BodyReader(paths, request.headers)
        self._spool: IO[bytes] | None = None
        self._spooled = 0  # bytes that are still to be read from there
        self._ending = b""  # follows those

    @property
    def fields(self) -> dict[str, Scalar]:
        """In as much as has been read."""
        return self._reader.found()

    @property
    def is_readable(self) -> bool:
        return self._reader.is_readable

    async def read_start(self) -> None:
        pieces, size = [self._start], len(self._start)
        async with _arriving("start"):
            while not self.is_read and size < _START_BYTES:
                pieces.append(await self._read())
                size += len(pieces[-1])
        self._start = b"".join(pieces)

    async def spool(self, see: Callable[[bytes], object] = len) -> None:
        """Read the whole body, and show it to `see`, before any is sent. All but its start waits in a file."""
        if self._spool:
            return
        await self.read_start()
        see(self._start)
        if self.is_read:
            return
        content = self._request.content
        try:
            self._spool = spool = tempfile.TemporaryFile()  # noqa: SIM115
            while not content.at_eof():
                async with _arriving("next part"):
                    piece = await content.readany()
                self._spooled += len(piece)
                if max(len(self._start) + self._spooled, self._request.content_length or 0) > _SPOOLED_BYTES:
                    raise TooLarge(
                        "A body may be 1 GiB if its call is recorded, charged to someone or asked for usage."
                    )
                see(piece)
                self._reader.feed(piece)
                await asyncio.to_thread(spool.write, piece)
            spool.seek(0)
        except ConnectionError:
            raise
        except OSError as error:
            raise StorageFull(
                f"This call's body is over 1 MiB, and needs room in the sidecar's TMPDIR: {error.strerror}."
            ) from None

    def ask_for_usage(self) -> int | None:
        """After `spool`. The body's new size, unless it is left as it is."""
        if self._request.headers.get("Content-Encoding", "").strip().lower() not in ("", "identity"):
            return None
        if not self._spool:
            body = usage_chunk.with_usage_asked(self._start)
            self._start = body or self._start
            return len(body) if body else None
        self._spool.seek(max(0, self._spooled - _PIECE_BYTES))
        tail = self._spool.read()
        self._spool.seek(0)
        if not tail.rstrip().endswith(b"}"):
            return None
        self._spooled -= len(tail) - len(tail.rstrip()) + 1
        self._ending = usage_chunk.LAST_MEMBER
        return len(self._start) + self._spooled + len(self._ending)

    def close(self) -> None:
        drop_frames(self._request.content.exception())
        if self._spool:
            with suppress(OSError):  # it flushes first, which fails again on a full disk
                self._spool.close()

    def sample(self) -> tuple[bytes, int]:
        """The start, inflated, and how many more bytes there are at least."""
        start = inflated_start(self._start, self._request.headers.get("Content-Encoding", ""), _START_BYTES)
        size = self._request.content_length or len(self._start) + self._spooled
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
        if self._spool:
            piece = await asyncio.to_thread(self._spool.read, min(_PIECE_BYTES, self._spooled))
            self._spooled -= len(piece)
            self.is_read = not self._spooled
            return piece + self._ending if self.is_read else piece
        piece = await self._request.content.readany()
        self.is_read = self._request.content.at_eof()
        self._reader.feed(piece)
        return piece
