"""By one sidecar at a time: clear up after dead uploads, and remove old artifacts that nothing unfinished names.

Whatever comes to name an artifact writes its record anew first. A removal is a compare-and-set on the record as it
was before the search for names began, so one of the two fails.
"""

from contextlib import suppress

import msgspec

from sidecar.core.errors import StorageFull
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.limits import PAGE_BYTES
from sidecar.core.kernel import Kernel
from sidecar.core.nats.label import dedup_window_of
from sidecar.core.nats.sizes import excess_bytes
from sidecar.core.nats.stream import Overtaken
from sidecar.core.tasks.ticker import Tick
from sidecar.messaging.artifacts import store
from sidecar.messaging.artifacts.bucket import Bucket, Stored, label_of
from sidecar.messaging.artifacts.models import Marker, Object, shas_in, uris_in
from sidecar.messaging.offload.service import Offloader

_LONGEST_PAUSE_SECONDS = 3600
_AT_ONCE = 10_000


class Sweeper:
    def __init__(self, kernel: Kernel, bucket: Bucket, offloader: Offloader) -> None:
        self._offloader = offloader
        self._kernel = kernel
        self._scripts = kernel.scripts
        self._bucket = bucket

    async def reconcile(self, tick: Tick) -> None:
        if (tick.report.upkeep or tick.just_opened) and (info := await self._bucket.info()):
            info = await self._bucket.apply_settings(info)
            if tick.report.upkeep and info.state.messages:
                excess = excess_bytes(info) if "artifacts" in tick.report.drops_oldest else 0
                # A publish that is repeated within the dedup window must find the artifacts that it names.
                await self.run_once(label_of(info).retention, excess, dedup_window_of(tick.log))

    async def run_once(self, retention: float, excess: float, least_kept: float) -> None:
        """Remove what has outlasted `retention`, and up to `excess` bytes of what has outlasted only `least_kept`."""
        await self._clear_dead_uploads()
        kept = min(retention, least_kept) if excess else retention
        pause = min(kept / 10, _LONGEST_PAUSE_SECONDS)
        watermark = await self._scripts.call(store.BEGIN_SWEEP, {"every_ms": milliseconds(pause)})
        if watermark is None:
            return
        survey = store.Survey(min([watermark, *await self._scripts.collect(store.FINISHED, {})]), watermark)
        # However short the retention, a publish that has found its artifacts has time to reach the log.
        now = await self._now()
        moment = now - max(kept, self._kernel.ticker.upkeep_period)
        old: dict[str, Stored[Object]] = {}
        async for stored in self._bucket.objects_unused_since(moment):
            old[stored.value.name] = stored
            if len(old) == _AT_ONCE:
                excess = await self._remove_unnamed(old, survey, now - retention, excess)
                old = {}
        if old:
            await self._remove_unnamed(old, survey, now - retention, excess)

    async def remove_unless_named(self, shas: list[str]) -> int:
        """For an erasure, so whatever their age. Any event in the log counts as naming one. Returns how many went."""
        found = [await self._bucket.object(sha) for sha in shas] if shas and await self._bucket.info() else []
        objects = {stored.value.name: stored for stored in found if stored}
        named = await self._named(set(objects), store.Survey(0, 0)) if objects else set()
        removed = 0
        for sha, stored in objects.items():
            if sha not in named and not await self._scripts.call(store.IS_IN_RUN, {"sha": sha}):
                await self._remove(stored)
                removed += 1
        return removed

    async def _now(self) -> float:
        """On NATS's clock, which the bucket's times are on."""
        return await self._kernel.copies.write_note("clock", b"")

    async def _clear_dead_uploads(self) -> None:
        markers = await self._bucket.markers()
        now = await self._now() if markers else 0
        for marker, sequence, written in markers:
            if written + marker.ttl < now:
                with suppress(Overtaken):
                    # An upload that is only slow fails at its next renewal. If NATS is full, it cannot renew anyway.
                    with suppress(StorageFull):
                        await self._bucket.put_marker(Marker(marker.nuid, 0, marker.name), sequence)
                    await self._bucket.clear_up(marker)

    async def _remove_unnamed(
        self, old: dict[str, Stored[Object]], survey: store.Survey, expired: float, excess: float
    ) -> float:
        """Those used since `expired` go only while there is an excess. Returns what is left of it."""
        named = await self._named(set(old), survey)
        for sha, stored in old.items():
            if stored.time >= expired and excess <= 0:
                break
            if stored.value.deleted or not (sha in named or await self._scripts.call(store.IS_IN_RUN, {"sha": sha})):
                await self._remove(stored)
                excess -= stored.value.size
        return excess

    async def _named(self, shas: set[str], survey: store.Survey) -> set[str]:
        """Looks in the order in which an event moves, so that one on the move is met at its next place."""
        log, named = self._kernel.log, set[str]()

        def news_in(event: bytes) -> set[str]:
            return shas.intersection(shas_in(uris_in(event))) - named

        async for entry in log.scan(survey.finished_through, survey.watermark):
            if news := news_in(entry.body):
                is_unfinished = await self._scripts.collect(store.IS_UNFINISHED, {"sequence": entry.sequence})
                if is_unfinished:
                    named |= news

        async for copy in self._offloader.copies():
            named |= news_in(copy.body)

        after = "0"
        while letters := await self._scripts.call(store.LETTERS, {"after": after, "max_bytes": PAGE_BYTES}):
            bodies = [letter.body.encode() for letter in letters if letter.body]
            bodies += [entry.body for entry in await log.get([it.sequence for it in letters if not it.body])]
            named.update(*map(news_in, bodies))
            after = letters[-1].id

        await self._kernel.intake.flush()  # the outbox goes into the log
        async for entry in log.scan(survey.watermark, (await log.info()).state.last_seq):
            named |= news_in(entry.body)
        return named

    async def _remove(self, stored: Stored[Object]) -> None:
        marker = Marker(stored.value.nuid, self._kernel.ticker.upkeep_period, stored.value.name)
        await self._bucket.put_marker(marker)
        with suppress(Overtaken):
            deleted = await self._bucket.put_object(
                msgspec.structs.replace(stored.value, deleted=True), stored.sequence
            )
            await self._bucket.delete(deleted)
        await self._bucket.clear_up(marker)
