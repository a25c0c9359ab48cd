"""Holds back Redis's replies until JetStream has the records that they rest on, and appends those records."""

import asyncio
import secrets
from collections import deque
from collections.abc import Awaitable, Callable
from typing import NamedTuple

from sidecar.core import timing
from sidecar.core.errors import OUTAGES, BackendUnavailable, SidecarError
from sidecar.core.journal.messages import Head, JournalStream, head_of
from sidecar.core.nats.link import NatsLink
from sidecar.core.nats.stream import Overtaken
from sidecar.core.redis.script_protocol import JournalReport, JournalRequest, Signal
from sidecar.core.tasks.background import Background
from sidecar.core.waiting.signals import Signals

_MESSAGE_BYTES = 256 * 1024
_ENVELOPE_SHARE = 0.9  # of NATS's limit; the rest is for the message's head and the lengths of its pieces
_UNKNOWN = "The outcome is unknown; repeat the call."
_TOO_SLOW = f"NATS has not stored it in time. {_UNKNOWN}"
_CHECKED = f"Redis is being checked against the journal. {_UNKNOWN}"


class _Held(NamedTuple):
    last: int  # the last piece of the tail when the batch ended
    release: Callable[[], Awaitable[None]]
    fail: Callable[[SidecarError], None]


class Appender:
    def __init__(self, link: NatsLink, journal: JournalStream, signals: Signals, background: Background) -> None:
        # The highest that Redis has shown, so that a Redis from before it takes no calls.
        self.generation = 0
        self.phase = "none"
        self.term: str | None = None
        # Set while there is something to tell or ask Redis, if need be in a batch without calls.
        self.needs_batch = False
        self.on_needs_batch: list[Callable[[], None]] = []
        self.on_suspicion: list[Callable[[], None]] = []
        self._link = link
        self._journal = journal
        self._signals = signals
        self._background = background
        self._batch_number = secrets.randbits(63)
        self._held: deque[_Held] = deque()
        self._stored = 0
        self._history = 0  # rises when the numbers of pieces may have come to mean others
        self._obstacle = ""  # why the last append failed
        self._unawaited = 0  # the last piece of a batch that did not wait, such as a claim's
        self._progress_at = 0.0
        self._is_appending = False
        self._appended: tuple[int, Head] | None = None
        self._must_flush = False
        self._flushing: asyncio.TimerHandle | None = None
        self._watching: asyncio.TimerHandle | None = None
        signals.on("journal_stored", lambda news: self._background.errand(self._note_stored(*news)))

    @property
    def fault(self) -> str | None:
        """Why calls are refused before they run: what they wrote could not be stored."""
        return self._link.fault if self.phase == "open" else None

    def request(self) -> JournalRequest:
        self._batch_number += 1
        can_append = not (self._is_appending or self._link.fault)
        most_bytes = min(_MESSAGE_BYTES, int(self._link.max_payload * _ENVELOPE_SHARE))
        request = JournalRequest(
            f"{self._batch_number:016x}", self.generation, most_bytes, can_append, self._must_flush
        )
        if self._appended:
            request.stored_at, request.stored = self._appended
        # If this batch is lost, the next append finds its place taken, and confirms what is there.
        self._appended, self._must_flush, self.needs_batch = None, False, False
        return request

    def put_back(self, request: JournalRequest) -> None:
        """Redis has not run the batch, so the next one must say the same."""
        self._must_flush = self._must_flush or request.waits
        if request.stored_at and isinstance(request.stored, Head):
            self._appended = self._appended or (request.stored_at, request.stored)

    async def follow(self, report: JournalReport, is_routine: bool) -> None:
        """Take note of a batch's reply, before that is held or used."""
        if report.term != self.term:
            if report.phase == "off":
                await self._release(float("inf"))
            self.forget_pieces(BackendUnavailable(_CHECKED))
            self.term = report.term
        was_open, self.phase = self.phase == "open", report.phase
        if report.generation > self.generation:
            self.generation = report.generation
            self._journal.stream.reach.forget()  # the stream may have been made anew
        if report.phase != "open":
            if was_open and report.phase == "closed":
                self._suspect()
            return
        self._obstacle = report.no_room or self._obstacle
        if report.message:
            self._is_appending = True
            self._background.errand(self._append(bytes(report.message), report.position, self._history))
        if report.tell:
            news = (report.term, report.stored)
            await self._signals.tell_others([Signal("journal_stored", news, sidecar) for sidecar in report.tell])
        await self._note_stored(report.term, report.stored)
        if report.last > report.stored and not (report.waits or is_routine):
            self._unawaited = report.last
            if not self._flushing:
                self._flushing = asyncio.get_running_loop().call_later(timing.JOURNAL_FLUSH_SECONDS, self._flush_late)

    def hold(
        self, report: JournalReport, release: Callable[[], Awaitable[None]], fail: Callable[[SidecarError], None]
    ) -> None:
        if report.phase != "open":
            fail(BackendUnavailable(_CHECKED))
            return
        loop = asyncio.get_running_loop()
        if not self._held:
            self._progress_at = loop.time()
        self._held.append(_Held(report.last, release, fail))
        self._watching = self._watching or loop.call_later(timing.JOURNAL_POLL_SECONDS, self._watch)

    def forget_pieces(self, outage: SidecarError) -> None:
        """The term has ended, or the connection has: a Redis may go back to an older copy without a new term."""
        self._give_up(outage)
        self._history, self._stored, self._unawaited = self._history + 1, 0, 0

    def _give_up(self, outage: SidecarError) -> None:
        while self._held:
            self._held.popleft().fail(outage)

    def flush(self) -> None:
        """Have the tail stored, although nobody waits for it."""
        self._must_flush = True
        self._ask_for_batch()

    def _flush_late(self) -> None:
        self._flushing = None
        if self._unawaited > self._stored:
            self.flush()

    def _ask_for_batch(self) -> None:
        self.needs_batch = True
        for callback in self.on_needs_batch:
            callback()

    def _suspect(self) -> None:
        for callback in self.on_suspicion:
            callback()

    def _watch(self) -> None:
        """Makes up for a lost signal, and for a sidecar that died while it appended."""
        loop = asyncio.get_running_loop()
        stalled = loop.time() - self._progress_at
        if self._held and stalled > timing.BACKEND_DEADLINE_SECONDS:
            self._give_up(BackendUnavailable(f"The journal could not be written. {self._obstacle or _TOO_SLOW}"))
        elif self._held and stalled >= timing.JOURNAL_POLL_SECONDS / 2 and not self._is_appending:
            self.flush()
        self._watching = loop.call_later(timing.JOURNAL_POLL_SECONDS, self._watch) if self._held else None

    async def _note_stored(self, term: str | None, stored: int) -> None:
        if term == self.term and stored > self._stored:
            self._stored, self._progress_at, self._obstacle = stored, asyncio.get_running_loop().time(), ""
        if term == self.term:
            await self._release(self._stored)

    async def _release(self, stored: float) -> None:
        while self._held and self._held[0].last <= stored:
            await self._held.popleft().release()

    async def _append(self, body: bytes, after: int, history: int) -> None:
        head = head_of(body)
        try:
            found: Head | None = head
            try:
                await self._journal.append(body, after)
            except Overtaken:
                # By an earlier try, or by another sidecar or Redis. The script that confirms it can tell which.
                found = await self._journal.head_at(after + 1)
            if found is None:
                self._suspect()
                return
            self._appended, self._obstacle = (after + 1, found), ""
        except OUTAGES as outage:
            # `_watch` tries again: a new leader may take it, or the stream is gone because the journal has been ended.
            self._obstacle = outage.detail
            if self._link.fault:
                self._give_up(BackendUnavailable(f"The journal could not be written. {outage.detail}"))
            elif history == self._history:
                self._suspect()
            return
        finally:
            self._is_appending = False
        if found is head and head.last and history == self._history:
            await self._note_stored(head.term, head.last)
        # After the release, so that a caller's next script, such as the claim after an ack, carries the confirmation.
        if self._appended:
            self._ask_for_batch()
