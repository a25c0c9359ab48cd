"""Applies what the peers send. Each has a listener of its own, so that none holds up another."""

import logging
import time
from collections.abc import Awaitable, Mapping, Sequence
from typing import Any

import msgspec
from nats.aio.msg import Msg

from sidecar.core.errors import (
    OUTAGES,
    BackendUnavailable,
    InvalidRequest,
    NotFound,
    SidecarError,
    StorageFull,
    UpgradePending,
)
from sidecar.core.formats.documents import MALFORMED
from sidecar.core.formats.names import shown
from sidecar.core.kernel import Kernel
from sidecar.core.nats.link import Listener
from sidecar.messaging.regions import store
from sidecar.messaging.regions.connections import Connections
from sidecar.messaging.regions.events import EVENT, EVENT_MODULE, Arrivals
from sidecar.messaging.regions.models import NAME, Kind
from sidecar.messaging.regions.packs import Message
from sidecar.messaging.regions.wire import Answer, Batch, Frame, Hello

log = logging.getLogger(__name__)

_WAITED_OUT = (*OUTAGES, UpgradePending)
_RESYNC = "resync"
_LARGEST_BATCH_BYTES = 256 * 1024 * 1024
_JOINED_BYTES = 64 * 1024
_MOST_STRANGERS = 100

_decode_hello = msgspec.msgpack.Decoder(Hello).decode
_decode_frame = msgspec.msgpack.Decoder(Frame).decode
_decode_batch = msgspec.msgpack.Decoder(Batch).decode


class Receiver:
    """Of one peer."""

    def __init__(self, kernel: Kernel, name: str, kinds: Mapping[str, Kind], arrivals: Arrivals) -> None:
        self._kernel = kernel
        self._name = name
        self._kinds = kinds
        self._arrivals = arrivals
        self._received = bytearray()
        self._next_frame = (0, "")  # its number, and its sender's inbox
        self._failed_on: set[tuple[str, int]] = set()  # the kinds and stamps of messages in the batch
        self._stopped_at = ""  # the inbox of a sender whose later frames are of no use

    async def greet(self, hello: Hello) -> str | None:
        await self._kernel.gate.require_open()
        if not self._kernel.formats.is_in_use(NAME):
            raise BackendUnavailable("The settings are being applied to the namespace.")
        self._arrivals.reset()
        return (await self._kernel.scripts.call(store.PROBE, {"name": self._name, "origin": hello.origin})).cursor

    async def take(self, frames: Sequence[Msg]) -> list[str | None]:
        """One sender's frames. Returns for each the cursor after the batch that it completes, if it does."""
        batches = [self._assemble(it) for it in frames]
        rows: list[list[Batch]] = []
        for batch in filter(None, batches):
            if rows and batch.continues(rows[-1][-1]):
                rows[-1].append(batch)
            else:
                rows.append([batch])
        cursors: list[str | None] = []
        self._stopped_at = frames[0].reply
        for batch, *later in rows:
            cursors += [*(it.after for it in later), await self._apply(batch, later)]
        self._stopped_at = ""
        return [cursors.pop(0) if batch else None for batch in batches]

    def _assemble(self, message: Msg) -> Batch | None:
        frame = _decode_frame(message.data)
        if frame.number == 0:
            self._received, self._next_frame = bytearray(), (0, message.reply)
        if (frame.number, message.reply) != self._next_frame or message.reply == self._stopped_at:
            raise BackendUnavailable("A frame has come out of turn.")
        if len(self._received) + len(frame.data) > _LARGEST_BATCH_BYTES:
            self._received, self._next_frame = bytearray(), (0, "")
            raise InvalidRequest("A batch is too large: the limit is 256 MiB.")
        self._received += frame.data
        self._next_frame = (frame.number + 1, message.reply)
        if not frame.is_last:
            return None
        data, self._received, self._next_frame = self._received, bytearray(), (0, "")
        return _decode_batch(data)

    async def _apply(self, batch: Batch, later: list[Batch]) -> str | None:
        await self._kernel.gate.require_open()
        starts = []
        for following in later:
            starts.append({"pack": following.pack, "at": batch.first + len(batch.messages) - following.first})
            batch.messages += following.messages
        if not await self._arrivals.has_room(batch.messages):
            raise StorageFull("The log is full; raise SIDECAR_LOG_MAX_BYTES.")
        notes: dict[str, object] = {}
        messages = [await self._prepare(it, batch, notes) for it in batch.messages]
        args: dict[str, Any] = {"name": self._name, "origin": batch.origin, "pack": batch.pack, "first": batch.first}
        args |= {"after": batch.after, "restarts": batch.restarts, "is_repeat": batch.is_repeat, "later": starts}
        script = store.APPLY if messages or batch.restarts else store.PROBE
        while True:
            applied = await self._kernel.scripts.call(script, args | {"messages": messages})
            if applied.is_stale:
                raise BackendUnavailable("The cursor is not where the sender expects it.")
            messages = messages[applied.done :]
            if applied.obstacle:
                await self._get_past(applied.obstacle, messages)
            if not messages:
                if batch.messages:
                    self._failed_on.clear()
                return applied.cursor
            args |= {"after": applied.cursor, "first": args["first"] + applied.done, "restarts": False}

    async def _prepare(self, message: Message | None, batch: Batch, notes: dict[str, object]) -> dict[str, object]:
        if message is None:
            return {"kind": "erased"}
        value: object
        try:
            if message.kind == EVENT:
                value = await self._arrivals.prepare(message, batch.is_repeat or batch.may_repeat, notes)
                return {"kind": EVENT, "module": value and EVENT_MODULE, "value": value}
            if message.kind == _RESYNC:
                return {"kind": _RESYNC, "module": "region_resync"}
            # A newer release may know it, so the link waits rather than lose it.
            if not (kind := self._kinds.get(message.kind)):
                raise BackendUnavailable(f"Its sidecars know no messages of the kind {shown(message.kind)}.")
            value = await kind.prepare(self._name, message.body)
        except _WAITED_OUT:
            raise
        except SidecarError as error:
            return self._refused(message.kind, store.Obstacle(error.code, error.detail))
        except MALFORMED as error:
            return self._refused(message.kind, store.Obstacle(InvalidRequest.code, f"It is malformed: {error}."))
        except Exception:
            # Once may be chance. A message that fails again would block the link for good.
            if (message.kind, message.stamp) not in self._failed_on:
                self._failed_on.add((message.kind, message.stamp))
                raise
            why = store.Obstacle(SidecarError.code, "This is a fault in a sidecar; its log has the cause.")
            return self._refused(message.kind, why)
        module = None if value is None else kind.module
        return {"kind": kind.name, "module": module, "value": value, "fence": message.stamp}

    def _refused(self, kind: object, why: store.Obstacle) -> dict[str, object]:
        log.warning("a region's message is refused", extra={"region": self._name, "kind": kind, "reason": why.detail})
        return {"kind": kind, "refusal": {"code": why.code, "detail": why.detail}}

    async def _get_past(self, obstacle: store.Obstacle, messages: list[dict[str, object]]) -> None:
        scripts = self._kernel.scripts
        if obstacle.code == SidecarError.code:  # the script has counted it as refused
            reason = scripts.program.locate(obstacle.detail)
            log.error("a region's message failed", extra={"region": self._name, "reason": reason})
        elif remedy := scripts.remedies.get(obstacle.code):
            try:
                await remedy(obstacle.fields)
            except NotFound as error:  # the archive has lost the run
                messages[0] |= self._refused(messages[0]["kind"], store.Obstacle(error.code, error.detail))
        elif issubclass(SidecarError.by_code[obstacle.code], _WAITED_OUT):
            raise BackendUnavailable(obstacle.detail)
        else:
            messages[0] |= self._refused(messages[0]["kind"], obstacle)


class Reception:
    def __init__(self, kernel: Kernel, connections: Connections, receivers: Mapping[str, Receiver]) -> None:
        self._kernel = kernel
        self._connections = connections
        self._receivers = receivers
        self._reported: set[tuple[str, str]] = set()
        self._listeners: dict[str, Listener] = {}
        self._gathered: dict[str, list[Msg]] = {}

    async def start(self) -> None:
        subject, nats = self._kernel.namespace.subject, self._kernel.nats
        for name in self._receivers:
            self._listeners[name] = Listener(subject(f"from.{name}.link.{self._kernel.instance}"), self._on_frame)
            await nats.listen(self._listeners[name])
        await nats.listen(Listener(subject("from.*.link"), self._on_hello, queue="links"))

    async def _on_hello(self, message: Msg) -> None:
        await self._answer([message], self._greet(_sender_of(message), message.data))

    async def _on_frame(self, message: Msg) -> None:
        """Frames that wait are applied together, so that the slower scripts are, the more each one takes."""
        sender = _sender_of(message)
        receiver, frames = self._receivers[sender], self._gathered.pop(sender, [])
        if frames and frames[0].reply != message.reply:
            await self._answer(frames, receiver.take(frames))
            frames = []
        frames.append(message)
        subscription = self._listeners[sender].subscription
        if subscription and subscription.pending_msgs and sum(len(it.data) for it in frames) < _JOINED_BYTES:
            self._gathered[sender] = frames
        else:
            await self._answer(frames, receiver.take(frames))

    async def _greet(self, sender: str, data: bytes) -> list[str | None]:
        own, hello = self._connections.region, _decode_hello(data)
        if sender == own:
            raise InvalidRequest(f"Two regions are named {own}, or the nats_url of {shown(hello.to)} is its own.")
        if hello.to != own:
            raise InvalidRequest(f"The nats_url that {sender} has for {shown(hello.to)} leads to the region {own}.")
        if sender not in self._receivers:
            raise InvalidRequest(f"The region {own} has no [regions] entry for the region {shown(sender)}.")
        return [await self._receivers[sender].greet(hello)]

    async def _answer(self, messages: Sequence[Msg], work: Awaitable[list[str | None]]) -> None:
        sender, answer, began = _sender_of(messages[0]), Answer(0, self._kernel.instance), time.monotonic()
        cursors: list[str | None] = [None] * len(messages)
        try:
            cursors = await work
        except MALFORMED as error:
            answer.problem = f"The region {self._connections.region} cannot read what was sent: {error}."
        except _WAITED_OUT as outage:
            answer.problem = f"The region {self._connections.region} takes nothing for now. {outage.detail}"
        except SidecarError as error:
            answer.problem = error.detail
            if (sender, error.detail) not in self._reported and len(self._reported) < _MOST_STRANGERS:
                self._reported.add((sender, error.detail))
                log.warning("a region is turned away", extra={"region": sender, "reason": error.detail})
        except Exception:  # the NATS client would swallow it
            log.exception("a region's batch failed", extra={"region": sender})
            answer.problem = f"The region {self._connections.region} has a fault; its sidecar's log has the cause."
        if self._connections.may_answer(sender, messages[0].reply):
            answer.now, answer.took = self._kernel.now(), time.monotonic() - began
            for cursor in cursors:
                answer.cursor = cursor
                await self._kernel.nats.hint(messages[0].reply, msgspec.msgpack.encode(answer))


def _sender_of(message: Msg) -> str:
    return message.subject.split(".")[3]
