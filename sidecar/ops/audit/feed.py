"""A reader's position in the trail, and records as the API shows them."""

import asyncio
from collections.abc import AsyncIterator

import msgspec

from sidecar.core.formats.times import format_time
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.background import happens_within
from sidecar.core.waiting.signals import Signals
from sidecar.ops.audit.blocks import Record
from sidecar.ops.audit.index import Index
from sidecar.ops.audit.segments import key_of
from sidecar.ops.audit.trail import Trail, positions_of

_ALWAYS_SHOWN = dict.fromkeys(("seq", "time", "action", "agent", "run", "task", "event", "trace_id"))
_LATEST_MS = 253_402_300_799_999  # the end of the year 9999
# Redis sends word of a new block, and that may be lost.
_LOOK_AGAIN_SECONDS = 5


class Growth:
    """Word that the trail has grown. Only sidecars that have had a reader get it, so it is no broadcast."""

    def __init__(self, signals: Signals) -> None:
        self.next = asyncio.Event()
        self._signals = signals
        self._is_following = False
        signals.on("audited", self._announce)

    async def follow(self) -> None:
        if not self._is_following:
            await self._signals.join("audit")
            self._is_following = True

    def _announce(self, _: object) -> None:
        self.next.set()
        self.next = asyncio.Event()


class AuditFeed:
    def __init__(
        self, kernel: Kernel, trail: Trail, index: Index, growth: Growth, filters: dict[str, str], after: int
    ) -> None:
        self._kernel = kernel
        self._trail = trail
        self._index = index
        self._growth = growth
        self._grown = growth.next
        self._filters = filters
        self._after = after

    @property
    def cursor(self) -> str:
        return str(self._after)

    @property
    def ended(self) -> bool:
        return self._kernel.draining

    async def read(self, limit: int) -> list[tuple[str, bytes]]:
        await self._kernel.gate.require_log()
        await self._growth.follow()
        self._grown = self._growth.next
        kept = positions_of((await self._trail.stream.require_info()).state)
        wanted = range(await self._trail.position_after(self._after, kept), kept.stop)
        items, after = [], self._after
        async for record in self._matches(wanted):
            # A block that repeats earlier records must not take the cursor back.
            if record["seq"] > after:
                after = record["seq"]
                items.append((str(after), render(record)))
                if len(items) == limit:
                    break
        else:
            # Past what did not match too, so that the next call need not look at it again.
            if self._filters and (last := await self._trail.first_of(wanted[::-1])):
                after = max(after, last[1].header.last_seq)
        self._after = after
        return items

    async def _matches(self, wanted: range) -> AsyncIterator[Record]:
        filters = self._filters.items()
        async for positions in self._index.candidates([key_of(*it) for it in filters], wanted):
            async for _, block in self._trail.blocks(positions):
                for record in block.records():
                    if filters <= record.items():
                        yield record

    async def wait(self, timeout: float) -> None:
        await happens_within(self._grown, min(timeout, _LOOK_AGAIN_SECONDS))


def render(record: Record) -> bytes:
    shown = _ALWAYS_SHOWN | record
    shown["time"] = format_time(min(max(record["time"], 0), _LATEST_MS))
    if isinstance(traceparent := record.get("traceparent"), str):
        shown["trace_id"] = traceparent[3:35]
    return msgspec.json.encode(shown)
