"""Holds Redis against the journal whenever the gate checks, and mends whichever of the two is behind."""

import asyncio
import logging
import time
from collections.abc import Callable

from sidecar.core import timing
from sidecar.core.journal import JOURNAL
from sidecar.core.journal.appender import Appender
from sidecar.core.journal.messages import End, JournalStream, damaged, has_gaps, is_kept, limit_of
from sidecar.core.journal.rebuilder import MessageMissing, Rebuilder, progress
from sidecar.core.journal.rivals import Rivals
from sidecar.core.journal.standing import Relation, Stored, read_stored, relate
from sidecar.core.journal.status import READ, START, WIPE, Status
from sidecar.core.nats.stream import StreamInfo
from sidecar.core.nats.streams import Streams
from sidecar.core.redis.link import RedisLink
from sidecar.core.redis.scripts import Scripts

log = logging.getLogger(__name__)

Report = Callable[[str], None]

_MOST_STEPS = 8  # a rebuild takes three or four; after these, the gate pauses before it tries again
_CHANGING = "Redis is being checked against the journal."
_RIVAL = (
    "Another Redis server is serving this namespace, and this one has been shut out of its journal. "
    "See that SIDECAR_REDIS_URL leads to the same primary at every sidecar."
)
_FOREIGN = (
    "Redis has another namespace of this name than NATS has, or one from before a recovery, and is left as it is. "
    "Check SIDECAR_REDIS_URL and SIDECAR_NATS_URL. If both are right, delete the namespace's keys to have it rebuilt."
)


class _Closed(Exception):
    """Redis cannot open yet. Its argument says why."""


def _outline(info: StreamInfo) -> tuple[int, ...]:
    """What appends leave as it is, and a purge, a deletion or a new limit does not."""
    return limit_of(info), info.state.first_seq, info.state.last_seq - info.state.messages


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
        self._found_whole: tuple[int, ...] | None = None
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

    async def looks_whole(self) -> bool:
        """Appends go on after a purge or a changed limit, so only a look at the stream shows those."""
        info = await self.stream.stream.info()
        if info and self._found_whole == (outline := _outline(info)):
            return True  # spares an idle sidecar the request to Redis
        status = await self.status()
        if status.phase != "open":
            return True
        if not (info and limit_of(info) == status.limit and (not status.base or is_kept(status.base, info))):
            return False
        self._found_whole = outline
        return True

    async def reconcile(self, epoch: str | None, report: Report = lambda _: None) -> str | None:
        """Why Redis must stay closed, if it must. `epoch` is the log's, and `report` hears of a rebuild's progress."""
        async with self._checking:
            for _ in range(_MOST_STEPS):
                try:
                    if settled := await self._step(epoch, report):
                        self._appender.generation = settled.generation
                        return None
                except _Closed as closed:
                    return str(closed)
                except MessageMissing:
                    # Otherwise it has just been purged or cut, which the next step finds.
                    if has_gaps(await self.stream.stream.require_info()):
                        raise damaged("one of its messages is missing") from None
        return _CHANGING

    async def _step(self, epoch: str | None, report: Report) -> Status | None:
        """The status once there is nothing left to do, or else None."""
        status = await self.status()
        stored = await read_stored(self.stream, status, epoch)
        relation = await relate(self.stream, status, stored)
        if relation is Relation.UNUSED:
            return status
        if stored and relation is Relation.FOLLOWS and status.phase == "open":
            return await self._confirm(stored)

        is_shut_out = stored is not None and await self._has_rival(status, stored.end)
        now = await self.status()
        if now.seen != status.seen or (now.position != status.position and relation is not Relation.FOLLOWS):
            return None  # another sidecar has moved this Redis on, so what was read may not fit together
        if is_shut_out:
            self._look_for_the_rival()
            raise _Closed(_RIVAL)
        if stored and status.epoch not in (None, stored.end.head.epoch):
            raise _Closed(_FOREIGN)

        if stored and relation is Relation.FOLLOWS:
            await self._catch_up(status, stored.end, report)
        elif stored and (relation is Relation.OUTDATED or not status.is_whole) and await self._wipe(status, stored):
            pass
        elif not status.is_whole:
            await self._discard(status)
        elif epoch and status.epoch == epoch:
            await self.start(status, stored.end if stored else None)
        else:
            return status  # the log is lost too, or Redis is and there is no snapshot: the gate asks for a recovery
        return None

    async def _confirm(self, stored: Stored) -> Status | None:
        """Have an open Redis take in what the stream has beyond it. Usually those are appends that are under way."""
        info, end = stored
        status = await self._scripts.call(READ, {"limit": limit_of(await self._streams.resize_journal(info))})
        while status.phase == "open" and status.generation == end.head.generation:
            position = (status.position or 0) + 1
            if position > end.position:
                self.stream.stream.reach.mend()
                if status.base and not is_kept(status.base, info):
                    await self.start(status, end)
                    return None
                if status.base and status.full:
                    # Not left to the timer: with no room for the tail, no sidecar opens and no timer runs.
                    if info.state.first_seq < status.base.position:
                        await self.stream.stream.purge_below(status.base.position)
                    await self._scripts.call(READ, {"purged": status.base})
                return status
            if (head := await self.stream.head_at(position)) is None:
                raise MessageMissing
            status = await self._scripts.call(READ, {"stored_at": position, "stored": head})
        return None

    async def _has_rival(self, status: Status, end: End) -> bool:
        """Only the successor of the Redis that wrote last may shut that out while it is being served."""
        return end.head.term not in (status.term, status.parent) and await self._rivals.is_served(end.head.term)

    def _look_for_the_rival(self) -> None:
        if time.monotonic() >= self._next_reconnect:
            self._next_reconnect = time.monotonic() + timing.RIVAL_RECONNECT_SECONDS
            self._redis.drop(_RIVAL)  # sentinels, a cluster or a name may lead to the other by now

    async def _catch_up(self, status: Status, end: End, report: Report) -> None:
        rebuilder, term = self._rebuilder, status.term
        status = await rebuilder.step(status)
        if status.phase != "closed" or status.term != term or not term:
            return
        if not rebuilder.is_ours(status):
            raise _Closed(progress(status, end.position) if status.has_lost_writes else _CHANGING)
        last = end.position
        if end.head.term != term:
            last = await self.stream.mark(end.head.epoch, status.generation, term)
        status = await rebuilder.replay(status, last, report)
        while rebuilder.is_ours(status) and status.is_marked and status.is_whole and not status.diverged:
            status = await rebuilder.step(status, opens=True)
        if rebuilder.is_ours(status) and status.position == last and not status.is_whole and not status.diverged:
            raise damaged("its snapshot has no end")

    async def _wipe(self, status: Status, stored: Stored) -> bool:
        """Begin a rebuild from the last snapshot. False if none has been finished."""
        info, end = stored
        base = await self.stream.base(end.head.generation)
        if base is None:
            return False
        if not is_kept(base, info):
            raise damaged("messages have been removed from it")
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
            log.warning("NATS has lost the journal amid a rebuild, so the part that Redis has is removed")
            status = await self._scripts.call(WIPE, {"seen": status.seen})
        status = await self._rebuilder.wipe(await self._rebuilder.step(status))
        if status.phase == "closed":
            raise _Closed("What an unfinished rebuild has left in Redis is being removed.")

    async def ensure_stream(self) -> StreamInfo:
        stream = self.stream.stream
        if info := await stream.info():
            info = await self._streams.resize_journal(info)
        else:
            async with self._streams.advising(for_journal=True):
                info = await self.stream.create(*await self._streams.journal_layout())
        await stream.get_all([info.state.last_seq + 1])  # fails now, and not in a rebuild, if a right is missing
        return info

    async def start(self, status: Status, end: End | None) -> None:
        """Start the journal afresh from this Redis. It is of use once its first snapshot is stored."""
        info = await self.ensure_stream()
        limit = limit_of(info)
        unseen = None if end else await self.stream.end(info)
        if unseen and unseen.head.epoch == status.epoch and unseen.head.generation > status.generation:
            return  # another sidecar has been first, perhaps on another Redis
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
