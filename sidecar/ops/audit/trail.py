"""Reading the audit stream. Any of its blocks may be missing or corrupt."""

import asyncio
from collections.abc import AsyncIterator, Callable, Sequence

from msgspec import Struct
from msgspec.structs import replace

from sidecar.core.nats.stream import Message, Stream, StreamState
from sidecar.core.redis.script_protocol import Script
from sidecar.ops.audit.blocks import Block, ChainHead

_BLOCKS_AT_ONCE = 16


class _Anchor(Struct):
    now: int
    head: ChainHead = ChainHead()


ANCHOR = Script("read_audit_head", _Anchor)


def positions_of(state: StreamState, start: int = 1) -> range:
    return range(max(state.first_seq, start, 1), state.last_seq + 1)


class Trail:
    def __init__(self, stream: Stream) -> None:
        self.stream = stream

    async def messages(self, positions: Sequence[int]) -> AsyncIterator[tuple[int, Message | None]]:
        """Reads further ahead as it goes, so that a caller who stops early has wasted at most as much as it used."""
        done, width = 0, 1
        while window := positions[done : done + width]:
            for position, message in zip(window, await self.stream.get_all(window), strict=True):
                yield position, message
                await asyncio.sleep(0)  # a block takes the caller milliseconds, and other requests are waiting
            done, width = done + width, min(2 * width, _BLOCKS_AT_ONCE)

    async def blocks(self, positions: Sequence[int]) -> AsyncIterator[tuple[int, Block]]:
        """Those that can be read."""
        async for position, message in self.messages(positions):
            if block := Block.from_message(message):
                yield position, block

    async def first_of(self, positions: range) -> tuple[int, Block] | None:
        return await anext(self.blocks(positions), None)

    async def bisect(self, positions: Sequence[int], holds: Callable[[Message], bool]) -> int:
        """The index of the first position from which on this holds. A missing block counts as one where it does."""
        low, high, middle = 0, len(positions), 0  # usually it holds for all
        while low < high:
            (message,) = await self.stream.get_all([positions[middle]])
            low, high = (low, middle) if message is None or holds(message) else (middle + 1, high)
            middle = (low + high) // 2
        return low

    async def position_after(self, seq: int, positions: range) -> int:
        """Where the records above `seq` begin, by bisection."""
        while True:
            position, decider = await self._bisect_by_seq(seq, positions)
            # A repeated block has a low `seq` at a high position. The block before it gives that away.
            earlier = await self.first_of(range(positions.start, decider)[::-1])
            if not earlier or earlier[1].header.last_seq <= seq:
                return position
            positions = range(positions.start, decider)

    async def _bisect_by_seq(self, seq: int, positions: range) -> tuple[int, int]:
        """Also the position of the block that ruled out all before it."""
        low, high = positions.start, positions.stop
        middle = high - 1  # whoever follows the trail is at its end
        while seq and low < high:
            found = await self.first_of(range(middle, high))
            if found and found[1].header.last_seq <= seq:
                low = found[0] + 1
            elif found and found[1].header.first_seq <= seq + 1:
                return found[0], found[0]
            else:
                high = middle
            middle = (low + high) // 2
        return low, low - 1

    async def head_after(self, known: ChainHead) -> ChainHead:
        """Where to go on writing, given the head that Redis has.

        The stream's own end counts only if it grew from that head. Otherwise the next block names the head that was
        edited or removed, and so the break stays in the chain for verification to find.
        """
        state = (await self.stream.require_info()).state
        head, newer = known, positions_of(state, known.position + 1)
        if first := await self.first_of(newer):
            can_tell = known.last_seq > 0 and newer.start == known.position + 1
            if not can_tell or first[1].header.previous == known.hash:
                last = await self.first_of(newer[::-1]) or first
                head = max(last[1].head_at(0), first[1].head_at(0), known, key=lambda it: it.last_seq)
        return replace(head, position=state.last_seq)
