"""Once a minute, by one sidecar: checkpoint how far the queues have got, and trim the log."""

from collections.abc import Awaitable, Callable

import msgspec
from msgspec import Struct

from sidecar.core.formats.names import digest
from sidecar.core.kernel import Kernel
from sidecar.core.log.copies import Copies
from sidecar.core.nats.label import dedup_window_of, label_of
from sidecar.core.nats.sizes import excess_bytes, first_after_excess
from sidecar.core.nats.stream import StreamInfo
from sidecar.core.redis.scripts import Scripts
from sidecar.core.tasks.ticker import Tick
from sidecar.messaging.queues import store
from sidecar.messaging.queues.models import Subscription

CHECKPOINT = "checkpoint"


class Checkpoint(Struct):
    """Where a recovery starts to read the log, if Redis is lost."""

    taken: int = 0  # a fence
    watermark: int = 0
    behind: dict[str, int] = {}

    def finished_through(self, subscription: Subscription) -> int:
        record = subscription.record
        if int(record.created) > self.taken:
            return record.start_after
        return max(record.start_after, self.behind.get(record.incarnation, self.watermark))


async def read_checkpoint(copies: Copies) -> Checkpoint:
    return msgspec.json.decode(await copies.read_note(CHECKPOINT) or b"{}", type=Checkpoint)


async def take_survey(scripts: Scripts) -> store.Survey:
    # A subscription only moves on, so what later pages find holds for the first page's watermark too.
    survey, *others = await scripts.pages(store.SURVEY, {})
    for page in others:
        survey.items += page.items
        survey.waiting += page.waiting
        survey.needed_from = min(survey.needed_from, page.needed_from)
    return survey


def fingerprint_of(survey: store.Survey) -> str:
    """Changes when the checkpoint would."""
    return digest(survey.version, str(survey.watermark), str(sorted(survey.items)))


class Upkeep:
    def __init__(self, kernel: Kernel) -> None:
        # Awaited with the subscriptions whose waiting work alone keeps the log from being trimmed to a floor.
        self.on_held: list[Callable[[list[str], int], Awaitable[None]]] = []
        self._kernel = kernel

    async def reconcile(self, tick: Tick) -> None:
        if tick.report.upkeep:
            await self.run_once(tick.log, "log" in tick.report.drops_oldest)

    async def run_once(self, info: StreamInfo, drops_oldest: bool = False) -> None:
        scripts = self._kernel.scripts
        survey = await take_survey(scripts)
        wanted = await self._wanted_floor(survey, info, drops_oldest) if survey.waiting else 0
        if held := [name for name, sequence in survey.waiting if sequence < wanted]:
            for release in self.on_held:
                await release(held, wanted)
            survey = await take_survey(scripts)
        if floor := await self._trim(survey, info, drops_oldest):
            await scripts.call(store.RECORD_UPKEEP, {"floor": floor, "version": survey.version})
        if written := await self._checkpoint(survey):
            await scripts.call(store.RECORD_UPKEEP, {"checkpointed": written})

    async def _trim(self, survey: store.Survey, info: StreamInfo, drops_oldest: bool) -> int | None:
        """Purge to the floor that was recorded last time, and return a higher one if there is one."""
        stream = self._kernel.log.stream
        if survey.floor > info.state.first_seq:
            # Not at once: if Redis loses its last writes, the acks that allowed this floor may go with them.
            if survey.floor_age_ms / 1000 < self._kernel.ticker.upkeep_period * 0.9:
                return None
            if await self._kernel.streams.is_being_saved():
                return None
            await stream.purge_below(min(survey.floor, survey.needed_from))
            info = await self._kernel.log.info()
        if survey.needed_from <= max(survey.floor, info.state.first_seq):
            return None
        floor = min(await self._wanted_floor(survey, info, drops_oldest), survey.needed_from)
        return floor if floor > max(survey.floor, info.state.first_seq) else None

    async def _wanted_floor(self, survey: store.Survey, info: StreamInfo, drops_oldest: bool) -> int:
        """The first sequence to keep, if no queue needed any."""
        stream = self._kernel.log.stream
        # NATS forgets a purged event's identity at its next restart, so the dedup window is kept too.
        now, dedup_window = survey.now / 1000, dedup_window_of(info)
        floor = await stream.last_before(now - max(label_of(info).retention, dedup_window), info.state) + 1
        if drops_oldest and excess_bytes(info):
            in_window_from = await stream.last_before(now - dedup_window, info.state) + 1
            floor = max(floor, min(first_after_excess(info), in_window_from))
        return min(floor, survey.watermark)

    async def _checkpoint(self, survey: store.Survey) -> str | None:
        fingerprint = fingerprint_of(survey)
        if fingerprint == survey.checkpointed:
            return None
        # An event counts as finished only once what came of it, emits or a dead letter, is in JetStream too.
        await self._kernel.intake.flush()
        if not await self._kernel.copies.flush():
            return None
        checkpoint = Checkpoint(int(survey.taken), survey.watermark, dict(survey.items))
        await self._kernel.copies.write_note(CHECKPOINT, msgspec.json.encode(checkpoint))
        return fingerprint
