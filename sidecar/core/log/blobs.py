"""Bodies that are too large, or kept too long, for Redis. Redis holds a reference to each; see `blobs.lua`."""

import asyncio
import time
from collections.abc import AsyncIterator
from urllib.parse import quote, unquote

import msgspec
from msgspec import Struct

from sidecar.core.errors import BackendUnavailable, SidecarError, StorageFull
from sidecar.core.log.entries import Entry
from sidecar.core.namespace import Namespace, random_id
from sidecar.core.nats.link import NatsLink
from sidecar.core.nats.sizes import CHUNKS_SHARE, MIB
from sidecar.core.nats.stream import OVERHEAD_BYTES, Message
from sidecar.core.nats.streams import Streams
from sidecar.core.redis.script_protocol import Page, Script
from sidecar.core.redis.scripts import Scripts

ID_HEADER = "Sidecar-Blob"
_OWNER_HEADER = "Sidecar-Owner"

_CHUNK_BYTES = 512 * 1024
_HEADER_BYTES = 4096
# With this much room to spare, the stream's figures serve for a second.
_ROOMY_BYTES = 256 * MIB
_DELETES_AT_ONCE = 64
_CHECKS_AT_ONCE = 16
_FULL = (
    "JetStream has no room for more step results, recorded calls or waiting events. "
    "Finish or cancel work that has them, drop its dead letters, or raise SIDECAR_BLOB_MAX_BYTES."
)


class BlobMissing(SidecarError):
    detail = "NATS has lost a stored body that this call needs."


class Owner(Struct, frozen=True, omit_defaults=True):
    """Whose data a blob is, so that an erasure knows it also where Redis has no reference."""

    run: str | None = None
    tenant: str | None = None
    sequence: int | None = None  # where the event that it is for was first logged
    region: str | None = None  # that the event came from

    @classmethod
    def of(cls, entry: Entry) -> "Owner":
        head, origin = entry.head, entry.to.origin if entry.to else None
        return cls(head.run, head.tenant, origin or entry.sequence, head.region) if head else cls()

    def headers(self) -> dict[str, str]:
        return {_OWNER_HEADER: quote(msgspec.json.encode(self))} if self.run or self.tenant else {}


NOBODY = Owner()


class _Doomed(Struct):
    sequences: list[int]
    doubtful: list[tuple[int, str]] = []  # sequences to delete only if the message is still of this blob
    done: list[str] | int | None = None  # for the next call, once those are deleted


_DROPPED = Script[_Doomed | None]("dropped_blobs", _Doomed | None)
_UNNEEDED = Script("unneeded_blobs", Page[int])
_UNKEPT = Script[_Doomed | None]("unkept_blobs", _Doomed | None)


def reference(blob: str, size: int, sequences: list[int]) -> str:
    return f"{blob}:{size}:{','.join(map(str, sequences))}"


def size_of(ref: str) -> int:
    return int(ref.split(":")[1])


def new_id() -> str:
    return random_id()[:16]


class Blobs:
    def __init__(self, link: NatsLink, namespace: Namespace, streams: Streams, scripts: Scripts) -> None:
        self.stream = streams.blobs
        self._link = link
        self._namespace = namespace
        self._streams = streams
        self._scripts = scripts
        self._room, self._room_until = 0.0, 0.0
        self._has_answered = False

    def writer(self, owner: Owner = NOBODY) -> "BlobWriter":
        return BlobWriter(self, owner, min(_CHUNK_BYTES, self._link.max_payload - _HEADER_BYTES))

    async def put(self, data: bytes, owner: Owner = NOBODY) -> str:
        writer = self.writer(owner)
        await writer.write(data)
        return await writer.close()

    async def read(self, ref: str) -> AsyncIterator[bytes]:
        blob, _, sequences = ref.split(":")
        for sequence in map(int, filter(None, sequences.split(","))):
            message = await self._get(sequence)
            # A stream that has lost messages gives their sequences to others.
            if message is None or message.headers.get(ID_HEADER) != blob:
                raise BlobMissing
            yield message.body

    async def _get(self, sequence: int) -> Message | None:
        # NATS meets a direct get for a stream that it has lost with silence.
        if not self._has_answered and await self.stream.info() is None:
            return None
        try:
            (message,) = await self.stream.get_all([sequence])
        except BackendUnavailable:
            self._has_answered = False
            raise
        self._has_answered = True
        return message

    async def get(self, ref: str) -> bytes:
        return b"".join([chunk async for chunk in self.read(ref)])

    async def append(self, messages: list[tuple[str, bytes, dict[str, str]]]) -> list[int]:
        """Store (the end of a subject, body, headers), and return the sequences."""
        size = sum(len(body) + OVERHEAD_BYTES for _, body, _ in messages)
        if self._room - size < _ROOMY_BYTES or time.monotonic() > self._room_until:
            self._room = (await self._streams.open_blobs()).room(CHUNKS_SHARE)
            self._room_until = time.monotonic() + 1
        if self._room < size:
            raise StorageFull(_FULL)
        self._room -= size
        receipts = await self.stream.append_all([(self.subject(end), body, headers) for end, body, headers in messages])
        return [receipt.seq for receipt in receipts]

    def subject(self, end: str) -> str:
        return self._namespace.subject(f"blob.{end}")

    async def on_timer(self, name: str) -> None:
        """Delete the blobs that have been dropped, or else those that were written and never kept."""
        info = await self.stream.info()
        args: dict[str, object] = {"state": info and info.state}
        while doomed := await self._scripts.call(_DROPPED if name == "dropped" else _UNKEPT, args):
            if (doomed.sequences or doomed.doubtful) and await self._streams.is_being_saved():
                return  # the timer fires again
            for start in range(0, len(doomed.sequences) if info else 0, _DELETES_AT_ONCE):
                await asyncio.gather(*map(self.stream.delete, doomed.sequences[start : start + _DELETES_AT_ONCE]))
            for start in range(0, len(doomed.doubtful) if info else 0, _CHECKS_AT_ONCE):
                await asyncio.gather(*(self._delete_of(*it) for it in doomed.doubtful[start : start + _CHECKS_AT_ONCE]))
            args["done"] = doomed.done

    async def unneeded(self) -> AsyncIterator[list[tuple[Owner, Message]]]:
        """The messages with an owner that have been dropped, or have not been kept so far."""
        info = await self.stream.info()
        sequences = await self._scripts.collect(_UNNEEDED, {"state": info.state}) if info else []
        for start in range(0, len(sequences), _CHECKS_AT_ONCE):
            found = filter(None, await self.stream.get_all(sequences[start : start + _CHECKS_AT_ONCE]))
            yield [
                (msgspec.json.decode(unquote(message.headers[_OWNER_HEADER]), type=Owner), message)
                for message in found
                if _OWNER_HEADER in message.headers
            ]

    async def _delete_of(self, sequence: int, blob: str) -> None:
        message = await self._get(sequence)
        if message and message.headers.get(ID_HEADER) == blob:
            await self.stream.delete(sequence)


class BlobWriter:
    """Holds at most a chunk. One that is never closed leaves chunks that a timer sweeps."""

    def __init__(self, blobs: Blobs, owner: Owner, chunk_bytes: int) -> None:
        self.size = 0
        self._blobs = blobs
        self._chunk_bytes = chunk_bytes
        self._id = new_id()
        self._headers = {ID_HEADER: self._id, **owner.headers()}
        self._buffer = bytearray()
        self._sequences: list[int] = []

    async def write(self, data: bytes) -> None:
        self.size += len(data)
        rest = memoryview(data)
        while len(rest) >= (room := self._chunk_bytes - len(self._buffer)):
            self._buffer += rest[:room]
            rest = rest[room:]
            await self._flush()
        self._buffer += rest

    async def close(self) -> str:
        if self._buffer:
            await self._flush()
        return reference(self._id, self.size, self._sequences)

    async def _flush(self) -> None:
        chunk, self._buffer = bytes(self._buffer), bytearray()
        self._sequences += await self._blobs.append([("chunk", chunk, self._headers)])
