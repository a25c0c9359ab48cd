"""Reading the trail backwards."""

import heapq
from collections.abc import AsyncIterator

from sidecar.ops.audit.blocks import Block, Record
from sidecar.ops.audit.index import Index
from sidecar.ops.audit.segments import FAN_OUT, key_of
from sidecar.ops.audit.trail import Trail, positions_of

# How many repeated blocks in a row are put back in their place.
_READ_AHEAD = 8


async def newest_first(trail: Trail, index: Index, filters: dict[str, str], before: int) -> AsyncIterator[Record]:
    """The matching records below the `seq` `before`, or from the end if that is 0."""
    async for block in _by_seq(_backwards(trail, index, filters, before)):
        for record in reversed(list(block.records())):
            if (not before or record["seq"] < before) and filters.items() <= record.items():
                before = record["seq"]
                yield record


async def _backwards(trail: Trail, index: Index, filters: dict[str, str], before: int) -> AsyncIterator[Block]:
    kept = positions_of((await trail.stream.require_info()).state)
    stop = min(await trail.position_after(before, kept) + 1, kept.stop) if before else kept.stop
    keys, width = [key_of(*it) for it in filters.items()], FAN_OUT
    while stop > kept.start:
        # The index answers oldest first, so it is asked about ever longer stretches from the end.
        stretch = range(max(kept.start, stop - width), stop)
        for positions in reversed([it async for it in index.candidates(keys, stretch)]):
            async for _, block in trail.blocks(positions[::-1]):
                yield block
        stop, width = stretch.start, width * FAN_OUT


async def _by_seq(blocks: AsyncIterator[Block]) -> AsyncIterator[Block]:
    """Holds a repeated block back until its original has come, or all between the two would look like repeats."""
    held: list[tuple[int, int, Block]] = []  # the highest `seq` first, and of two alike the one read last
    read = 0
    async for block in blocks:
        read += 1
        heapq.heappush(held, (-block.header.first_seq, -read, block))
        while held and -held[0][1] <= read - _READ_AHEAD:
            yield heapq.heappop(held)[2]
    while held:
        yield heapq.heappop(held)[2]
