"""The index's stream, and which blocks it names for a query. It is derived: without it, queries scan."""

import hashlib
from collections.abc import AsyncIterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from sidecar.core.kernel import Kernel
from sidecar.core.nats.audit_retention import audit_retention_of
from sidecar.core.nats.sizes import index_bytes
from sidecar.core.nats.stream import Message, StreamInfo, StreamMissing
from sidecar.ops.audit.segments import FAN_OUT, Segment, covering


class Progress(NamedTuple):
    indexed: int = 0  # the last position that the index can be trusted for
    revision: int = 0  # of the message that says so


class Index:
    def __init__(self, kernel: Kernel) -> None:
        self.stream = kernel.streams.index
        self._trail = kernel.streams.audit
        self._prefix = kernel.namespace.subject("index.")

    async def candidates(self, keys: list[bytes], wanted: range) -> AsyncIterator[Sequence[int]]:
        """In order, the positions of all blocks that may have every key."""
        indexed = (await self.progress()).indexed if keys and len(wanted) > 2 else 0
        for segment in covering(wanted, indexed):
            async for positions in self._search(segment, keys, wanted):
                yield positions
        yield range(max(wanted.start, indexed + 1), wanted.stop)

    async def _search(self, segment: Segment, keys: list[bytes], wanted: range) -> AsyncIterator[Sequence[int]]:
        positions: Sequence[int] = segment.within(wanted)
        for key in keys:
            bucket = await self.read(segment, segment.bucket_of(key))
            if bucket is None and segment.level:
                for child in segment.children(wanted):
                    async for found in self._search(child, keys, wanted):
                        yield found
                return
            if bucket is not None:
                positions = sorted(it for it in segment.look_up(key, bucket.body) if it in positions)
            if not positions:
                return
        yield positions

    async def progress(self) -> Progress:
        """The mark names the last indexed block by its hash, so it does not hold for a trail that was replaced."""
        mark = await self._read("progress")
        if mark is None:
            return Progress()
        with suppress(ValueError):
            position = int(mark.body.partition(b" ")[0])
            if 0 < position < 2**53 and position % FAN_OUT == 0 and mark.body == await self._mark_at(position):
                return Progress(position, mark.sequence)
        return Progress(0, mark.sequence)

    async def advance(self, progress: Progress, position: int) -> Progress:
        """Raises `Overtaken` if another sidecar has moved the mark."""
        mark = await self._mark_at(position) or b""
        expected = {"Nats-Expected-Last-Subject-Sequence": str(progress.revision)}
        return Progress(position, (await self.stream.append(self._prefix + "progress", mark, expected)).seq)

    async def _mark_at(self, position: int) -> bytes | None:
        # With "at or after", a hole in the trail does not void the index.
        message = await self._trail.find(position, ">")
        return message and b"%d %b" % (position, hashlib.sha256(message.body).hexdigest().encode())

    async def read(self, segment: Segment, bucket: int) -> Message | None:
        return await self._read(f"{segment.level}.{segment.number}.{bucket}")

    async def write(self, segment: Segment, bucket: int, entries: bytes) -> None:
        await self.stream.append(f"{self._prefix}{segment.level}.{segment.number}.{bucket}", entries)

    async def _read(self, suffix: str) -> Message | None:
        try:
            return await self.stream.ask_leader(last_by_subj=self._prefix + suffix)
        except StreamMissing:
            return None

    async def provide(self, trail: StreamInfo) -> None:
        """Create the stream, or bring its limits in line with the trail's."""
        size = index_bytes(trail.config["max_bytes"])
        limits = {"max_age": round(audit_retention_of(trail) * 1e9), "max_bytes": size}
        info = await self.stream.info()
        if info is None:
            shape = {"subjects": [self._prefix + ">"], "storage": "file", "discard": "new", "max_msgs_per_subject": 1}
            await self.stream.create(shape | limits | {"num_replicas": trail.replicas})
            return
        # NATS would meet a limit below what is stored by dropping the oldest.
        limits["max_bytes"] = max(size, info.state.bytes)
        limits["num_replicas"] = max(info.replicas, trail.replicas)
        if info.config | limits != info.config:
            await self.stream.update(info.config | limits)
