"""Finds the first event in a stretch of the log that a step waits for."""

import asyncio
from array import array
from collections import OrderedDict
from collections.abc import Iterator
from contextlib import aclosing, suppress
from dataclasses import dataclass, field

from sidecar.core.formats.patterns import Patterns
from sidecar.core.log.entries import Entry
from sidecar.core.log.log import Log
from sidecar.work.steps.models import Step

_SHORT = 64  # a stretch that is not worth an index
_BLOCK = 2048
_BLOCKS_KEPT = 256  # 12 MiB at most
_BLOCKS_PER_ROUND = 8


@dataclass
class _Block:
    """The events of one pattern in `_BLOCK` sequences, with the hashes of their subjects and runs."""

    through: int
    sequences: "array[int]" = field(default_factory=lambda: array("q"))
    subjects: "array[int]" = field(default_factory=lambda: array("q"))
    runs: "array[int]" = field(default_factory=lambda: array("q"))
    filling: asyncio.Lock = field(default_factory=asyncio.Lock)

    def candidates(self, step: Step) -> Iterator[int]:
        hashes, wanted = (self.subjects, step.subject) if step.subject else (self.runs, step.run)
        index = -1
        with suppress(ValueError):
            while True:
                index = hashes.index(hash(wanted), index + 1)
                yield self.sequences[index]


class Searcher:
    """NATS selects by type alone. Without the blocks, each piece of a backlog would read all the others' events."""

    def __init__(self, log: Log) -> None:
        self._log = log
        self._blocks: OrderedDict[tuple[str, int], _Block] = OrderedDict()
        log.on_reset.append(self._blocks.clear)

    async def first(self, step: Step, pattern: str, after: int, through: int) -> Entry | int:
        """The event, or else a sequence up to which there is none. In a long stretch that is short of `through`."""
        types = Patterns([pattern])
        if through - after > _SHORT and (step.subject or step.run):
            return await self._first_by_blocks(step, pattern, types, after, through)
        async with aclosing(self._log.scan(after, through, pattern)) as entries:
            async for entry in entries:
                if _matches(step, types, entry):
                    return entry
                if entry.sequence > after + _BLOCK:
                    return entry.sequence
        return through

    async def _first_by_blocks(
        self, step: Step, pattern: str, types: Patterns, after: int, through: int
    ) -> Entry | int:
        for _ in range(_BLOCKS_PER_ROUND):
            async with aclosing(self._log.scan(after, through, pattern)) as entries:
                nearest = await anext(entries, None)
            if nearest is None:
                return through
            if _matches(step, types, nearest):
                return nearest
            start = (nearest.sequence - 1) // _BLOCK * _BLOCK
            end = min(start + _BLOCK, through)
            for sequence in (await self._block(pattern, start, end)).candidates(step):
                for entry in await self._log.get([sequence]) if after < sequence <= end else ():
                    if _matches(step, types, entry):
                        return entry
            after = end
        return after

    async def _block(self, pattern: str, start: int, end: int) -> _Block:
        block = self._blocks.setdefault((pattern, start), _Block(start))
        self._blocks.move_to_end((pattern, start))
        if len(self._blocks) > _BLOCKS_KEPT:
            self._blocks.popitem(last=False)
        async with block.filling, aclosing(self._log.scan(block.through, end, pattern)) as entries:
            async for entry in entries:
                if entry.head:
                    block.sequences.append(entry.sequence)
                    block.subjects.append(hash(entry.head.subject))
                    block.runs.append(hash(entry.head.run))
                block.through = entry.sequence
            block.through = max(block.through, end)
        return block


def _matches(step: Step, types: Patterns, entry: Entry) -> bool:
    head = entry.head
    if head is None or entry.to:  # a task, or a dead letter's retry, is for one subscription alone
        return False
    if step.tenant and head.tenant not in (None, step.tenant):
        return False
    return types.match(head.type) and step.subject in (None, head.subject) and step.run in (None, head.run)
