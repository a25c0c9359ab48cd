"""Drops the audit trail's oldest blocks, but none that a recovery would read."""

import math

from sidecar.core import timing
from sidecar.core.formats.times import parse_time
from sidecar.core.kernel import Kernel
from sidecar.core.nats.audit_retention import expire_audit, restore_audit_retention
from sidecar.core.nats.sizes import excess_bytes, first_after_excess
from sidecar.messaging.queues.upkeep import fingerprint_of, read_checkpoint, take_survey

# NATS expires them one by one, and answers only then. A busy trail gains about 150 in a minute.
_MOST_BLOCKS = 5000


class TrailTrimmer:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._streams = kernel.streams

    async def run_once(self) -> int:
        """Returns how many blocks went."""
        streams = self._streams
        info = await restore_audit_retention(streams.audit)
        if not excess_bytes(info):
            return 0
        position = min(first_after_excess(info), info.state.first_seq + _MOST_BLOCKS)
        first_kept = await streams.audit.ask_leader(seq=position, next_by_subj=">")
        now = await self._kernel.copies.write_note("clock", b"")
        # The margin is for the blocks that come of age while the retention is short.
        margin = max(self._kernel.ticker.upkeep_period, timing.BACKEND_DEADLINE_SECONDS)
        needed = min(now, await self._needed_since(now)) - margin
        moment = min(first_kept.time or 0, needed) if first_kept else 0
        if await streams.audit.last_before(moment, info.state) < info.state.first_seq:
            return 0
        after = await expire_audit(streams.audit, moment, now)
        await self._trim_index(parse_time(after.state.first_ts) if after.state.messages else moment)
        return after.state.first_seq - info.state.first_seq

    async def _needed_since(self, now: float) -> float:
        """A recovery skips what the trail shows as acked, from the oldest event that it queues again."""
        checkpoint = await read_checkpoint(self._kernel.copies)
        survey = await take_survey(self._kernel.scripts)
        behind = dict(survey.items).values()
        finished = min(checkpoint.watermark, *checkpoint.behind.values(), survey.watermark, *behind)
        oldest = await self._streams.log.ask_leader(seq=finished + 1, next_by_subj=">")
        since = (oldest.time or 0) if oldest else math.inf
        if fingerprint_of(survey) != survey.checkpointed:
            # A subscription that is newer than the checkpoint is queued again from its start.
            since = min(since, now - (survey.now / 1000 - checkpoint.taken / 1e6))
        return since

    async def _trim_index(self, moment: float) -> None:
        """A segment is written after its last block, so one from before `moment` names only blocks that are gone."""
        index = self._streams.index
        if info := await index.info():
            await index.purge_below(await index.last_before(moment, info.state) + 1)
