"""The namespace's object store bucket: a stream of chunks, objects and markers, created on first use.

Objects and markers change only by compare-and-set, and the time of an object's message is when it was last used.
"""

import asyncio
import base64
import logging
from collections.abc import AsyncIterator
from contextlib import suppress
from typing import Generic, NamedTuple, TypeVar

import msgspec

from sidecar.core.errors import BackendUnavailable, StorageFull
from sidecar.core.kernel import Kernel
from sidecar.core.namespace import random_id
from sidecar.core.nats.sizes import CHUNKS_SHARE, Sizes, may_resize
from sidecar.core.nats.stream import OVERHEAD_BYTES, Stream, StreamInfo
from sidecar.messaging.artifacts.models import Label, Marker, Object

log = logging.getLogger(__name__)

T = TypeVar("T")

_RETENTION = 30 * 86400.0
_CHUNK_BYTES = 256 * 1024
_WINDOW_BYTES = 4 * _CHUNK_BYTES
_FULL = "The artifacts' bucket is full. Raise SIDECAR_ARTIFACT_MAX_BYTES, or lower SIDECAR_ARTIFACT_RETENTION."
_NO_ROOM = (
    "JetStream has no room for artifacts: SIDECAR_ARTIFACT_MAX_BYTES must fit NATS's max_file_store and the account's "
    "limits, which `sidecar doctor` checks."
)


class Stored(NamedTuple, Generic[T]):
    value: T
    sequence: int
    time: float  # on NATS's clock


def label_of(info: StreamInfo) -> Label:
    return msgspec.json.decode(info.config["description"], type=Label)


def window_of(info: StreamInfo) -> int:
    """How many bytes an upload writes at once."""
    limit: int = info.config["max_bytes"]
    return min(_WINDOW_BYTES, limit // 256) if limit > 0 else _WINDOW_BYTES


class Bucket(Stream):
    def __init__(self, kernel: Kernel, retention: float | None, max_bytes: int | None) -> None:
        """A setting that is None leaves the namespace's value, or the default for a new bucket."""
        namespace = kernel.namespace
        self.bucket = namespace.stream("artifacts")
        super().__init__(kernel.nats, kernel.streams.artifacts.name)
        self._log = kernel.log
        self._retention = retention
        self._max_bytes = max_bytes
        self._has_applied = False
        self._chunks = f"$O.{self.bucket}.C."
        self._objects = f"$O.{self.bucket}.M."
        self._markers = namespace.subject("upload.")
        self._filling = asyncio.Lock()

    async def open(self) -> StreamInfo:
        if info := await self.info():
            return await self.apply_settings(info)
        config = {
            "subjects": [self._chunks + ">", self._objects + ">", self._markers + ">"],
            "description": msgspec.json.encode(Label(random_id(), self._retention or _RETENTION)).decode(),
            "max_bytes": self._max_bytes or Sizes().artifacts,
            "num_replicas": (await self._log.info()).replicas,
            "storage": "file",
            "discard": "new",
            "allow_direct": True,
            "allow_rollup_hdrs": True,
        }
        try:
            await self.create(config)
        except StorageFull as error:
            # NATS checks for room before it notices that another upload has just created the bucket.
            if await self.info() is None:
                raise StorageFull(_NO_ROOM) from error
        return await self.require_info()

    async def apply_settings(self, info: StreamInfo) -> StreamInfo:
        """Once only, or sidecars that disagree would take turns for ever."""
        if self._has_applied:
            # The bucket may have been made, or changed, just as the namespace's replicas were raised.
            if self._log.latest_info:
                with suppress(BackendUnavailable):
                    await self.replicate(info, self._log.latest_info.replicas)
            return info
        label, size, config = label_of(info), self._max_bytes, info.config
        if self._retention and self._retention != label.retention:
            config = config | {"description": msgspec.json.encode(Label(label.secret, self._retention)).decode()}
            await self.update(config)
        if size and not may_resize(info, size):
            log.warning("Ignoring SIDECAR_ARTIFACT_MAX_BYTES: a limit can only be lowered to twice what is stored.")
        elif size and size != config["max_bytes"]:
            try:
                await self.update(config | {"max_bytes": size})
            except StorageFull:
                log.warning(f"Ignoring SIDECAR_ARTIFACT_MAX_BYTES. {_NO_ROOM}")
        self._has_applied = True
        return await self.require_info()

    async def add_chunks(self, nuid: str, data: bytes) -> int:
        """Returns how many they came to."""
        size = min(_CHUNK_BYTES, self._link.max_payload // 2)
        chunks = [data[start : start + size] for start in range(0, len(data), size)]
        # One window at a time, so that this sidecar's uploads do not all count on the same room.
        async with self._filling:
            self.require_room(await self.require_info(), len(data) + len(chunks) * OVERHEAD_BYTES)
            await self.append_all([(self._chunks + nuid, chunk, None) for chunk in chunks])
        return len(chunks)

    @staticmethod
    def require_room(info: StreamInfo, size: int) -> None:
        if info.room(CHUNKS_SHARE) < size:
            raise StorageFull(_FULL)

    async def chunks(self, nuid: str) -> AsyncIterator[bytes]:
        position = 1
        while message := await self.find(position, self._chunks + nuid):
            yield message.body
            position = message.sequence + 1

    async def is_whole(self, stored: Object) -> bool:
        return sum((await self._counts(self._chunks + stored.nuid)).values()) == stored.chunks

    async def purge_chunks(self, nuid: str) -> None:
        # NATS 2.9 can skip some of a subject's messages when its purge empties a block.
        while await self._counts(self._chunks + nuid):
            await self._ask("PURGE", {"filter": self._chunks + nuid})

    async def object(self, name: str) -> Stored[Object] | None:
        """It may be a deleted one."""
        return await self._read(self._object_subject(name), Object)

    async def put_object(self, value: Object, replacing: int) -> int:
        return await self._write(self._object_subject(value.name), value, replacing)

    async def objects_unused_since(self, moment: float) -> AsyncIterator[Stored[Object]]:
        position = 1
        while message := await self.ask_leader(seq=position, next_by_subj=self._objects + ">"):
            if (message.time or 0) >= moment:
                return
            yield Stored(msgspec.json.decode(message.body, type=Object), message.sequence, message.time or 0)
            position = message.sequence + 1

    async def markers(self) -> list[Stored[Marker]]:
        found = [await self._read(subject, Marker) for subject in await self._counts(self._markers + ">")]
        return [marker for marker in found if marker]

    async def put_marker(self, marker: Marker, replacing: int | None = None) -> int:
        return await self._write(self._markers + marker.nuid, marker, replacing)

    async def clear_up(self, marker: Marker) -> None:
        """Remove the marker, and its chunks unless they are an object's."""
        owner = await self.object(marker.name) if marker.name else None
        if owner is None or owner.value.deleted or owner.value.nuid != marker.nuid:
            await self.purge_chunks(marker.nuid)
        if stored := await self._read(self._markers + marker.nuid, Marker):
            await self.delete(stored.sequence)

    async def _read(self, subject: str, model: type[T]) -> Stored[T] | None:
        message = await self.ask_leader(last_by_subj=subject)
        if message is None:
            return None
        return Stored(msgspec.json.decode(message.body, type=model), message.sequence, message.time or 0)

    async def _write(self, subject: str, value: Object | Marker, replacing: int | None) -> int:
        """Raises `Overtaken` unless the subject's last sequence is `replacing`, which is 0 for none."""
        headers = {"Nats-Rollup": "sub"}
        if replacing is not None:
            headers["Nats-Expected-Last-Subject-Sequence"] = str(replacing)
        return (await self.append_all([(subject, msgspec.json.encode(value), headers)]))[0].seq

    async def _counts(self, subjects: str) -> dict[str, int]:
        return (await self.require_info(subjects)).state.subjects or {}

    def _object_subject(self, name: str) -> str:
        return self._objects + base64.urlsafe_b64encode(name.encode()).decode()
