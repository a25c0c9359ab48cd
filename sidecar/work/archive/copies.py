"""A run's copy in the archive stream: a head with its record, after the chunks of any pages that are too large for it.

No message holds anything of another run, and all have one subject.
"""

import asyncio
import zlib
from typing import NamedTuple

import msgspec
from msgspec import Raw, Struct

from sidecar.core.errors import NotFound, StorageFull
from sidecar.core.formats.names import shown
from sidecar.core.kernel import Kernel
from sidecar.core.nats.sizes import CHUNKS_SHARE
from sidecar.core.nats.stream import OVERHEAD_BYTES, Message, StreamMissing
from sidecar.work.runs.archived import Stub

_HEADER = "Sidecar-Run"
_CHUNK_BYTES = 512 * 1024
_HEADER_BYTES = 512
_THREAD_BYTES = 64 * 1024
# A list of runs fetches their heads.
INLINE_BYTES = 4096


class ArchiveLost(NotFound):
    """To whoever waits for the run or builds on it, it is gone."""


class Head(Struct, array_like=True):
    record: Raw
    pages: list[bytes | list[int]]  # each compressed, or the sequences of its chunks


class Owner(NamedTuple):
    created: int
    token: int


_decode_head = msgspec.msgpack.Decoder(Head).decode


def owner_of(message: Message) -> Owner:
    return Owner(*map(int, message.headers.get(_HEADER, "0 0").split()))


def lost(stub: Stub) -> ArchiveLost:
    return ArchiveLost(f"The run {shown(stub.id)} ended as {stub.state}, and NATS has lost its copy in the archive.")


async def compress(page: Raw) -> bytes:
    return await asyncio.to_thread(zlib.compress, page, 1) if len(page) > _THREAD_BYTES else zlib.compress(page, 1)


class RunCopies:
    def __init__(self, kernel: Kernel) -> None:
        self.stream = kernel.streams.archive
        self._streams = kernel.streams
        self._link = kernel.nats
        self._subject = kernel.namespace.subject("archive")

    async def append(self, bodies: list[tuple[Owner, bytes]]) -> list[int]:
        room = (await self._streams.open_archive()).room(CHUNKS_SHARE)
        if room < sum(len(body) + OVERHEAD_BYTES for _, body in bodies):
            raise StorageFull("The archive is full. Raise SIDECAR_ARCHIVE_MAX_BYTES, or shorten SIDECAR_RUN_RETENTION.")
        receipts = await self.stream.append_all(
            [(self._subject, body, {_HEADER: f"{owner.created} {owner.token}"}) for owner, body in bodies]
        )
        return [receipt.seq for receipt in receipts]

    async def append_page(self, owner: Owner, page: bytes) -> list[int]:
        size = min(_CHUNK_BYTES, self._link.max_payload - _HEADER_BYTES)
        return await self.append([(owner, page[start : start + size]) for start in range(0, len(page), size)])

    async def heads(self, stubs: list[Stub]) -> list[Head | None]:
        # NATS meets a direct get for a stream that it has lost with silence.
        if await self.stream.info() is None:
            return [None] * len(stubs)
        found = zip(stubs, await self.stream.get_all(stub.last for stub in stubs), strict=True)
        return [_decode_head(it.body) if it and _is_of(it, stub) else None for stub, it in found]

    async def head(self, stub: Stub) -> Head:
        return _decode_head(await self._body(stub, stub.last))

    async def page(self, stub: Stub, page: bytes | list[int]) -> Raw:
        if isinstance(page, list):
            page = b"".join([await self._body(stub, sequence) for sequence in page])
        return Raw(zlib.decompress(page))

    async def _body(self, stub: Stub, sequence: int) -> bytes:
        try:
            message = await self.stream.ask_leader(seq=sequence)
        except StreamMissing:
            raise lost(stub) from None
        if message is None or not _is_of(message, stub):
            raise lost(stub)
        return message.body


def _is_of(message: Message, stub: Stub) -> bool:
    """A stream that has lost messages gives their sequences to others."""
    return owner_of(message) == (stub.created, stub.token)
