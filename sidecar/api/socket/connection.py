"""One WebSocket. Each of its calls is a task that runs an operation's pipeline, as an HTTP request is."""

import asyncio
import logging
from functools import partial

import orjson
from aiohttp import WSCloseCode, WSMsgType, web
from multidict import CIMultiDict, CIMultiDictProxy

from sidecar.api.call import Answer, Call
from sidecar.api.http.app import GUARD, no_route
from sidecar.api.http.bodies import TOO_LARGE
from sidecar.api.http.replies import buffer_little, problem_answer
from sidecar.api.policy.enforcer import Enforcer
from sidecar.api.policy.rights import PUBLIC
from sidecar.api.socket.frames import Id, Message, Unreadable, read_frame, reply_to
from sidecar.api.socket.routes import Found, Routes
from sidecar.api.socket.sender import Sender
from sidecar.core import timing
from sidecar.core.errors import InvalidRequest, SidecarError, TooLarge, TooManyRequests
from sidecar.core.formats.documents import NULL
from sidecar.core.formats.limits import (
    REQUEST_BYTES,
    SOCKET_BODY_BYTES,
    SOCKET_CALLS,
    SOCKET_FRAME_BYTES,
    SOCKET_FRAME_ITEMS,
)
from sidecar.core.formats.traceparents import traceparent_in

log = logging.getLogger(__name__)

_NO_HEADERS: CIMultiDictProxy[str] = CIMultiDictProxy(CIMultiDict())
# Refusals and notices count against no call, so they need a bound of their own.
_MOST_UNREAD = 2 * SOCKET_FRAME_ITEMS
_MOST_UNREAD_BYTES = 4 * REQUEST_BYTES
_UNREAD = "Over 16 MiB of replies wait to be read. Read those first."
_LAST_REPLIES_SECONDS = 0.5
_GOODBYES = (0, WSCloseCode.OK, WSCloseCode.GOING_AWAY)  # 0 is a close frame without a code


class Connection:
    def __init__(self, request: web.Request, routes: Routes, caller: Enforcer) -> None:
        self.socket = web.WebSocketResponse(
            timeout=_LAST_REPLIES_SECONDS,
            heartbeat=timing.SOCKET_PING_SECONDS,
            compress=False,
            max_msg_size=SOCKET_FRAME_BYTES,
            writer_limit=0,  # so that a frame counts as sent only once it has left this process
        )
        if not self.socket.can_prepare(request):
            raise InvalidRequest("This route is a WebSocket. Open it with a WebSocket client.")
        if request.transport is None:
            raise ConnectionResetError
        self._request = request
        self._transport = request.transport
        self._routes = routes
        self._caller = caller
        self._guard = request.app[GUARD]
        self._authorization = request.headers.get("Authorization", "")
        self._running: dict[Id, asyncio.Task[None]] = {}
        self._body_bytes: dict[Id, int] = {}
        self._held_bytes = 0
        self._sender = Sender(self.socket, request.transport)

    @property
    def has_ended_well(self) -> bool:
        return self.socket.close_code in _GOODBYES

    async def serve(self, holder: object) -> None:
        """Until either side closes it. `holder` is each call's `connection`."""
        await self.socket.prepare(self._request)
        buffer_little(self._transport)
        self._holder = holder
        sending = asyncio.create_task(self._sender.run())
        try:
            async for kind, data, _ in self.socket:
                if kind is WSMsgType.TEXT:
                    self._on_frame(data)
                elif kind is WSMsgType.BINARY:
                    self._refuse(None, InvalidRequest("Send text frames. Nothing of this binary one has run."))
        finally:
            self._holder = None  # it leads back to this connection
            sending.cancel()
            self._sender.give_up()
            while self._running:
                self._running.popitem()[1].cancel()

    def push(self, notice: object) -> None:
        self._send_aside(orjson.dumps(notice))

    async def close(self) -> None:
        """For a sidecar that stops: the calls that are open get a moment to be answered."""
        deadline = asyncio.get_running_loop().time() + _LAST_REPLIES_SECONDS
        while asyncio.get_running_loop().time() < deadline:
            if self._sender.is_done and not self._running:
                break
            await asyncio.sleep(0.01)
        if self.socket.prepared:
            await self.socket.close(code=WSCloseCode.GOING_AWAY, message=b"The sidecar is stopping.", drain=False)

    def _on_frame(self, frame: str) -> None:
        running, sender = self._running, self._sender
        for message in read_frame(frame):
            id = message.id
            is_open = id in running or id in sender.waiting
            if isinstance(message, Unreadable):
                self._refuse(None if is_open else id, message.error)
            elif message.cancel:
                if id in running:
                    self._take_out(message.id).cancel()
                sender.withdraw(id)
            elif is_open:
                # Under its id, the refusal would pass for the open call's reply.
                self._refuse(None, InvalidRequest(f"The id {id!r} is that of an open call, so this one has not run."))
            elif len(running) + len(sender.waiting) >= SOCKET_CALLS:
                self._refuse(
                    id, TooManyRequests(f"A socket may have {SOCKET_CALLS} open calls. Wait, or open another.")
                )
            elif sender.size > REQUEST_BYTES:
                self._refuse(id, TooManyRequests(_UNREAD))
            elif self._held_bytes + (size := len(message.body)) > SOCKET_BODY_BYTES:
                self._refuse(id, TooManyRequests("A socket's open calls may have 64 MiB of bodies. Wait for replies."))
            else:
                running[message.id], self._body_bytes[message.id] = asyncio.create_task(self._run(message)), size
                self._held_bytes += size

    def _take_out(self, id: Id) -> asyncio.Task[None]:
        self._held_bytes -= self._body_bytes.pop(id)
        return self._running.pop(id)

    def _refuse(self, id: Id | None, error: SidecarError) -> None:
        self._send_aside(reply_to(id, problem_answer(error)))

    def _send_aside(self, text: bytes) -> None:
        if len(self._sender.waiting) < _MOST_UNREAD:
            self._sender.add(object(), text)
        else:
            self._transport.abort()

    async def _run(self, message: Message) -> None:
        id, method = message.id, message.method.upper()
        operation, on_unsent = None, None
        try:
            headers = _headers_of(message.headers) if message.headers else _NO_HEADERS
            found = self._routes.find(method, message.path)
            operation = found.endpoint.operation if isinstance(found, Found) else None
            if not (operation and (operation.needs is PUBLIC or operation.has_own_token)):
                # For each call, since the token may have been replaced.
                self._guard.check_token(headers.get("Authorization", self._authorization))
            if isinstance(found, Found):
                endpoint, url, variables = found
                read, traceparent = partial(_body_of, message, endpoint.operation.most_bytes), traceparent_in(headers)
                call = Call(self._caller, method, url, variables, headers, read, traceparent, self._holder)
                answer = await endpoint.run(call)
                if not isinstance(answer, Answer):
                    raise InvalidRequest(f"This stream needs an HTTP request of its own: {endpoint.operation.route}.")
                on_unsent = partial(endpoint.give_back, answer.undo) if answer.undo else None
            else:
                answer = no_route(method, *found)
            # Calls that were let in together may all have large replies. A read can be repeated, so it gives way.
            if method == "GET" and self._sender.size > _MOST_UNREAD_BYTES:
                raise TooManyRequests(_UNREAD)
            reply = reply_to(id, answer)
        except SidecarError as error:
            reply = reply_to(id, problem_answer(error))
        except Exception:
            log.exception("request failed", extra={"method": method, "route": operation and operation.path})
            reply = reply_to(id, problem_answer(SidecarError()))
        if self._running.get(id) is asyncio.current_task():
            self._take_out(id)
            self._sender.add(id, reply, on_unsent)
        elif on_unsent:  # the handler has outlasted its cancel
            on_unsent()


def _headers_of(given: dict[str, str]) -> CIMultiDictProxy[str]:
    return CIMultiDictProxy(CIMultiDict([(name, value.strip(" \t")) for name, value in given.items()]))


async def _body_of(message: Message, most: int) -> bytes:
    if len(message.body) > most:
        raise TooLarge(TOO_LARGE)
    return b"" if message.body == NULL else bytes(message.body)
