"""A reader's position in the trail, and records as the API shows them."""

import asyncio
from collections.abc import AsyncIterator

import msgspec

from sidecar.api.feed import Page
from sidecar.core.formats.times import format_time
from sidecar.core.kernel import Kernel
from sidecar.core.tasks.background import happens_within
from sidecar.core.waiting.followers import Followers
from sidecar.ops.audit.blocks import Record
from sidecar.ops.audit.index import Index
from sidecar.ops.audit.segments import key_of, values_of
from sidecar.ops.audit.trail import ANCHOR, Trail, positions_of

_ALWAYS_SHOWN = dict.fromkeys(("seq", "time", "action", "agent", "run", "task", "event", "trace_id"))
_LATEST_MS = 253_402_300_799_999  # the end of the year 9999
# Redis sends word of a new block, and that may be lost.
_LOOK_AGAIN_SECONDS = 5
_REMEMBERED_BLOCKS = 4

# The (field, value) pairs of a block's records that a query can ask for.
_Values = set[tuple[str, str]]


class TrailEnd:
    """Those who wait for records. Only sidecars that have had a reader hear of a block, so that is no broadcast."""

    def __init__(self, kernel: Kernel, trail: Trail) -> None:
        self._followers = Followers(kernel.background, self._look, lambda values: (None, *values), _REMEMBERED_BLOCKS)
        self._signals = kernel.signals
        self._trail = trail
        self._grown = asyncio.Event()
        self._is_listening = False
        kernel.signals.on("audited", lambda _: self._grown.set())
        kernel.gate.on_change.append(self._followers.wake_all)
        kernel.on_drain.append(self._followers.wake_all)

    async def wait(self, filters: dict[str, str], after: int, timeout: float) -> int:
        """Return when such a record may follow `after`, with the `seq` up to which none does."""
        key = next(iter(filters.items()), None)
        return await self._followers.wait([key], lambda values: filters.items() <= values, after, timeout)

    async def _look(self, after: int) -> list[tuple[int, _Values | None]]:
        if not self._is_listening:
            await self._signals.join("audit")
            self._is_listening = True
        self._grown.clear()
        kept = positions_of((await self._trail.stream.require_info()).state)
        newer = range(await self._trail.position_after(after, kept), kept.stop)
        news: list[tuple[int, _Values | None]] = []
        async for _, block in self._trail.blocks(newer):
            if block.header.last_seq > after:
                after = block.header.last_seq
                news.append((after, values_of(block)))
                if len(news) == _REMEMBERED_BLOCKS:
                    break
        if not news:
            await happens_within(self._grown, _LOOK_AGAIN_SECONDS)
        return news


class AuditFeed:
    def __init__(
        self, kernel: Kernel, trail: Trail, index: Index, end: TrailEnd, filters: dict[str, str], after: int | None
    ) -> None:
        """Without `after`, it starts at the oldest record."""
        self._kernel = kernel
        self._trail = trail
        self._index = index
        self._end = end
        self._filters = filters
        self._after = after

    @property
    def cursor(self) -> str:
        return str(self._after or 0)

    @property
    def ended(self) -> bool:
        return self._kernel.draining

    async def read(self, limit: int) -> Page:
        await self._kernel.gate.require_log()
        after = self._after or 0
        kept = positions_of((await self._trail.stream.require_info()).state)
        wanted = range(await self._trail.position_after(after, kept), kept.stop)
        items = []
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
        expired = await self._last_expired(kept) if wanted.start == kept.start > 1 else 0
        gap = (self.cursor, str(expired)) if self._after is not None and expired > self._after else None
        self._after = max(after, expired)
        return Page(items, gap)

    async def _last_expired(self, kept: range) -> int:
        if oldest := await self._trail.first_of(kept):
            return oldest[1].header.first_seq - 1
        # With no block left, only Redis knows how far the trail got. Without it, the next block will tell.
        if self._kernel.gate.reason is None:
            head = (await self._kernel.scripts.call(ANCHOR)).head
            return head.last_seq if head.position < kept.stop else 0
        return 0

    async def _matches(self, wanted: range) -> AsyncIterator[Record]:
        filters = self._filters.items()
        async for positions in self._index.candidates([key_of(*it) for it in filters], wanted):
            async for _, block in self._trail.blocks(positions):
                for record in block.records():
                    if filters <= record.items():
                        yield record

    async def wait(self, timeout: float) -> None:
        self._after = await self._end.wait(self._filters, self._after or 0, timeout)


def render(record: Record) -> bytes:
    shown = _ALWAYS_SHOWN | record
    shown["time"] = format_time(min(max(record["time"], 0), _LATEST_MS))
    if isinstance(traceparent := record.get("traceparent"), str):
        shown["trace_id"] = traceparent[3:35]
    return msgspec.json.encode(shown)
