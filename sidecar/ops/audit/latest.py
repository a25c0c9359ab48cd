"""Reading the trail backwards."""

from collections.abc import AsyncIterator

from sidecar.ops.audit.blocks import Record
from sidecar.ops.audit.index import Index
from sidecar.ops.audit.segments import FAN_OUT, key_of
from sidecar.ops.audit.trail import Trail, positions_of


async def newest_first(trail: Trail, index: Index, filters: dict[str, str], before: int) -> AsyncIterator[Record]:
    """The matching records below the `seq` `before`, or from the end if that is 0."""
    kept = positions_of((await trail.stream.require_info()).state)
    stop = min(await trail.position_after(before, kept) + 1, kept.stop) if before else kept.stop
    keys, width = [key_of(*it) for it in filters.items()], FAN_OUT
    while stop > kept.start:
        # The index answers oldest first, so it is asked about ever longer stretches from the end.
        stretch = range(max(kept.start, stop - width), stop)
        for positions in reversed([it async for it in index.candidates(keys, stretch)]):
            async for _, block in trail.blocks(positions[::-1]):
                for record in reversed(list(block.records())):
                    if (not before or record["seq"] < before) and filters.items() <= record.items():
                        before = record["seq"]
                        yield record
        stop, width = stretch.start, width * FAN_OUT
