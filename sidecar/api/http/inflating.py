"""Compressed bodies, inflated a bounded piece at a time."""

import zlib
from collections.abc import Iterator

from aiohttp import StreamReader, web

READABLE_CODINGS = frozenset({"", "identity", "gzip", "x-gzip", "deflate"})

_PIECE_BYTES = 64 * 1024
_GZIP_OR_ZLIB = 32 + zlib.MAX_WBITS


class Inflater:
    """For any Content-Encoding. One that is not readable fails as corrupt data does, with `zlib.error`."""

    def __init__(self, coding: str) -> None:
        self._coding = coding.strip().lower()
        self._is_plain = self._coding in ("", "identity")
        self._zlib: zlib._Decompress | None = None

    @property
    def is_midway(self) -> bool:
        return self._zlib is not None and not self._zlib.eof

    def pieces(self, data: bytes) -> Iterator[bytes]:
        if self._is_plain:
            yield data
            return
        if self._coding not in READABLE_CODINGS:
            raise zlib.error("unknown coding")
        while data:
            # A gzip body may have several members, and some servers send deflate without zlib's header.
            if self._zlib is None or self._zlib.eof:
                is_bare = self._coding == "deflate" and data[0] & 0x0F != zlib.DEFLATED
                self._zlib = zlib.decompressobj(-zlib.MAX_WBITS if is_bare else _GZIP_OR_ZLIB)
            while not self._zlib.eof and (piece := self._zlib.decompress(data, _PIECE_BYTES)):
                yield piece
                data = self._zlib.unconsumed_tail
            data = self._zlib.unused_data


def inflated_start(data: bytes, coding: str, limit: int) -> bytes:
    """As much as can be read, stopping once there are `limit` bytes."""
    pieces, size = [], 0
    try:
        for piece in Inflater(coding).pieces(data):
            pieces.append(piece)
            if (size := size + len(piece)) >= limit:
                break
    except zlib.error:
        pass
    return b"".join(pieces)


def inflate_body(request: web.Request) -> None:
    """Have `request.read` and `request.content.readany` give the body without its Content-Encoding."""
    # aiohttp has no public way to put a filter before a request's body.
    request._payload = _InflatedBody(request._payload, request.headers["Content-Encoding"])  # type: ignore[assignment]


class _InflatedBody:
    def __init__(self, source: StreamReader, coding: str) -> None:
        self._source = source
        self._inflater = Inflater(coding)
        self._pieces: Iterator[bytes] = iter(())

    def is_eof(self) -> bool:
        return self._source.is_eof()

    def set_read_chunk_size(self, size: int) -> None:
        """`request.read` offers to take larger pieces, which is declined."""

    async def readany(self) -> bytes:
        try:
            while not (piece := next(self._pieces, b"")):
                if not (data := await self._source.readany()):
                    if self._inflater.is_midway:
                        raise zlib.error("cut short")
                    break
                self._pieces = self._inflater.pieces(data)
        except zlib.error as error:
            raise web.RequestPayloadError(str(error)) from None
        return piece
