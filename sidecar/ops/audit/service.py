"""Moves audit records from Redis to the audit stream, in blocks and off the reply path, and reads them back."""

from collections.abc import AsyncIterator

from msgspec import Struct

from sidecar.core.errors import StorageFull
from sidecar.core.kernel import Kernel
from sidecar.core.log.copies import MARK_FULL
from sidecar.core.nats.audit_retention import audit_expired_before
from sidecar.core.nats.stream import Overtaken
from sidecar.core.redis.script_protocol import Script
from sidecar.core.tasks.ticker import Tick
from sidecar.ops.audit.blocks import Block, ChainHead, Record
from sidecar.ops.audit.feed import AuditFeed, TrailEnd, render
from sidecar.ops.audit.index import Index
from sidecar.ops.audit.indexer import Indexer
from sidecar.ops.audit.latest import newest_first
from sidecar.ops.audit.models import Verdict
from sidecar.ops.audit.run_index import AuditedRuns
from sidecar.ops.audit.trail import ANCHOR, Trail, positions_of
from sidecar.ops.audit.verifier import Verifier

_FULL = "The audit trail is full. Raise SIDECAR_AUDIT_MAX_BYTES, or lower SIDECAR_AUDIT_RETENTION."
# Ids follow Redis's clock, and expiry follows NATS's.
_CLOCK_SLACK_SECONDS = 60
# Where fences were when a block was appended. Its own ids do not say, since records can wait in Redis for long.
_FENCE_HEADER = "Sidecar-Fence"


class _Waiting(Struct):
    lines: str
    count: int
    last_id: int
    fence: int
    head: ChainHead = ChainHead()


_DRAIN = Script[_Waiting | None]("drain_audit", _Waiting | None)


class AuditService:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._scripts = kernel.scripts
        self._gate = kernel.gate
        self._stream = kernel.streams.audit
        self._subject = kernel.namespace.subject("audit")
        self._trail = Trail(self._stream)
        self._index = Index(kernel)
        self._end = TrailEnd(kernel, self._trail)
        self.runs = AuditedRuns(kernel, self._trail, self._index)
        self.indexer = Indexer(kernel, self._trail, self._index)

    async def run_once(self, _: str = "") -> None:
        await self._gate.require_open()
        await self._drain({})

    async def reconcile(self, tick: Tick) -> None:
        # Redis may have come back without its last writes, and with a slower clock: the stream knows where we are.
        if tick.just_opened:
            known = (await self._scripts.call(ANCHOR)).head
            await self._drain({"known": known, "head": await self._trail.head_after(known)})

    async def _drain(self, news: dict[str, object]) -> None:
        while waiting := await self._scripts.call(_DRAIN, news):
            head, appended = await self._append(waiting)
            news = {"known": waiting.head, "head": head, "appended": appended}

    async def _append(self, waiting: _Waiting) -> tuple[ChainHead, bool]:
        block = Block.following(waiting.head, waiting.lines, waiting.count, waiting.last_id)
        try:
            # With the expected sequence, two drainers can neither fork the chain nor repeat a block.
            headers = {"Nats-Expected-Last-Sequence": str(waiting.head.position), _FENCE_HEADER: str(waiting.fence)}
            receipt = await self._stream.append(self._subject, block.to_body(), headers)
        except Overtaken:
            return await self._trail.head_after(waiting.head), False
        except StorageFull:
            await self._scripts.call(MARK_FULL, {"store": "audit", "reason": _FULL})
            raise
        return block.head_at(receipt.seq), True

    def feed(self, filters: dict[str, str], after: int | None) -> AuditFeed:
        return AuditFeed(self._kernel, self._trail, self._index, self._end, filters, after)

    async def latest(self, filters: dict[str, str], before: int, limit: int) -> tuple[list[bytes], int | None]:
        """Records as JSON, newest first, and the `seq` to go on before if there are more."""
        page: list[bytes] = []
        async for record in newest_first(self._trail, self._index, filters, before):
            if len(page) == limit:
                return page, before
            page.append(render(record))
            before = record["seq"]
        return page, None

    async def verify(self, earlier_head: str | None) -> Verdict:
        # Redis first: its head is never ahead of a stream that is read later.
        anchor = await self._scripts.call(ANCHOR)
        info = await self._stream.require_info()
        expired_before = audit_expired_before(info, anchor.now / 1000)
        verifier = Verifier(anchor.head, (expired_before + _CLOCK_SLACK_SECONDS) * 1e6, earlier_head)
        async for position, message in self._trail.messages(positions_of(info.state)):
            verifier.add(position, message)
        verdict = verifier.finish()
        # Blocks that were dropped during the walk look removed.
        has_dropped = audit_expired_before(await self._stream.require_info(), anchor.now / 1000) > expired_before
        return await self.verify(earlier_head) if has_dropped and not verdict.ok else verdict

    def newest_first(self, filters: dict[str, str]) -> AsyncIterator[Record]:
        return newest_first(self._trail, self._index, filters, 0)

    async def blocks_since(self, moment: float) -> AsyncIterator[Block]:
        """From `moment` on NATS's clock."""
        state = (await self._stream.require_info()).state
        first = await self._stream.last_before(moment, state) + 1
        async for _, block in self._trail.blocks(positions_of(state, first)):
            yield block

    async def last_fence(self) -> tuple[int, float] | None:
        """Where fences were when the trail's last block was appended, and that time on NATS's clock."""
        state = (await self._stream.require_info()).state
        async for _, message in self._trail.messages(positions_of(state)[::-1]):
            if message and (block := Block.from_message(message)) and (stored_at := message.stored_at()):
                return int(message.headers.get(_FENCE_HEADER, block.header.last_id)), stored_at
        return None
