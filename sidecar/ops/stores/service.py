"""Reads the stores, and forecasts when each is full."""

import math
from typing import NamedTuple

import msgspec

from sidecar.core.formats.durations import LONGEST, describe_duration, milliseconds
from sidecar.core.formats.times import format_time, parse_time
from sidecar.core.journal.status import Status
from sidecar.core.kernel import Kernel
from sidecar.core.log.copies import RECORDS_SHARE
from sidecar.core.nats.audit_retention import audit_retention_of
from sidecar.core.nats.label import SHORTER_DEDUP, dedup_window_of, label_of
from sidecar.core.nats.sizes import CHUNKS_SHARE, PUBLISHERS_SHARE, describe_size
from sidecar.core.nats.stream import BRIM, StreamInfo
from sidecar.messaging.artifacts import bucket
from sidecar.ops.stores import store
from sidecar.ops.stores.forecast import DAY, Sample, Usage
from sidecar.ops.stores.models import Store

_SHARES = {"log": PUBLISHERS_SHARE, "audit": BRIM, "copies": RECORDS_SHARE, "artifacts": CHUNKS_SHARE, "redis": 1}
_SHARES |= {"blobs": CHUNKS_SHARE, "archive": CHUNKS_SHARE, "output": math.inf}  # which never refuses
_PREFIXES = {"log": "SIDECAR_LOG", "audit": "SIDECAR_AUDIT", "artifacts": "SIDECAR_ARTIFACT"}
_WITHOUT_RETENTION = {
    "copies": "Retry or drop dead letters, or raise SIDECAR_LOG_MAX_BYTES, of which the copies get a quarter.",
    "redis": "Raise maxmemory, or work off backlogs, drop dead letters and delete state.",
    "journal": "Raise SIDECAR_JOURNAL_MAX_BYTES, or work off backlogs, drop dead letters and purge state.",
    "blobs": "Raise SIDECAR_BLOB_MAX_BYTES, finish work that waits, or shorten SIDECAR_RUN_RETENTION.",
    "archive": "Raise SIDECAR_ARCHIVE_MAX_BYTES, or shorten SIDECAR_RUN_RETENTION.",
    "output": "Raise SIDECAR_OUTPUT_MAX_BYTES.",
}
_decode_samples = msgspec.json.Decoder(dict[str, Sample]).decode


class _Keeping(NamedTuple):
    """For how many seconds a store keeps its data, if age removes any."""

    seconds: float | None
    advice: str


class _Survey(NamedTuple):
    reading: store.Reading
    streams: dict[str, StreamInfo]
    journal: Status

    @property
    def samples(self) -> dict[str, Sample]:
        now, memory = self.reading.now / 1000, self.reading.memory
        states = {name: info.state for name, info in self.streams.items()}
        samples = {name: Sample(now, it.bytes, it.first_seq, it.last_seq) for name, it in states.items()}
        if memory is not None:
            samples["redis"] = Sample(now, memory)
        if self.journal.phase == "open" and self.journal.base:
            # Its stream swells and shrinks with each snapshot. What fills the journal is the live data.
            samples["journal"] = Sample(now, self.journal.base.size)
        return samples

    def room(self, name: str) -> tuple[int | None, float]:
        """A store's limit, and the bytes at which it refuses."""
        if name == "journal":
            return self.journal.snapshot_limit, 0 if self.journal.full else self.journal.snapshot_limit
        info = self.streams.get(name)
        limit = max(info.config["max_bytes"] if info else self.reading.max_memory, 0) or None
        return limit, 0 if name in self.reading.refusing else (limit or math.inf) * _SHARES[name]


class StoreService:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    async def record_sample(self, position: int) -> None:
        sample = msgspec.json.encode((await self._survey()).samples).decode()
        await self._kernel.scripts.call(store.RECORD, {"position": position, "sample": sample})

    async def _survey(self) -> _Survey:
        streams = self._kernel.streams
        reading = await store.read(self._kernel.scripts)
        infos = {"log": await streams.log.require_info(), "audit": await streams.audit.require_info()}
        infos["copies"] = await streams.copies.require_info()
        if artifacts := await streams.artifacts.info():
            infos["artifacts"] = artifacts
        infos |= await streams.optional_infos(infos["log"])
        infos.pop("regions", None)  # it keeps as much as it may; `GET /v1/regions` shows what matters
        return _Survey(reading, infos, await self._kernel.journal.status())

    async def forecasts(self) -> list[Store]:
        survey = await self._survey()
        reading, history = survey.reading, list(map(_decode_samples, survey.reading.samples))
        waited = await self._backlog_age(reading)
        stores = []
        for name, now in survey.samples.items():
            info = survey.streams.get(name)
            limit, capacity = survey.room(name)
            oldest = parse_time(info.state.first_ts) if info and info.state.messages else None
            earlier = [it[name] for it in history if name in it]
            kept, advice = _keeping(name, survey, waited)
            usage = Usage(now, capacity, earlier, oldest, kept)
            rate, left = usage.forecast()
            full_in = math.ceil(left) if left < LONGEST else None
            if name == "log":
                advice = _dedup_advice(usage, survey.streams["log"], advice)
            stores.append(
                Store(
                    name,
                    now.bytes,
                    limit,
                    when_full="drop_oldest" if name in (*reading.drops_oldest, "output") else "refuse",
                    bytes_per_day=None if rate is None else round(rate * DAY),
                    full_in=full_in,
                    full_at=None if full_in is None else format_time(reading.now + milliseconds(full_in)),
                    advice=None if full_in is None else advice,
                )
            )
        return stores

    async def _backlog_age(self, reading: store.Reading) -> float:
        """How long the oldest event that a queue needs has been in the log."""
        message = await self._kernel.streams.log.ask_leader(seq=reading.backlog[1]) if reading.backlog else None
        return reading.now / 1000 - message.time if message and message.time else 0


def _keeping(name: str, survey: _Survey, waited: float) -> _Keeping:
    if name in _WITHOUT_RETENTION:
        return _Keeping(None, _WITHOUT_RETENTION[name])
    prefix, info, dedup = _PREFIXES[name], survey.streams[name], dedup_window_of(survey.streams["log"])
    # The retention, and the least that is kept when the oldest is dropped.
    if name == "log":
        retention, least = max(label_of(info).retention, dedup), dedup
    elif name == "audit":
        retention, least = audit_retention_of(info) or math.inf, max(waited, 1)
    else:
        retention = bucket.label_of(info).retention
        least = min(retention, dedup)
    drops, backlog = name in survey.reading.drops_oldest, survey.reading.backlog
    if backlog and name == "log" and waited > (least if drops else retention):
        return _Keeping(math.inf, f"It is held by {backlog[0]}. Work that off, or raise {prefix}_MAX_BYTES.")
    if not drops:
        advice = f"Raise {prefix}_MAX_BYTES, shorten {prefix}_RETENTION, or set {prefix}_WHEN_FULL=drop_oldest."
        return _Keeping(retention, advice)
    if backlog and name == "audit":
        advice = f"A recovery would need it for {backlog[0]}. Work that off, or raise {prefix}_MAX_BYTES."
        # A backlog that has waited out the dedup window is taken to stay.
        return _Keeping(retention if waited > dedup else min(least, retention), advice)
    return _Keeping(least, f"What it holds is still needed. Raise {prefix}_MAX_BYTES.")


def _dedup_advice(usage: Usage, log: StreamInfo, otherwise: str) -> str:
    """Neither a shorter retention nor dropping helps a log that the dedup window alone fills."""
    window = dedup_window_of(log)
    is_all_needed = usage.now.time - (usage.oldest or 0) < window
    needed = max((usage.forecast().bytes_per_second or 0) * window, usage.now.bytes if is_all_needed else 0)
    if needed < usage.capacity:
        return otherwise
    advice = (
        f"The dedup window of {describe_duration(window)} alone fills it, and nothing within that is dropped. "
        f"Raise SIDECAR_LOG_MAX_BYTES above {describe_size(needed / PUBLISHERS_SHARE)}, or {SHORTER_DEDUP}."
    )
    return f"{otherwise} {advice}" if usage.kept == math.inf else advice
