"""The journal's stream, and what its messages say of themselves. Only Lua reads the records in them."""

import zlib
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from sidecar.core.errors import BackendUnavailable
from sidecar.core.formats.documents import MALFORMED
from sidecar.core.namespace import Namespace
from sidecar.core.nats.stream import Message, Stream, StreamInfo

_NO_LIMIT = 2**52
_CHECKSUM_BYTES = 4


class Base(Struct):
    """A finished snapshot. A rebuild replays the stream from `position` on."""

    position: int
    total: int
    size: int


class Head(Struct, omit_defaults=True):
    """A message without its records. One that has no `last` is a marker, by which a Redis shuts out all others."""

    epoch: str
    generation: int
    term: str
    id: str
    previous: str | None = None  # the id of the message before it
    first: int | None = None
    last: int | None = None
    bytes: int | None = None
    total: int | None = None
    base: Base | None = None
    is_restored: bool = False  # the stream is from a backup, so later writes are lost


class End(NamedTuple):
    position: int
    head: Head


_decode_head = msgspec.msgpack.Decoder(Head).decode


def limit_of(info: StreamInfo) -> int:
    return int(info.config["max_bytes"]) if info.config["max_bytes"] > 0 else _NO_LIMIT


def has_gaps(info: StreamInfo) -> bool:
    return 0 < info.state.messages <= info.state.last_seq - info.state.first_seq


def is_kept(base: Base, info: StreamInfo) -> bool:
    """Whether the stream has every message from the snapshot's start on."""
    return info.state.first_seq <= base.position and not has_gaps(info)


def head_of(body: bytes | Raw) -> Head:
    try:
        return _decode_head(body)
    except MALFORMED:
        raise damaged("it has a message that no sidecar wrote") from None


def with_checksum(body: bytes) -> bytes:
    """As it is stored. Without this, a changed bit in a value would be replayed as if it had been written."""
    return body + zlib.crc32(body).to_bytes(_CHECKSUM_BYTES)


def verified(stored: bytes) -> Raw:
    body = memoryview(stored)[:-_CHECKSUM_BYTES]
    if zlib.crc32(body).to_bytes(_CHECKSUM_BYTES) != stored[-_CHECKSUM_BYTES:]:
        raise damaged("one of its messages does not match its checksum")
    return Raw(body)


def damaged(how: str) -> BackendUnavailable:
    return BackendUnavailable(
        f"The journal cannot be used: {how}. Restore a backup, or delete its stream to go on with what Redis has."
    )


class JournalStream:
    def __init__(self, namespace: Namespace, stream: Stream) -> None:
        self.stream = stream
        self._subjects = namespace.subject("journal.*")
        self._records = namespace.subject("journal.records")
        self._markers = namespace.subject("journal.markers")

    async def create(self, max_bytes: int, replicas: int) -> StreamInfo:
        config: dict[str, Any] = {"storage": "file", "retention": "limits", "discard": "new", "allow_direct": True}
        await self.stream.create(
            config | {"subjects": [self._subjects], "max_bytes": max_bytes, "num_replicas": replicas}
        )
        return await self.stream.require_info()

    async def append(self, body: bytes, after: int) -> None:
        """Raises `Overtaken` unless the stream ends at `after`. So a Redis that is behind can add nothing."""
        condition = {"Nats-Expected-Last-Sequence": str(after)}
        await self.stream.append_all([(self._records, with_checksum(body), condition)])

    async def mark(self, epoch: str, generation: int, term: str, is_restored: bool = False) -> int:
        """A marker holds no writes, so it needs no condition, and a busy old primary cannot keep it out."""
        marker = msgspec.msgpack.encode(Head(epoch, generation, term, term, is_restored=is_restored))
        return (await self.stream.append_all([(self._markers, with_checksum(marker), None)]))[0].seq

    async def head_at(self, position: int) -> Head | None:
        return _head(await self.stream.ask_leader(seq=position)) if position > 0 else None

    async def end(self, info: StreamInfo | None) -> End | None:
        if info is None or not info.state.messages:
            return None
        head = await self.head_at(info.state.last_seq)
        if head is None:
            raise BackendUnavailable("The journal has changed while it was checked.")
        return End(info.state.last_seq, head)

    async def base(self, generation: int) -> Base | None:
        head = _head(await self.stream.ask_leader(last_by_subj=self._records))
        return head.base if head and head.generation == generation else None


def _head(message: Message | None) -> Head | None:
    return head_of(verified(message.body)) if message else None
