"""Holds Redis against the journal whenever the gate checks, and mends whichever of the two is behind."""

import asyncio
import logging
import time
from collections.abc import Callable

from sidecar.core import timing
from sidecar.core.errors import BackendUnavailable
from sidecar.core.journal import JOURNAL
from sidecar.core.journal.appender import Appender
from sidecar.core.journal.messages import End, JournalStream, damaged
from sidecar.core.journal.rebuilder import MessageMissing, Rebuilder, progress
from sidecar.core.journal.rivals import Rivals
from sidecar.core.journal.status import READ, START, WIPE, Status
from sidecar.core.nats.stream import StreamInfo
from sidecar.core.nats.streams import Streams
from sidecar.core.redis.link import RedisLink
from sidecar.core.redis.scripts import Scripts

log = logging.getLogger(__name__)

Report = Callable[[str], None]

_RIVAL = (
    "Another Redis server is serving this namespace, and this one has been shut out of its journal. "
    "See that SIDECAR_REDIS_URL leads to the same primary at every sidecar."
)
_NO_LIMIT = 2**52


class _Closed(Exception):
    """Redis cannot open yet. Its argument says why."""


def limit_of(info: StreamInfo) -> int:
    return int(info.config["max_bytes"]) if info.config["max_bytes"] > 0 else _NO_LIMIT


class Journal:
    def __init__(
        self,
        scripts: Scripts,
        redis: RedisLink,
        streams: Streams,
        stream: JournalStream,
        appender: Appender,
        rebuilder: Rebuilder,
        rivals: Rivals,
    ) -> None:
        self.stream = stream
        self._scripts = scripts
        self._redis = redis
        self._streams = streams
        self._appender = appender
        self._rebuilder = rebuilder
        self._rivals = rivals
        self._checking = asyncio.Lock()
        self._next_reconnect = 0.0

    @property
    def is_closed(self) -> bool:
        """As of Redis's last reply."""
        return self._appender.phase == "closed"

    @property
    def is_recording(self) -> bool:
        return self._appender.phase == "open"

    def forget(self) -> None:
        """Neither backend knows of a journal any more."""
        self._appender.generation, self._appender.phase = 0, "none"

    async def status(self) -> Status:
        return await self._scripts.call(READ, {}) if JOURNAL.feature in self._scripts.program.features else Status()

    async def reconcile(self, epoch: str | None, report: Report = lambda _: None) -> str | None:
        """Why Redis must stay closed, if it must. `epoch` is the log's, and `report` hears of a rebuild's progress."""
        async with self._checking:
            try:
                while not await self._check(epoch, report):
                    pass
            except _Closed as closed:
                return str(closed)
        return None

    async def _check(self, epoch: str | None, report: Report) -> bool:
        """False if it has changed something, and must look again."""
        # Redis first: whatever it has taken in by now, a whole stream must have when it is read next.
        status = await self.status()
        info = await self._info(status)
        end = await self.stream.end(info)
        if end and end.head.epoch != (epoch or status.epoch):
            end = None  # from before a recovery, or of an earlier namespace of this name
        is_newer = end is not None and end.head.generation > status.generation
        if status.phase in ("none", "off") and not is_newer:
            self._appender.generation = status.generation
            return True

        if info and end and end.head.generation == status.generation and status.position is not None:
            if status.position <= end.position and not await self._has_diverged(status, end):
                if status.phase == "open":
                    return await self._confirm(status, end, info)
                await self._yield_to_rival(status, end)
                await self._catch_up(status, end, info, report)
                return False
            is_newer = status.position <= end.position
        elif end and end.head.generation == status.generation:
            is_newer = True  # Redis is from before this generation's first record, or is starting it now

        if end:
            await self._yield_to_rival(status, end)
        if info and end and (is_newer or not status.is_whole) and await self._wipe(status, end, info):
            return False
        if not status.is_whole:
            await self._discard(status)
            return False
        if epoch and status.epoch == epoch:
            await self.start(status, end)
            return False
        # The log is lost too, or Redis is and the journal has no snapshot. The gate says that a recovery is needed.
        self._appender.generation = status.generation
        return True

    async def _info(self, status: Status) -> StreamInfo | None:
        stream = self.stream.stream
        if status.phase == "off":
            stream.reach.forget()
        elif status.position:
            stream.reach.expect(status.position)
        try:
            return await stream.info()
        except BackendUnavailable as outage:
            # The other streams have just answered, and NATS meets a missing right with silence.
            raise type(outage)(f"{outage.detail} Has the NATS user the rights to {stream.name}?") from outage

    async def _has_diverged(self, status: Status, end: End) -> bool:
        if status.diverged or not status.head:
            return bool(status.diverged)
        head = end.head if status.position == end.position else await self.stream.head_at(status.position or 0)
        return head is not None and head.id != status.head

    async def _confirm(self, status: Status, end: End, info: StreamInfo) -> bool:
        """Have an open Redis take in what the stream has beyond it. Usually those are appends that are under way."""
        info = await self._streams.resize_journal(info)
        status = await self._scripts.call(READ, {"limit": limit_of(info)})
        while status.phase == "open" and (position := (status.position or 0) + 1) <= end.position:
            head = await self.stream.head_at(position)
            status = await self._scripts.call(READ, {"stored_at": position, "stored": head})
            if head is None and status.position == position - 1 and not await self._wipe(status, end, info):
                await self.start(status, end)
            if head is None:
                return False
        self.stream.stream.reach.mend()
        self._appender.generation = status.generation
        return status.phase == "open"

    async def _yield_to_rival(self, status: Status, end: End) -> None:
        """Only the successor of the Redis that wrote last may shut that out while it is being served."""
        term = end.head.term
        if term in (status.term, status.parent) or not await self._rivals.is_served(term):
            return
        if (await self.status()).term == term:
            raise _Closed(progress(status, end.position))  # another sidecar has begun on this same Redis
        if time.monotonic() >= self._next_reconnect:
            self._next_reconnect = time.monotonic() + timing.RIVAL_RECONNECT_SECONDS
            self._redis.drop(_RIVAL)  # sentinels, a cluster or a name may lead to the other by now
        raise _Closed(_RIVAL)

    async def _catch_up(self, status: Status, end: End, info: StreamInfo, report: Report) -> None:
        rebuilder, term = self._rebuilder, status.term
        status = await rebuilder.step(status)
        if status.phase != "closed" or status.term != term or not term:
            return
        if not rebuilder.is_ours(status):
            raise _Closed(progress(status, end.position))
        last = end.position
        if end.head.term != term:
            last = await self.stream.mark(end.head.epoch, status.generation, term)
        try:
            status = await rebuilder.replay(status, last, report)
        except MessageMissing:
            status = await self.status()
            base = await self.stream.base(status.generation)
            if base and base.position <= (status.position or 0) + 1:
                raise damaged("one of its messages is missing") from None
            if not await self._wipe(status, end, info):
                await self.start(status, end)
            return
        while rebuilder.is_ours(status) and status.is_marked and status.is_whole and not status.diverged:
            status = await rebuilder.step(status, opens=True)
        if rebuilder.is_ours(status) and status.position == last and not status.is_whole and not status.diverged:
            raise damaged("its snapshot has no end")

    async def _wipe(self, status: Status, end: End, info: StreamInfo) -> bool:
        """Begin a rebuild from the last snapshot. False if there is none."""
        base = await self.stream.base(end.head.generation)
        if base is None:
            return False
        if status.diverged and status.is_wiped and status.first_replayed == base.position - 1:
            raise damaged(status.diverged)  # that very rebuild has just failed
        args = {"generation": end.head.generation, "parent": end.head.term, "base": base, "limit": limit_of(info)}
        after = await self._scripts.call(WIPE, {"seen": status.seen, **args})
        if after.phase == "closed" and not self._rebuilder.is_ours(after):
            raise _Closed(progress(after, end.position))
        return True

    async def _discard(self, status: Status) -> None:
        """The journal was lost amid a rebuild, and a part of a namespace is of no use."""
        if not (status.is_wiping and status.position is None):
            status = await self._scripts.call(WIPE, {"seen": status.seen})
        status = await self._rebuilder.wipe(await self._rebuilder.step(status))
        if status.phase == "closed":
            raise _Closed("What an unfinished rebuild has left in Redis is being removed.")

    async def ensure_stream(self) -> StreamInfo:
        if info := await self.stream.stream.info():
            return await self._streams.resize_journal(info)
        return await self.stream.create(*await self._streams.journal_layout())

    async def start(self, status: Status, end: End | None) -> None:
        """Start the journal afresh from this Redis. It is of use once its first snapshot is stored."""
        limit = limit_of(await self.ensure_stream())
        if status.phase != "starting" or (
            end and end.head.generation >= status.generation and end.head.id != status.term
        ):
            if status.position is not None:
                log.warning("NATS has lost the journal, which is started afresh from what Redis has")
            above = max(self._appender.generation, end.head.generation if end else 0)
            status = await self._scripts.call(START, {"seen": status.seen, "limit": limit, "above": above})
        if status.phase != "starting" or not (status.epoch and status.term):
            return
        stream = self.stream.stream
        marked_at = await self.stream.mark(status.epoch, status.generation, status.term)
        seen = status.seen
        while status.seen == seen and status.epoch:
            status = await self._scripts.call(START, {"seen": seen, "limit": limit, "marked_at": marked_at})
        stream.reach.mend()
        if status.head == seen["term"] and status.position == marked_at:
            await stream.purge_below(marked_at)
