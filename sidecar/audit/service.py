"""Moves audit records from Redis to the audit stream, in blocks and off the reply path."""

from collections.abc import AsyncIterator
from typing import Any

from msgspec import Struct

from sidecar.audit.blocks import Block, ChainHead
from sidecar.core.copies import MARK_FULL
from sidecar.core.kernel import Kernel
from sidecar.core.script_protocol import Script
from sidecar.core.stream import Overtaken
from sidecar.core.ticker import Tick
from sidecar.errors import StorageFull

_FULL = "The audit trail is full. Raise SIDECAR_AUDIT_MAX_BYTES, or lower SIDECAR_AUDIT_RETENTION."
_BLOCKS_AT_ONCE = 16


class _Waiting(Struct):
    lines: str
    count: int
    last_id: int
    head: ChainHead = ChainHead()


_DRAIN = Script[_Waiting | None]("drain_audit", _Waiting | None)


class AuditService:
    def __init__(self, kernel: Kernel) -> None:
        self._scripts = kernel.scripts
        self._gate = kernel.gate
        self._stream = kernel.streams.audit
        self._subject = kernel.namespace.subject("audit")

    async def run_once(self, _: str = "", head: ChainHead | None = None) -> None:
        await self._gate.require_open()
        waiting = await self._scripts.call(_DRAIN, {"head": head})
        while waiting:
            head, appended = await self._append(waiting)
            waiting = await self._scripts.call(_DRAIN, {"head": head, "appended": appended})

    async def reconcile(self, tick: Tick) -> None:
        # Redis may have come back without its last writes, and with a slower clock: the stream knows where we are.
        if tick.just_opened:
            await self.run_once(head=await self._read_head())

    async def _append(self, waiting: _Waiting) -> tuple[ChainHead, bool]:
        block = Block.following(waiting.head, waiting.lines, waiting.count, waiting.last_id)
        try:
            # With the expected sequence, two drainers can neither fork the chain nor repeat a block.
            expected = {"Nats-Expected-Last-Sequence": str(waiting.head.position)}
            receipt = await self._stream.append(self._subject, block.to_body(), expected)
        except Overtaken:
            return await self._read_head() or await self._head_after_expiry(waiting.head), False
        except StorageFull:
            await self._scripts.call(MARK_FULL, {"store": "audit", "reason": _FULL})
            raise
        return block.head_at(receipt.seq), True

    async def _read_head(self) -> ChainHead | None:
        message = await self._stream.ask_leader(last_by_subj=self._subject)
        return Block.from_message(message).head_at(message.sequence) if message else None

    async def _head_after_expiry(self, known: ChainHead) -> ChainHead:
        position = (await self._stream.require_info()).state.last_seq
        return ChainHead(position, known.hash, known.last_seq, known.last_id) if position else ChainHead()

    async def records_since(self, moment: float) -> AsyncIterator[list[dict[str, Any]]]:
        """Block by block, from `moment` on NATS's clock."""
        state = (await self._stream.require_info()).state
        first = await self._stream.last_before(moment, state) + 1
        for start in range(first, state.last_seq + 1, _BLOCKS_AT_ONCE):
            for message in await self._stream.get_all(range(start, min(start + _BLOCKS_AT_ONCE, state.last_seq + 1))):
                if message:
                    yield list(Block.from_message(message).records())
