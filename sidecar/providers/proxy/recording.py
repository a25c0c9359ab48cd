"""A reply on its way into blobs, and back out. It is stored inflated, so that any later caller can read it."""

import asyncio
import logging
import re
import zlib
from collections.abc import AsyncIterator, Awaitable, Callable
from functools import partial

import orjson
from multidict import CIMultiDict

from sidecar.api.http.inflating import READABLE_CODINGS, Inflater
from sidecar.core.errors import OUTAGES, BackendUnavailable, StorageFull
from sidecar.core.log.blobs import Blobs
from sidecar.core.nats.link import NotPermitted
from sidecar.core.tasks.background import pauses
from sidecar.providers.proxy.endings import Ending

log = logging.getLogger(__name__)

REPLY_BYTES = 32 * 1024 * 1024
# How long a caller is kept waiting for a backend that is away.
PATIENCE_SECONDS = 10.0

_PART_BYTES = 384 * 1024
# Kept back from each part, so that a key which spans two is still found.
_OVERLAP_BYTES = 16 * 1024
# These tell of the moment or the connection, and would be wrong later.
_NOT_RECORDED = re.compile(r"set-cookie|date|content-length|alt-svc|server|cf-.*|.*rate-?limit.*", re.IGNORECASE)


class Recording:
    def __init__(
        self,
        put: Callable[[bytes], Awaitable[str]],
        headers: CIMultiDict[str],
        ending: Ending | None,
        redact: Callable[[bytes], bytes],
    ) -> None:
        self.ending = ending
        self.size = 0
        self.fault: str | None = None  # why it cannot be kept
        self._put = put
        self._redact = redact
        self._headers = headers  # read when the first part is stored, by which time they name any job
        coding = headers.get("Content-Encoding", "").strip().lower()
        self._is_inflated = coding in READABLE_CODINGS
        self._inflater = Inflater(coding if self._is_inflated else "")
        self._buffer = bytearray()
        self._refs: list[str] = []

    @property
    def has_last_event(self) -> bool:
        return self.ending is not None and self.ending.has_come

    @property
    def is_cut_short(self) -> bool:
        """Although HTTP says that the body is whole."""
        if self.fault:  # it was not read to its end
            return False
        return bool(self.ending and self.ending.is_short) or (self._inflater.is_midway and not self.has_last_event)

    async def feed(self, data: bytes) -> None:
        if self.fault:
            return
        try:
            for piece in self._inflater.pieces(data):
                if self.size + len(self._buffer) + len(piece) > REPLY_BYTES:
                    self._give_up("too_large")
                    return
                self._buffer += piece
                if self.ending:
                    self.ending.feed(piece)
                if len(self._buffer) >= _PART_BYTES:
                    await self._store(_OVERLAP_BYTES, PATIENCE_SECONDS)
                    if self.fault:
                        return
        except zlib.error:
            self._give_up("unreadable")

    async def close(self, patience: float) -> list[str] | None:
        if not self.fault:
            await self._store(0, patience)
        return None if self.fault else self._refs

    async def _store(self, kept_back: int, patience: float) -> None:
        data = self._redact(bytes(self._buffer))
        end = max(0, len(data) - kept_back)
        put = partial(self._put, data[:end] if self._refs else self._header_line() + data[:end])
        try:
            async with asyncio.timeout(patience):
                for pause in pauses():
                    try:
                        self._refs.append(await put())
                        break
                    except NotPermitted as refusal:
                        log.warning("a call was not recorded", extra={"reason": refusal.detail})
                        raise
                    except BackendUnavailable:
                        await asyncio.sleep(pause)
        except (TimeoutError, *OUTAGES) as error:
            self._give_up("storage_full" if isinstance(error, StorageFull) else "backend_unavailable")
        else:
            self.size += end
            self._buffer = bytearray(data[end:])

    def _header_line(self) -> bytes:
        kept = [
            (name, self._redact(value.encode(errors="replace")).decode())
            for name, value in self._headers.items()
            if not (_NOT_RECORDED.fullmatch(name) or (self._is_inflated and name.lower() == "content-encoding"))
        ]
        return orjson.dumps(kept, option=orjson.OPT_APPEND_NEWLINE)

    def _give_up(self, fault: str) -> None:
        """The parts that are stored already were never kept, and so are swept."""
        self.fault, self.size, self._buffer = fault, self.size + len(self._buffer), bytearray()


async def read_recording(blobs: Blobs, refs: list[str]) -> tuple[CIMultiDict[str], bytes, AsyncIterator[bytes]]:
    """Its headers, the start of its body, and the rest."""

    async def rest() -> AsyncIterator[bytes]:
        for ref in refs[1:]:
            yield await blobs.get(ref)

    line, _, start = (await blobs.get(refs[0])).partition(b"\n")
    return CIMultiDict(map(tuple, orjson.loads(line))), start, rest()
