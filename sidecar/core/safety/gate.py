"""Fail closed: dispatch is open only while both backends answer and agree that nothing is lost."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from contextlib import suppress

from sidecar.core import timing
from sidecar.core.errors import OUTAGES, BackendUnavailable
from sidecar.core.journal import JOURNAL
from sidecar.core.journal.journal import Journal
from sidecar.core.log.log import Log
from sidecar.core.namespace import Level, random_id
from sidecar.core.nats.label import UNFINISHED_RESTORE, label_of
from sidecar.core.nats.link import NatsLink
from sidecar.core.nats.stream import StreamInfo, Unsettled
from sidecar.core.nats.streams import Streams
from sidecar.core.redis.link import NO_REDIS, RedisLink
from sidecar.core.redis.replication import Unconfirmed
from sidecar.core.redis.script_protocol import Script
from sidecar.core.redis.scripts import Scripts
from sidecar.core.safety.diagnosis import LOSSES, Diagnosis, Finding, Record, diagnose
from sidecar.core.tasks.background import happens_within, pauses

log = logging.getLogger(__name__)

_CREATE = Script("create_namespace", str, ungated=True)
_OPEN = Script("open_namespace", bool, ungated=True)
_MARK_CUT = Script("mark_log_cut", bool, ungated=True)
_RAISE_LEVEL = Script("raise_level", bool, ungated=True)
RECOPY = Script("recopy_records", bool, ungated=True)

_CHECKING = "The backends are being checked."
_RECOVER = "Nothing is dispatched until `sidecar recover` has been run."
_OTHER_FORMAT = "The namespace is stored in a format that this release does not read: {}. Upgrade the sidecar."
RESTORING = "A restore has begun and not yet finished. If it was interrupted, run `sidecar restore` again."
_EVICTING = "Redis may evict keys (maxmemory-policy is {}), which would lose work. Set it to noeviction."
_FORBIDDEN = "The Redis user may not run {}, so a script could stop halfway. docs/guides/security.md has the rights."
_ELECTION_SECONDS = 10.0


class Gate:
    def __init__(
        self, nats: NatsLink, redis: RedisLink, scripts: Scripts, streams: Streams, event_log: Log, journal: Journal
    ) -> None:
        self.reason: str | None = _CHECKING  # why it is closed
        self.reached = False
        self.level = Level()  # as both backends had it when they last agreed
        self.on_change: list[Callable[[], None]] = []
        # Awaited in each check that finds the namespace whole. An outage in one keeps the gate closed.
        self.before_opening: list[Callable[[], Awaitable[None]]] = []
        self._nats = nats
        self._redis = redis
        self._scripts = scripts
        self._streams = streams
        self._log = event_log
        self._journal = journal
        self._log_fault: str | None = _CHECKING
        self._log_is_cut = False
        self._was_whole = False
        self._unsettled_since: float | None = None
        self._aligning = asyncio.Lock()
        self._stale = asyncio.Event()
        self._checked = asyncio.Event()
        self._last_logged: str | None = _CHECKING
        for stream in streams.vital:
            stream.on_missing.append(self.suspect_if_open)

    @property
    def log_fault(self) -> str | None:
        """Why what needs NATS alone is refused."""
        return self._log_fault if self.reason else None

    def suspect(self) -> None:
        """Close until the backends have been checked again."""
        self._stale.set()
        self._checked.clear()
        if self._nats.fault:
            self._log_fault = self._nats.fault
        fault = self._nats.fault or self._redis.fault or self._scripts.unconfirmed
        self._set_reason(fault or self.reason or _CHECKING)

    def suspect_if_open(self) -> None:
        if self.reason is None:
            self.suspect()

    async def require_open(self) -> None:
        if self.reason:
            if not (self._nats.fault or self._redis.fault or self._scripts.unconfirmed):
                await happens_within(self._checked, timing.GATE_WAIT_SECONDS)
            if self.reason:
                raise BackendUnavailable(self.reason)

    async def require_log(self) -> None:
        """For what needs NATS alone."""
        if self.reason:
            if not self._nats.fault and (self._log_fault or not (self._redis.fault or self._scripts.unconfirmed)):
                await happens_within(self._checked, timing.GATE_WAIT_SECONDS)
            if self._log_fault:
                raise BackendUnavailable(self._log_fault)

    async def require_redis(self) -> None:
        """For what needs Redis alone. Its scripts still check the epoch."""
        if self.reason and not (self._nats.fault and self._was_whole):
            await self.require_open()

    async def recheck(self) -> None:
        """Check now, and fail unless all is well."""
        self.suspect()
        await self.require_open()

    async def run(self) -> None:
        waits = pauses(0.2, 2)
        while True:
            self._stale.clear()
            try:
                reason = await self._check()
            except OUTAGES as outage:
                reason = outage.detail
                self._log_fault = self._log_fault and reason
                if isinstance(outage, Unsettled):
                    self._note_unsettled(reason)
            else:
                self._unsettled_since = None
            if self._stale.is_set():
                continue
            self._checked.set()
            self._set_reason(reason)
            if reason is None:
                waits = pauses(0.2, 2)
                await self._stale.wait()
            else:
                await happens_within(self._stale, next(waits))

    def _note_unsettled(self, reason: str) -> None:
        # A server that is cut off from its cluster goes on answering, while the others may be well.
        self._unsettled_since = self._unsettled_since or time.monotonic()
        if time.monotonic() - self._unsettled_since > _ELECTION_SECONDS:
            self._unsettled_since = None
            self._nats.leave(reason)

    async def _check(self) -> str | None:
        if not self._redis.fault:
            with suppress(Unconfirmed):
                return await self._check_both()
        fault = self._redis.fault or self._scripts.unconfirmed or _CHECKING
        if self._log_fault and not self._log_is_cut:
            await self._check_log_alone(fault)
        return self._nats.fault or fault

    async def _check_both(self) -> str | None:
        seen = self._log.highest_seen
        diagnosis = await self.align_level()
        self.reached = True
        if not _has_journal(diagnosis):
            self._journal.forget()
        else:
            if self._log_fault and (self._journal.is_closed or diagnosis.finding is Finding.REDIS_LOST):
                await self._check_log_alone(_CHECKING)  # publishing goes on during a rebuild
            # Redis may be emptied after the journal has been looked at, and that loss needs no recovery either.
            for _ in range(2):
                if closed := _unfit(diagnosis.record) or await self.rebuild(diagnosis, self._show_progress):
                    return closed
                diagnosis = await self.align_level()
                if diagnosis.finding is not Finding.REDIS_LOST:
                    break
        unfit = _unfit(diagnosis.record)
        # Both empty is a first start, unless this sidecar has seen the namespace whole.
        if diagnosis.finding is Finding.NEW and (self._scripts.epoch is None or diagnosis.record.epoch):
            if unfit:
                self._log_fault = unfit
                return unfit
            await self.create_namespace()
            diagnosis = await diagnose(self._scripts, self._streams)
        await self._follow_log(diagnosis.streams.log, seen)
        if diagnosis.finding is Finding.WHOLE and not unfit:
            for prepare in self.before_opening:
                await prepare()
        return await self._conclude(diagnosis) or unfit

    async def rebuild(self, diagnosis: Diagnosis, report: Callable[[str], None] = lambda _: None) -> str | None:
        """Have Redis and the journal agree, if the namespace has one. Returns why they do not yet."""
        if not _has_journal(diagnosis):
            return None
        self._scripts.run_features(diagnosis.level.features)
        log_info = diagnosis.streams.log
        return await self._journal.reconcile(label_of(log_info).epoch if log_info else None, report)

    def _show_progress(self, progress: str) -> None:
        self._set_reason(progress)
        self._checked.set()  # so that calls get their 503 at once

    async def align_level(self) -> Diagnosis:
        """Diagnose, after raising a backend whose level lags. Older sidecars are kept out by both."""
        async with self._aligning:  # or a diagnosis that was overtaken would put an older level back
            return await self._align_level()

    async def _align_level(self) -> Diagnosis:
        while True:
            diagnosis = await diagnose(self._scripts, self._streams)
            (finding, record, streams), level = diagnosis, diagnosis.level
            if finding is not Finding.WHOLE or self._journal.is_closed:
                return diagnosis
            assert record.epoch and streams.log
            if record.level != level:
                await self._scripts.call(_RAISE_LEVEL, {"epoch": record.epoch, **level._asdict()})
            elif label_of(streams.log).level != level:
                await self._streams.raise_level(record.epoch, level)
            else:
                self.level = level
                self._scripts.run_features(level.features)
                return diagnosis

    async def _follow_log(self, info: StreamInfo | None, seen: int) -> None:
        # Only if need be: a reset forgets what has come since `info` was read, which readers may have been given.
        if self._log_fault or info is None or info.state.last_seq < seen:
            self._log.reset(info)
        if info:
            await self._log.info()

    async def _check_log_alone(self, redis_fault: str) -> None:
        info = await self._streams.log.info()
        self._log.reset(info)
        if info is None:
            self._log_fault = f"NATS has no log for this namespace, and none can be made yet. {redis_fault}"
        else:
            level = label_of(info).level
            self._log_fault = None if self._scripts.can_run(level) else _cannot_run(level)

    async def create_namespace(self) -> None:
        # Redis picks the epoch and says "creating" meanwhile, so two first starts do not look like data loss.
        epoch = await self._scripts.call(_CREATE, {"epoch": random_id(), "format": Level().format})
        await self._streams.create(epoch, Level())
        await self._scripts.call(_OPEN, {"epoch": epoch})

    async def _conclude(self, diagnosis: Diagnosis) -> str | None:
        finding, record, streams = diagnosis
        self._log_is_cut, self._was_whole = finding is Finding.LOG_CUT, finding is Finding.WHOLE
        if finding is Finding.WHOLE:
            if streams.copies and streams.copies.state.last_seq < record.last_copy:
                await self._scripts.call(RECOPY)
            for stream in self._streams.vital:
                stream.reach.mend()
            self._scripts.epoch, self._log_fault = record.epoch, None
            return None
        if finding is Finding.LOG_CUT and record.state == "open":
            # Written down, because new events would soon make the log look long enough again.
            await self._scripts.call(_MARK_CUT, {"opened": record.opened})
        loss = LOSSES.get(finding, "Redis and NATS have both lost this namespace's data.")
        reason = _cannot_run(diagnosis.level) if finding is Finding.OTHER_FORMAT else f"{loss} {_RECOVER}"
        # A whole log can go on taking events: recovery queues them.
        self._log_fault = None if finding is Finding.REDIS_LOST and streams.log else reason
        return reason

    def _set_reason(self, reason: str | None) -> None:
        was_open, self.reason = self.reason is None, reason
        is_expected = reason and ("not been reached yet" in reason or reason == NO_REDIS)
        gist = reason and reason.rstrip("0123456789%.")  # a rebuild is logged once, and not at each percent
        if reason != _CHECKING and gist != self._last_logged and not is_expected:
            self._last_logged = gist
            if reason:
                log.warning("dispatch is closed", extra={"reason": reason})
            else:
                log.info("dispatch is open")
        if was_open != (reason is None):
            for callback in self.on_change:
                callback()


def _cannot_run(level: Level) -> str:
    return RESTORING if UNFINISHED_RESTORE in level.features else _OTHER_FORMAT.format(level)


def _has_journal(diagnosis: Diagnosis) -> bool:
    """Or has had one."""
    return JOURNAL.feature in diagnosis.level.features and diagnosis.finding is not Finding.OTHER_FORMAT


def _unfit(record: Record) -> str | None:
    if record.forbidden:
        return _FORBIDDEN.format(", ".join(record.forbidden))
    return _EVICTING.format(record.eviction_policy) if record.eviction_policy else None
