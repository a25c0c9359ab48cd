"""The chore that indexes the trail. All that it writes follows from the blocks, so any sidecar may repeat any of it."""

import asyncio
import logging

from sidecar.core.errors import StorageFull, TooLarge
from sidecar.core.kernel import Kernel
from sidecar.core.nats.stream import Overtaken
from sidecar.core.redis.script_protocol import Script
from sidecar.ops.audit.index import Index, Progress
from sidecar.ops.audit.segments import FAN_OUT, TOP_LEVEL, Segment, entries_of
from sidecar.ops.audit.trail import Trail, positions_of

log = logging.getLogger(__name__)

_SEGMENTS_A_PASS = 16
_FINISH = Script("finish_audit_index", bool)


class Indexer:
    def __init__(self, kernel: Kernel, trail: Trail, index: Index) -> None:
        self._kernel = kernel
        self._trail = trail
        self._index = index
        self._busy = False

    async def run_once(self, _: str = "") -> None:
        # The timer fires again during a long pass.
        if self._busy:
            return
        self._busy = True
        try:
            await self._kernel.gate.require_open()
            await self._kernel.scripts.call(_FINISH, {"next": await self._extend()})
        except Overtaken:
            pass  # the sidecar that is ahead clears the timer
        except (StorageFull, TooLarge) as error:
            log.warning("the audit index cannot grow, so queries scan newer records", extra={"reason": error.detail})
            await self._kernel.scripts.call(_FINISH, {})
        finally:
            self._busy = False

    async def _extend(self) -> int:
        """Returns the position that completes the next segment."""
        info = await self._trail.stream.require_info()
        kept = positions_of(info.state)
        await self._index.provide(info)
        progress = await self._index.progress()
        if progress.revision and not progress.indexed:
            # The index is of another trail, or of an end that this one has lost.
            await self._index.stream.purge_below((await self._index.stream.require_info()).state.last_seq + 1)
            progress = Progress()
        segment = Segment.holding(max(progress.indexed + 1, kept.start), 0)
        for _ in range(_SEGMENTS_A_PASS):
            if segment.positions[-1] not in kept:
                break
            progress = await self._add(segment, kept, progress)
            segment = Segment(0, segment.number + 1)
        return segment.positions[-1]

    async def _add(self, segment: Segment, kept: range, progress: Progress) -> Progress:
        entries = [entries_of(block, at) async for at, block in self._trail.blocks(segment.within(kept))]
        await self._index.write(segment, 0, b"".join(entries))
        end, merged = segment.positions[-1], []
        for level in range(1, TOP_LEVEL + 1):
            if (parent := Segment.holding(end, level)).positions[-1] == end:
                for number in range(parent.buckets // FAN_OUT):
                    merged += await self._merge(parent, number, kept)
        progress = await self._index.advance(progress, end)
        # Only now, because until the mark has moved, queries read the children.
        for sequence in merged:
            await self._index.stream.delete(sequence)
        return progress

    async def _merge(self, parent: Segment, number: int, kept: range) -> list[int]:
        """Merge the children's buckets of this number. Returns the messages that are no longer needed."""
        children = parent.children(kept)
        parts = [part for child in children if (part := await self._index.read(child, number))]
        if len(parts) < len(children):
            return []  # queries fall back to the children that there are
        buckets = await asyncio.to_thread(parent.merge, number, [part.body for part in parts])
        for bucket, entries in buckets.items():
            await self._index.write(parent, bucket, entries)
        return [part.sequence for part in parts]
