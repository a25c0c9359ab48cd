"""Pushes a peer's packs to its NATS, without waiting for each to be confirmed."""

import asyncio
import logging
import time
from collections import deque
from typing import NamedTuple

import msgspec
from nats.aio.msg import Msg

from sidecar.core import timing
from sidecar.core.errors import OUTAGES, BackendUnavailable
from sidecar.core.formats.documents import MALFORMED
from sidecar.core.kernel import Kernel
from sidecar.core.namespace import random_id
from sidecar.core.nats.link import Listener
from sidecar.core.tasks.background import happens_within, pauses
from sidecar.messaging.regions import store
from sidecar.messaging.regions.connections import Connections
from sidecar.messaging.regions.cursors import Confirmed, Cursor, Start, cursor_text, find_start
from sidecar.messaging.regions.packing import Packer
from sidecar.messaging.regions.packs import Message, Pack
from sidecar.messaging.regions.wire import Answer, Batch, Frame, Hello

log = logging.getLogger(__name__)

_WINDOW_BYTES = 4 * 1024 * 1024
_WINDOW_FRAMES = 128
_FRAME_BYTES = 128 * 1024
_HEADER_BYTES = 1024
_FRESH_PACKS = 4
_PACE_SECONDS, _SLOW_PACE_SECONDS = 0.01, 0.1
_DOUBT_SECONDS = 3600  # after a loss; ample for packing what a restored log has

_encode = msgspec.msgpack.Encoder().encode
_decode_answer = msgspec.msgpack.Decoder(Answer).decode


class _Sent(NamedTuple):
    size: int
    at: float
    pack: Pack | None  # on a batch's last frame
    is_probe: bool


class Sender:
    def __init__(self, kernel: Kernel, connections: Connections, packer: Packer, idle_seconds: float) -> None:
        self.problem: str | None = f"The region {packer.name} has not answered yet."
        self.clock_offset: float | None = None
        self.round_trip: float | None = None
        self.confirmed: Confirmed | None = None  # known once the peer has answered
        self.has_confirmed = asyncio.Event()
        self._kernel = kernel
        self._connections = connections
        self._name = packer.name
        self._link = connections.links[packer.name]
        self._packer = packer
        self._idle_seconds = idle_seconds
        self._fresh: deque[tuple[Pack, Pack, list[Message]]] = deque(maxlen=_FRESH_PACKS)
        self._sent: deque[_Sent] = deque()
        self._answers: deque[tuple[bytes, float]] = deque()
        self._heard_at = 0.0
        self._is_interrupted = False
        # Until the peer takes a batch, each new try finds the same loss.
        self._has_resynced, self._resynced_at = False, ""
        self._stirred = asyncio.Event()

    @property
    def pace(self) -> float:
        """How long to gather after a pack, which costs more CPU than a write does."""
        is_behind = self.problem or len(self._sent) >= _WINDOW_FRAMES / 2
        return _SLOW_PACE_SECONDS if is_behind else _PACE_SECONDS

    def stir(self) -> None:
        self._stirred.set()

    def interrupt(self) -> None:
        """The connection has changed, and frames may have been lost with the old one."""
        self._is_interrupted = True
        self.stir()

    def offer(self, packed: tuple[Pack, Pack, list[Message]]) -> None:
        """A pack that has just been stored need not be read back."""
        self._fresh.append(packed)
        self.stir()

    async def run(self) -> None:
        waits = pauses()
        while True:
            inbox = f"{self._connections.inbox(str(self._connections.region))}.{random_id()}"
            listener = Listener(inbox, self._on_answer)
            try:
                await self._link.listen(listener)
                await self._converse(inbox)
            except OUTAGES as outage:
                if self.problem is None:
                    waits = pauses()
                    log.warning("a link is down", extra={"region": self._name, "reason": outage.detail})
                self.problem = outage.detail
            finally:
                await self._link.unlisten(listener)
            await asyncio.sleep(next(waits))

    async def _on_answer(self, message: Msg) -> None:
        self._answers.append((message.data, time.monotonic()))
        self.stir()

    def _read(self, data: bytes) -> Answer:
        if not data:
            region, namespace = self._connections.region, self._kernel.namespace.name
            raise BackendUnavailable(
                f"The NATS of {self._name} answers, but no sidecar there does. One must run with the namespace "
                f"'{namespace}', and with [regions.{region}]."
            )
        try:
            answer = _decode_answer(data)
        except MALFORMED:
            raise BackendUnavailable(f"What answers at the NATS of {self._name} is not a sidecar.") from None
        if answer.problem:
            raise BackendUnavailable(answer.problem)
        return answer

    def _measure(self, answer: Answer, sent_at: float, heard_at: float) -> None:
        self.round_trip = heard_at - sent_at - answer.took
        self.clock_offset = answer.now - (self._kernel.now() - (time.monotonic() - heard_at) - self.round_trip / 2)

    async def _greet(self) -> Answer:
        if self._link.fault:
            raise BackendUnavailable(f"The region {self._name} is out of reach. {self._link.fault}")
        _, last = await self._packer.ends()
        sent_at = time.monotonic()
        try:
            reply = await self._link.request(self._connections.subject("link"), _encode(Hello(self._name, last.origin)))
        except BackendUnavailable as outage:
            raise BackendUnavailable(f"The region {self._name} is out of reach. {outage.detail}") from None
        answer = self._read(reply.data)
        self._measure(answer, sent_at, time.monotonic())
        return answer

    async def _start_at(self, text: str | None) -> Start:
        chain, scripts = self._packer.chain, self._kernel.scripts
        stored = (await scripts.call(store.READ, {"name": self._name})).confirmed
        confirmed = self.confirmed or msgspec.json.decode(stored or "{}", type=Confirmed)
        self._packer.forget()
        first, _ = await self._packer.ends()
        acked = await chain.at_or_after(confirmed.sequence)
        if not acked or acked.time != confirmed.time:
            acked, confirmed = first, Confirmed(doubted_until=confirmed.doubted_until)
        try:
            cursor = Cursor.parse(text) if text else None
        except ValueError:
            raise BackendUnavailable(f"The region {self._name} has a cursor that no sidecar wrote.") from None
        named = await chain.at_or_after(cursor.sequence) if cursor else None
        start = find_start(cursor, named, first, acked, confirmed.furthest)
        if (start.restarts or start.loss) and not (self._has_resynced and (text or "") == self._resynced_at):
            await scripts.call(store.RESYNC, {"name": self._name, "cause": start.loss})
            self._has_resynced, self._resynced_at = True, text or ""
            if start.loss:
                log.warning("a link goes back", extra={"region": self._name, "reason": start.loss})
        if start.loss:
            confirmed.doubted_until = int((self._kernel.now() + _DOUBT_SECONDS) * 1000)
        if start.done == start.pack.size:
            confirmed = confirmed.moved_to(start.pack)
        elif start.pack.time <= confirmed.time:
            confirmed = confirmed.moved_to(first)
        self.confirmed = confirmed
        self.has_confirmed.set()
        return start

    async def _converse(self, inbox: str) -> None:
        """Until something fails."""
        self._is_interrupted = False
        self._sent.clear()
        self._answers.clear()
        self._fresh.clear()  # an erasure may have come since
        welcome = await self._greet()
        subject = self._connections.subject(f"link.{welcome.instance}")
        if not welcome.instance.isalnum():
            raise BackendUnavailable(f"What answers at the NATS of {self._name} is not a sidecar.")
        pack, done, restarts, _ = await self._start_at(welcome.cursor)
        known = self.confirmed or Confirmed()
        batch = Batch(pack.origin, welcome.cursor, pack.id, done, restarts=restarts)
        if done < pack.size:
            batch.messages = (await self._packer.chain.messages(pack))[done:]
        while True:
            batch.is_repeat, batch.may_repeat = pack.time <= known.furthest, pack.time <= known.doubted_until
            await self._send(subject, inbox, batch, pack)
            after = cursor_text(pack, pack.size)
            if following := await self._wait_for_next(pack):
                pack, messages = following
                batch = Batch(pack.origin, after, pack.id, 0, messages)
            else:
                batch = Batch(pack.origin, after, pack.id, pack.size)

    async def _send(self, subject: str, inbox: str, batch: Batch, pack: Pack) -> None:
        data, step = _encode(batch), min(_FRAME_BYTES, self._link.max_payload - _HEADER_BYTES)
        for number, start in enumerate(range(0, len(data), step)):
            while len(self._sent) >= _WINDOW_FRAMES or sum(it.size for it in self._sent) >= _WINDOW_BYTES:
                await self._attend(self._idle_seconds)
            frame = Frame(number, start + step >= len(data), data[start : start + step])
            if not self._sent:
                self._heard_at = time.monotonic()
            is_probe = not (batch.messages or self._sent)
            self._sent.append(_Sent(len(frame.data), time.monotonic(), pack if frame.is_last else None, is_probe))
            await self._link.hint(subject, _encode(frame), inbox)

    async def _wait_for_next(self, pack: Pack) -> tuple[Pack, list[Message | None]] | None:
        """None if the link has been idle for so long that it is time to ask whether all is well."""
        until = time.monotonic() + self._idle_seconds
        while True:
            self._take_answers()
            for before, fresh, messages in self._fresh:
                if before.id == pack.id:
                    return fresh, list(messages)
            _, last = self._packer.known_ends or await self._packer.ends()
            if last.id != pack.id:
                return await self._read_next(pack)
            if time.monotonic() >= until:
                return None
            await self._attend(until - time.monotonic())

    async def _read_next(self, pack: Pack) -> tuple[Pack, list[Message | None]]:
        following = await self._packer.chain.at_or_after(pack.sequence + 1)
        if not (following and following.previous == pack.time):
            raise BackendUnavailable(f"What is held for {self._name} has changed, so its link starts anew.")
        return following, await self._packer.chain.messages(following)

    async def _attend(self, seconds: float) -> None:
        """Wait for an answer, a pack or a change of the connection."""
        patience = timing.LINK_ANSWER_SECONDS
        await happens_within(self._stirred, min(seconds, patience) if self._sent else seconds)
        self._stirred.clear()
        self._take_answers()
        if self._is_interrupted:
            raise BackendUnavailable(f"The connection to the region {self._name} was lost.")
        if self._sent and time.monotonic() - self._heard_at >= patience:
            raise BackendUnavailable(f"The region {self._name} has stopped answering.")

    def _take_answers(self) -> None:
        while self._answers and self._sent:
            data, self._heard_at = self._answers.popleft()
            answer, sent = self._read(data), self._sent.popleft()
            if sent.is_probe:
                self._measure(answer, sent.at, self._heard_at)
            if sent.pack and self.confirmed:
                # A lost frame would shift every later answer.
                if answer.cursor != cursor_text(sent.pack, sent.pack.size):
                    raise BackendUnavailable(f"The region {self._name} is not where it was, so its link starts anew.")
                if self.problem:
                    log.info("a link is up", extra={"region": self._name})
                self.problem, self._has_resynced = None, False
                if sent.pack.time != self.confirmed.time:
                    self.confirmed = self.confirmed.moved_to(sent.pack)
                    self.has_confirmed.set()
