"""Finds a run's events in the log by their audit records, which the index finds by the run.

The log is read as it stands wherever the trail cannot vouch for it: before a loss or an expiry, beyond the watermark,
and while Redis, which knows of both, is away.
"""

import heapq
import math
from bisect import bisect_right
from collections import deque
from collections.abc import AsyncGenerator, Iterable
from contextlib import aclosing, suppress
from itertools import takewhile
from typing import NamedTuple

import msgspec
from msgspec import Struct

from sidecar.core.errors import OUTAGES
from sidecar.core.kernel import Kernel
from sidecar.core.log.entries import Entry
from sidecar.core.nats.stream import Message
from sidecar.core.redis.script_protocol import Script
from sidecar.messaging.events.feed import RunIndex
from sidecar.ops.audit.blocks import Block, Record, records_in
from sidecar.ops.audit.index import Index
from sidecar.ops.audit.segments import FAN_OUT, key_of
from sidecar.ops.audit.trail import Trail, positions_of

# A shorter stretch of the log costs less to read than to look up.
_SHORT = 64
# Fetching an event takes about as long as decoding this many records.
_RECORDS_AN_EVENT = 16
# In a cluster, the log and the trail may be stamped by different servers.
_CLOCK_SLACK_SECONDS = 1
_QUEUEING = ("task.ready", "task.queued")


class _Item(Struct):
    lines: str
    published: int = 0  # the sequence of an event that was on record before


class _Pending(Struct):
    items: list[_Item]  # those in Redis that mention the run
    watermark: int
    position: int  # of the last block
    whole_after: int  # a fence; the records of earlier events may be missing


_PENDING = Script[_Pending | None]("read_run_records", _Pending | None)


class _Queued(NamedTuple):
    """A task's event. No record has its sequence before it is dispatched, so the log is searched for it."""

    name: tuple[str, str]  # of the task, and its event's id
    after: int
    logged_by: float  # on NATS's clock: a block is written only once its scripts' events are in the log


class _Mentions:
    """What the records, taken in order, say of a run's events between two sequences."""

    def __init__(self, run: str, after: int, through: int) -> None:
        self.run, self.after, self.through = run, after, through
        self.sequences: set[int] = set()
        self._queued: dict[tuple[str, str], list[_Queued]] = {}

    def add(self, records: Iterable[Record], published: int, logged_by: float) -> None:
        for record in records:
            published = _published(record) or published
            if record.get("run") != self.run:
                continue
            name = str(record.get("task")), str(record.get("event"))
            if record["action"] in _QUEUEING:
                self._queued.setdefault(name, []).append(_Queued(name, published, logged_by))
            elif isinstance(sequence := record.get("sequence"), int):
                if self.after < sequence <= self.through:
                    self.sequences.add(sequence)
                if (queued := self._queued.get(name)) and sequence > queued[-1].after:
                    queued.pop()

    def queued(self) -> deque[_Queued]:
        return deque(sorted((it for each in self._queued.values() for it in each), key=lambda it: it.after))


class AuditedRuns(RunIndex):
    def __init__(self, kernel: Kernel, trail: Trail, index: Index) -> None:
        self._kernel = kernel
        self._log = kernel.log
        self._trail = trail
        self._index = index

    async def scan(self, run: str, after: int, through: int, covering: str, limit: int) -> AsyncGenerator[Entry, None]:
        parts = [self._log.scan(after, through, covering)]
        if through - after > _SHORT and (found := await self._look_up(run, after, through, limit)):
            before, beyond = (self._log.scan(*it, covering) for it in ((after, found.after), (found.through, through)))
            parts = [before, self._fetch(found), beyond]
        for part in parts:
            async with aclosing(part):
                async for entry in part:
                    yield entry

    async def _look_up(self, run: str, after: int, through: int, limit: int) -> _Mentions | None:
        """None if the log is better read as it stands."""
        # Redis first: a record that has left it by then is in the stream.
        pending = await self._pending(run)
        state = (await self._trail.stream.require_info()).state
        if pending is None or pending.position > state.last_seq:
            return None
        kept, whole_after = positions_of(state), pending.whole_after
        whole = kept[await self._trail.bisect(kept, lambda it: _last_id(it) > whole_after) :]
        if state.last_seq:
            after = max(after, await self._last_unrecorded(whole, through))
        found = _Mentions(run, after, min(through, pending.watermark))
        if found.after >= found.through or not await self._read_trail(found, whole, limit):
            return None
        for item in pending.items:
            records = list(records_in(item.lines.encode()))
            published = item.published or await self._published_before(whole.stop, whole, records, run)
            found.add(records, published, math.inf)
        return found

    async def _pending(self, run: str) -> _Pending | None:
        if self._kernel.gate.reason is None:
            with suppress(*OUTAGES):
                args = {"run": run, "quoted": msgspec.json.encode(run).decode()}
                return await self._kernel.scripts.call(_PENDING, args)
        return None

    async def _last_unrecorded(self, whole: range, through: int) -> int:
        """The sequence beyond which each admitted event has its record in these blocks, or in Redis."""
        (message,) = await self._trail.stream.get_all(whole[:1]) or [None]
        block = Block.from_message(message)
        if not (message and block and (stored_at := message.stored_at())):
            return through
        if whole.start == 1 and not block.mentions("namespace.recovered"):
            return 0
        return await self._log.stream.last_before(stored_at + _CLOCK_SLACK_SECONDS, (await self._log.info()).state)

    async def _read_trail(self, found: _Mentions, whole: range, limit: int) -> bool:
        """False if a block cannot be read, or if the run is so dense that the log yields a page sooner."""
        positions = [it async for some in self._index.candidates([key_of("run", found.run)], whole) for it in some]
        first = await self._log.get([found.after + 1])
        since = (first[0].logged_at or 0 if first else 0) - _CLOCK_SLACK_SECONDS
        start = await self._trail.bisect(positions, lambda it: (it.stored_at() or math.inf) >= since)
        decoded = 0
        async for position, message in self._trail.messages(positions[start:]):
            if not (message and (block := Block.from_message(message))):
                return False
            if block.mentions(found.run):
                records = list(block.records())
                published = await self._published_before(position, whole, records, found.run)
                found.add(records, published, (message.stored_at() or math.inf) + _CLOCK_SLACK_SECONDS)
                decoded += len(records)
                page = heapq.nsmallest(limit, found.sequences)
                if len(page) == limit and page[-1] - found.after <= limit + decoded / _RECORDS_AN_EVENT:
                    return False
        return True

    async def _published_before(self, position: int, whole: range, records: list[Record], run: str) -> int:
        """An event that the blocks before show as logged, if these records queue a task before they show one."""
        if any(it["action"] in _QUEUEING and it.get("run") == run for it in takewhile(_has_no_event, records)):
            async for _, block in self._trail.blocks(range(whole.start, position)[::-1][:FAN_OUT]):
                if published := max(map(_published, block.records()), default=0):
                    return published
        return 0

    async def _fetch(self, found: _Mentions) -> AsyncGenerator[Entry, None]:
        sequences, queued, position = sorted(found.sequences), found.queued(), found.after
        while position < found.through:
            if queued and queued[0].after <= position:
                start, position = position, found.through
                async with aclosing(self._log.scan(start, found.through)) as entries:
                    async for entry in entries:
                        yield entry
                        _strike_off(queued, entry, found.run)
                        if not queued or queued[0].after > entry.sequence:
                            position = entry.sequence
                            break
            else:
                stop = min(queued[0].after, found.through) if queued else found.through
                wanted = sequences[bisect_right(sequences, position) : bisect_right(sequences, stop)][:FAN_OUT]
                for entry in await self._log.get(wanted):
                    yield entry
                position = wanted[-1] if wanted else stop


def _strike_off(queued: deque[_Queued], entry: Entry, run: str) -> None:
    """Drop the task that this entry is the event of, and those whose events would have come by now."""
    if (head := entry.head) and head.run == run:
        for it in takewhile(lambda it: it.after < entry.sequence, queued):
            # A task that goes to no subscription has an announcement instead.
            if it.name[0] == head.task and (head.type == "sidecar.task.ready" or (entry.to and it.name[1] == head.id)):
                queued.remove(it)
                break
    while queued and queued[0].logged_by < (entry.logged_at or 0):
        queued.popleft()


def _published(record: Record) -> int:
    sequence = record.get("sequence")
    return sequence if record["action"] == "event.published" and isinstance(sequence, int) else 0


def _has_no_event(record: Record) -> bool:
    return not _published(record)


def _last_id(message: Message) -> float:
    block = Block.from_message(message)
    return block.header.last_id if block else 0
