"""The deciding side of a call.

A result that was sent is undone only when the caller says that it never arrived. To undo it on silence could take a
lease from a holder who knows nothing of that.
"""

import asyncio
import logging
import time
from collections import OrderedDict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field

import msgspec
from msgspec import Raw
from nats.aio.msg import Msg

from sidecar.api.call import Undo
from sidecar.core import timing
from sidecar.core.errors import BackendUnavailable, Draining, InvalidRequest, SidecarError, TooManyRequests
from sidecar.core.formats.documents import MALFORMED
from sidecar.core.kernel import Kernel
from sidecar.core.nats.link import Listener
from sidecar.core.tasks.background import happens_within, outlast_outages
from sidecar.messaging.regions.calls.wire import UNDO_SECONDS, Problem, Reply, Request, encode, fitting
from sidecar.messaging.regions.procedures import Granted

log = logging.getLogger(__name__)

_MOST_OPEN = 10_000
_MOST_REMEMBERED = 10_000

_decode = msgspec.msgpack.Decoder(Request).decode


@dataclass(eq=False)
class _OpenCall:
    task: asyncio.Task[object] = field(init=False)
    silence: asyncio.TimerHandle | None = None
    ended: asyncio.Event = field(default_factory=asyncio.Event)
    reply: bytes = b""
    undo: Undo | None = None


class Answerer:
    """Answers what is asked under one prefix, to inboxes under another."""

    def __init__(self, kernel: Kernel, prefix: str, inbox: str, run: Callable[[Request], Awaitable[Granted]]) -> None:
        self._kernel = kernel
        self._inbox = inbox + "."
        self._run = run
        self._open: dict[str, _OpenCall] = {}
        # By a call's id: until when, and its undo. None for one that was abandoned, which may yet arrive late.
        self._past: OrderedDict[str, tuple[float, Undo | None]] = OrderedDict()
        self._taking = Listener(f"{prefix}.begin", self._on_begin, queue="calls")
        self._following = [
            Listener(f"{prefix}.poll.{kernel.instance}", self._on_poll),
            Listener(f"{prefix}.abandon", self._on_abandon),
        ]
        kernel.on_drain.append(self._stop_taking)

    async def listen(self) -> None:
        for listener in (*self._following, self._taking):
            await self._kernel.nats.listen(listener)

    def _stop_taking(self) -> None:
        self._kernel.background.errand(self._kernel.nats.unlisten(self._taking))

    async def _send(self, message: Msg, reply: bytes) -> None:
        # The reply's subject is the caller's word, and this sidecar's user may publish where the caller's may not.
        if message.reply.startswith(self._inbox):
            await self._kernel.nats.hint(message.reply, reply)

    async def _on_begin(self, message: Msg) -> None:
        try:
            request = _decode(message.data)
        except MALFORMED as error:
            return await self._send(message, _refusal(InvalidRequest(f"The call is malformed: {error}.")))
        if request.id in self._past or request.id in self._open:
            return None
        if len(self._open) >= _MOST_OPEN:
            busy = TooManyRequests(f"A sidecar of {request.to} has {_MOST_OPEN} calls open, which is the limit.")
            return await self._send(message, _refusal(busy))
        call = self._open[request.id] = _OpenCall()
        call.task = self._kernel.background.errand(self._serve(call, request))
        return self._attend(request.id, call, message)

    async def _on_poll(self, message: Msg) -> None:
        call_id = message.data.decode(errors="replace")
        if call := self._open.get(call_id):
            self._attend(call_id, call, message)
        else:
            late = BackendUnavailable("The other region gave the call up, since it heard nothing. Repeat the call.")
            await self._send(message, _refusal(late))

    async def _on_abandon(self, message: Msg) -> None:
        self._abandon(message.data.decode(errors="replace"))
        await self._send(message, encode(Reply()))

    def _attend(self, call_id: str, call: _OpenCall, message: Msg) -> None:
        if call.silence:
            call.silence.cancel()
        call.silence = asyncio.get_running_loop().call_later(timing.CALL_SILENCE_SECONDS, self._abandon, call_id)
        self._kernel.background.errand(self._reply(call_id, call, message))

    async def _reply(self, call_id: str, call: _OpenCall, message: Msg) -> None:
        if not await happens_within(call.ended, timing.CALL_POLL_SECONDS):
            await self._send(message, encode(Reply(pending_at=self._kernel.instance)))
        elif self._close(call_id):
            if call.undo:
                self._remember(call_id, call.undo)
            await self._send(message, call.reply)

    async def _serve(self, call: _OpenCall, request: Request) -> None:
        try:
            granted = await self._run(request)
            call.undo = granted.undo
            reply = Reply(result=Raw(encode(granted.result)), can_undo=granted.undo is not None)
            call.reply = fitting(encode(reply), self._kernel.nats.max_payload)
        except Draining:
            call.reply = _refusal(BackendUnavailable("The sidecar that had the call is stopping. Repeat the call."))
        except SidecarError as error:
            call.reply = _refusal(error)
            self._give_back(call.undo)
            call.undo = None
        except Exception:
            log.exception("a call from another region failed", extra={"procedure": request.procedure})
            call.reply = _refusal(SidecarError(f"This is a fault in a sidecar of {request.to}; its log has the cause."))
        call.ended.set()

    def _close(self, call_id: str) -> _OpenCall | None:
        if (call := self._open.pop(call_id, None)) and call.silence:
            call.silence.cancel()
        return call

    def _abandon(self, call_id: str) -> None:
        _, undo = self._past.pop(call_id, (0, None))
        if call := self._close(call_id):
            call.task.cancel()
            undo = call.undo
        self._remember(call_id, None)
        self._give_back(undo)

    def _give_back(self, undo: Undo | None) -> None:
        if undo:
            self._kernel.background.errand(outlast_outages(undo))

    def _remember(self, call_id: str, undo: Undo | None) -> None:
        now = time.monotonic()
        self._past[call_id] = (now + UNDO_SECONDS, undo)
        while len(self._past) > _MOST_REMEMBERED or next(iter(self._past.values()))[0] < now:
            self._past.popitem(last=False)


def _refusal(error: SidecarError) -> bytes:
    return encode(Reply(problem=Problem.of(error)))
