"""The way into the log and on into the queues, for published events and for what scripts leave in the outbox."""

from collections.abc import Awaitable, Callable, Coroutine, Iterator
from contextlib import contextmanager
from typing import Any

from msgspec import Struct

from sidecar.core.errors import OUTAGES, BackendUnavailable, ScriptFailed, StorageFull
from sidecar.core.log.entries import Entry, entry_from_outbox
from sidecar.core.log.log import Log
from sidecar.core.nats.stream import BRIM, OVERHEAD_BYTES, Appended, StreamInfo
from sidecar.core.redis.script_protocol import Emitted, OutboxItem, Reply, Script
from sidecar.core.redis.scripts import BATCH_BYTES, Scripts
from sidecar.core.safety.gate import Gate
from sidecar.core.tasks.background import Background


class _Leftovers(Struct):
    items: list[OutboxItem]
    through: int


_LEFTOVERS = Script("outbox_leftovers", _Leftovers)
_HOLD = Script("hold_entries", str)
_DROP_HELD = Script("drop_held_entries", bool)

# A younger item is still being relayed by the call that made it.
_LEFTOVER_AGE_MS = 1000
# Above this share of the log's limit, what other sidecars may have added since the last look matters.
_ROOMY = 0.8


class Intake:
    def __init__(self, gate: Gate, log: Log, scripts: Scripts, background: Background) -> None:
        # Awaited to admit entries that are in the log now, with the id of the outbox item to clear.
        self.on_logged: list[Callable[[list[Entry], str | None], Awaitable[None]]] = []
        # Run in the background when the log may have entries that were not admitted.
        self.on_unadmitted: list[Callable[[], Coroutine[Any, Any, None]]] = []
        self._gate = gate
        self._log = log
        self._scripts = scripts
        self._background = background
        self._bytes_under_way = 0

    async def shortage(self, entries: list[Entry], share: float) -> StreamInfo | None:
        """The log's figures, if these entries would take it beyond this share of its limit."""
        size, info = _size(entries), self._log.latest_info
        # NATS is asked again only once the events seen since could, at their largest, have used up the room.
        if info:
            since = (self._log.highest_seen - info.state.last_seq) * self._log.largest_entry
            if info.room(_ROOMY) >= since + self._bytes_under_way + size:
                return None
        ahead = self._bytes_under_way
        with self._under_way(size):
            info = await self._log.info()
        return info if info.room(share) < ahead + size else None

    @contextmanager
    def _under_way(self, size: int) -> Iterator[None]:
        self._bytes_under_way += size
        try:
            yield
        finally:
            self._bytes_under_way -= size

    async def accept(self, entries: list[Entry], outbox: str | None = None) -> list[Appended]:
        """Append, then admit. Once the log has the entries they are accepted, whatever Redis does."""
        admitted = False
        try:
            with self._under_way(_size(entries)):
                receipts = await self._log.append(entries)
            if self._gate.reason is None:
                admitted = await self._try_to_admit(entries, receipts, outbox)
            return receipts
        finally:
            if not admitted:
                for catch_up in self.on_unadmitted:
                    self._background.errand(catch_up())

    async def _try_to_admit(self, entries: list[Entry], receipts: list[Appended], outbox: str | None) -> bool:
        try:
            # A duplicate is admitted too, since its first publisher may have died in between. It is the logged one
            # that counts, which may differ from this one.
            if repeated := {receipt.seq for receipt in receipts if receipt.duplicate}:
                fresh = [entry for entry, receipt in zip(entries, receipts, strict=True) if not receipt.duplicate]
                entries = sorted(fresh + await self._log.get(list(repeated)), key=lambda entry: entry.sequence)
            for admit in self.on_logged:
                await admit(entries, outbox)
        except ScriptFailed:
            raise
        except OUTAGES:
            return False
        return True

    async def hold_excess(self, entries: list[Emitted]) -> tuple[list[str], list[Emitted]]:
        """Send ahead what one script has no time for. Returns the ids for it to release, and the entries to emit."""
        held, start, size = [], 0, 0
        for index, entry in enumerate(entries):
            if size and size + len(entry.body) > BATCH_BYTES:
                held.append(await self._scripts.call(_HOLD, {"entries": entries[start:index]}))
                start, size = index, 0
            size += len(entry.body)
        if held:
            entries[start].follows_held = True
        return held, entries[start:]

    async def drop_held(self, item: str) -> None:
        await self._scripts.call(_DROP_HELD, {"id": item})

    async def relay(self, item: OutboxItem) -> None:
        try:
            await self._gate.require_open()
            if any(emitted.follows_held for emitted in item.entries):
                await self._flush({"through": int(item.id) - 1})
            entries = [entry_from_outbox(emitted) for emitted in item.entries]
            if await self.shortage(entries, BRIM):
                raise StorageFull("The log is full; raise SIDECAR_LOG_MAX_BYTES.")
            await self.accept(entries, item.id)
        except ScriptFailed:
            raise
        except OUTAGES as outage:
            raise BackendUnavailable(
                f"The call took effect, but its events are not in the log yet; repeat it. {outage.detail}"
            ) from outage

    async def on_reply(self, reply: Reply) -> None:
        if reply.outbox:
            self._background.errand(self.relay(reply.outbox))

    async def flush(self, age_ms: int = 0) -> None:
        """Return once all that has been in the outbox for this long is in the log, oldest first."""
        await self._gate.require_open()
        await self._flush({"age_ms": age_ms})

    async def _flush(self, limit: dict[str, int]) -> None:
        page = await self._scripts.call(_LEFTOVERS, limit)
        while page.items:
            for item in page.items:
                await self.relay(item)
            page = await self._scripts.call(_LEFTOVERS, {"after": page.items[-1].id, "through": page.through})

    async def on_timer(self, _: str) -> None:
        await self.flush(_LEFTOVER_AGE_MS)


def _size(entries: list[Entry]) -> int:
    return sum(len(entry.body) + OVERHEAD_BYTES for entry in entries)
