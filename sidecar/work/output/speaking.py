"""Stores what deliveries say, and joins what comes in quick succession."""

import asyncio
import logging
import time
from contextlib import suppress

import msgspec
from nats.aio.msg import Msg

from sidecar.core import timing
from sidecar.core.errors import OUTAGES
from sidecar.core.kernel import Kernel
from sidecar.core.nats.link import Listener
from sidecar.core.nats.stream import Overtaken
from sidecar.core.tasks.background import outlast_outages
from sidecar.messaging.queues.models import DeliveryLost
from sidecar.work.output import store
from sidecar.work.output.models import TEXT, Said
from sidecar.work.output.relay import Relay
from sidecar.work.output.store import Begun, OutputStream
from sidecar.work.runs.models import RunConflict

log = logging.getLogger(__name__)

# A delivery's loss is signalled to its speaker. In case that is lost, Redis is asked this often while it speaks.
_CHECK_SECONDS = 1.0
_IDLE_SECONDS = 10.0
_JOINED_CHARACTERS = 32 * 1024
# Of a model's text, which cannot be refused, while NATS is away.
_HELD_CHARACTERS = 4 * 1024 * 1024
_EXPECTED = "Nats-Expected-Last-Subject-Sequence"


class Speaker:
    """One delivery at this sidecar. Only the first sidecar that it speaks at answers before the text is stored."""

    def __init__(
        self, kernel: Kernel, stream: OutputStream, relay: Relay, delivery_id: str, by_fence: dict[int, "Speaker"]
    ) -> None:
        self.begun: Begun | None = None
        self.is_shared = False  # another sidecar has heard from it too
        self.used_at = time.monotonic()
        self.calls = 0  # model calls that may yet say something
        self._kernel = kernel
        self._stream = stream
        self._relay = relay
        self._id = delivery_id
        self._by_fence = by_fence
        self._turn = asyncio.Lock()
        self._held: list[str] = []
        self._held_size = 0
        self._held_since = 0.0
        self._sending: bytes | None = None  # taken from `_held`, and not known to be stored
        self._doubtful: bytes | None = None  # sent without an answer
        self._last = 0  # the sequence at which its subject ends
        self._checked_at = self._doubted_at = self._written_at = float("-inf")
        self._flushing: asyncio.Task[object] | None = None

    @property
    def is_holding(self) -> bool:
        return bool(self._held or self._sending)

    def doubt(self) -> None:
        self._checked_at, self._doubted_at = float("-inf"), time.monotonic()

    async def say(self, items: list[Said], receipt: str | None = None) -> int:
        """Return how many of them had not been said before."""
        self.used_at = time.monotonic()
        if receipt or any(it.key for it in items):
            async with self._turn:
                await self._store_held()
                return (await self._begin(items, receipt)).fresh
        parts = [it.part for it in items if it.part]
        size = self._held_size + sum(map(len, parts))
        is_soon = self._held or self.used_at - self._written_at < timing.OUTPUT_JOIN_SECONDS
        if not self._may_hold:
            await self._begin()
        if is_soon and size < _JOINED_CHARACTERS and self._may_hold:
            self.hold(parts)
        else:
            async with self._turn:
                await self._store_held()
                if parts:
                    await self._append(self._encoded(parts))
        return len(items)

    @property
    def _may_hold(self) -> bool:
        now = time.monotonic()
        is_stuck = self._doubtful is not None and not self._turn.locked()
        return not (self.is_shared or is_stuck) and now - self._checked_at < _CHECK_SECONDS

    async def _begin(self, items: list[Said] | None = None, receipt: str | None = None) -> Begun:
        await self._stream.require()
        listed = [it._asdict() for it in items] if items else None
        args = {"id": self._id, "keep_ms": self._stream.keep_ms, "items": listed}
        asked_at = time.monotonic()
        begun = self.begun = await self._kernel.scripts.call(store.BEGIN, args, receipt)
        self.is_shared |= begun.is_shared
        self._by_fence[begun.fence] = self
        if begun.speaker != self._kernel.instance:
            await self._relay.ask_for_text(begun.speaker, begun.path, begun.fence)
        if begun.has_notes:
            await self._relay.flush(store.root_of(begun.path))
        if asked_at > self._doubted_at and not receipt:  # a receipt may be an old one
            self._checked_at = asked_at
        return begun

    def hold(self, parts: list[str]) -> None:
        """Have these stored within the time for joining. It must have begun."""
        self.used_at = time.monotonic()
        if self._held_size > _HELD_CHARACTERS or not parts:
            return
        if not self.is_holding:
            self._held_since = self.used_at
        self._held += parts
        self._held_size += sum(map(len, parts))
        self._flushing = self._flushing or self._kernel.background.errand(self._flush_on_time())

    async def _flush_on_time(self) -> None:
        try:
            while self.is_holding:
                # All speakers write at the same moments, which costs one wake-up of this process and of NATS.
                await asyncio.sleep(-time.monotonic() % timing.OUTPUT_JOIN_SECONDS)
                await outlast_outages(self.flush)
        finally:
            self._flushing = None

    async def flush(self) -> None:
        async with self._turn:
            with suppress(DeliveryLost, RunConflict):
                await self._store_held()

    async def _store_held(self) -> None:
        """What is held as this begins. A caller who waits is not kept by text that goes on coming."""
        left = len(self._held)
        while self._sending or left:
            if not self._sending:
                count, size = 0, 0
                while count < left and size < _JOINED_CHARACTERS:
                    count, size = count + 1, size + len(self._held[count])
                self._sending, self._held = self._encoded(self._held[:count]), self._held[count:]
                left, self._held_size = left - count, self._held_size - size
            try:
                await self._append(self._sending, self._held_since)
            except (DeliveryLost, RunConflict):
                self._sending, self._held, self._held_size = None, [], 0
                raise
            self._sending, self._held_since = None, time.monotonic()

    def _encoded(self, parts: list[str]) -> bytes:
        it = self.begun
        assert it
        joined = parts[:1]
        for part in parts[1:]:
            if part[0] == joined[-1][0] == TEXT:
                joined[-1] += part[1:]
            else:
                joined.append(part)
        return store.encode((it.run, it.task, it.attempt, it.fence, joined, it.tenant))  # the start of a `Record`

    async def _append(self, body: bytes, held_since: float | None = None) -> None:
        assert self.begun
        stream, subject = self._stream.stream, self._stream.subject(self.begun.path, self.begun.fence)
        await self._stream.require()
        self._written_at = time.monotonic()
        is_repeat, self._doubtful = self._doubtful == body, body
        while True:
            try:
                self._last = (await stream.append_all([(subject, body, {_EXPECTED: str(self._last)})]))[0].seq
                break
            except Overtaken:
                newer = await self._stream.find(self._last + 1, subject) if is_repeat else None
                if newer and newer.body == body:
                    self._last = newer.sequence
                    break
                last = await stream.ask_leader(last_by_subj=subject)
            # Nobody has waited in vain for text that is this young, so neither an erasure nor later text has passed it.
            is_young = held_since is not None and time.monotonic() - held_since < timing.OUTPUT_FLUSH_SECONDS
            if last is None and not is_young:  # its subject has expired, or is lost or erased
                await self._begin()
            elif last and store.decode(last.body).kind != "said":
                self._doubtful = None
                self.doubt()
                raise DeliveryLost
            is_passed = self._last and held_since and not is_young
            self._last = last.sequence if last else 0
            if last and is_passed:
                log.warning("output was dropped, since later output came first", extra={"delivery": self._id[:8]})
                break
        self._doubtful = None


class Speakers:
    def __init__(self, kernel: Kernel, stream: OutputStream, relay: Relay) -> None:
        self._kernel = kernel
        self._stream = stream
        self._relay = relay
        self._by_delivery: dict[str, Speaker] = {}
        self._by_fence: dict[int, Speaker] = {}
        self._is_listening = False
        kernel.signals.on("output_closed", self._on_closed)

    async def of(self, delivery_id: str) -> Speaker:
        if speaker := self._by_delivery.get(delivery_id):
            return speaker
        if not self._is_listening:
            self._is_listening = True
            await self._kernel.nats.listen(Listener(self._relay.subject_of(self._kernel.instance), self._on_request))
        speaker = Speaker(self._kernel, self._stream, self._relay, delivery_id, self._by_fence)
        return self._by_delivery.setdefault(delivery_id, speaker)

    def _on_closed(self, fence: int) -> None:
        if speaker := self._by_fence.get(fence):
            speaker.doubt()

    async def _on_request(self, request: Msg) -> None:
        self._kernel.background.errand(self._answer(request))

    async def _answer(self, request: Msg) -> None:
        """Another record is to follow the text that is held for a dispatch, or else under a path."""
        path, fence = msgspec.msgpack.decode(request.data, type=tuple[str, int])
        if speaker := self._by_fence.get(fence):
            speaker.is_shared = True
            if speaker.is_holding:
                await speaker.flush()
        elif not fence:
            await self._flush_under(path)
        await self._kernel.nats.hint(request.reply, b"stored")

    async def _flush_under(self, path: str) -> None:
        holding = [it for it in self._by_fence.values() if it.is_holding]
        await asyncio.gather(*(it.flush() for it in holding if it.begun and it.begun.path.startswith(path)))

    async def flush(self) -> None:
        with suppress(*OUTAGES):
            await self._flush_under("")

    def are_under(self, path: str) -> bool:
        """Whether text may come there of which no script hears."""
        return any(it.begun and it.begun.path.startswith(path) for it in self._by_fence.values())

    def forget_idle(self) -> None:
        since = time.monotonic() - _IDLE_SECONDS
        for delivery_id, it in list(self._by_delivery.items()):
            if it.used_at < since and not (it.is_holding or it.calls):
                del self._by_delivery[delivery_id]
                self._by_fence.pop(it.begun.fence if it.begun else 0, None)
