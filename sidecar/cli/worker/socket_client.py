"""The API over one WebSocket that threads share. It falls back on HTTP, since an older sidecar has no socket."""

import itertools
import logging
import socket
import threading
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial
from queue import Empty, SimpleQueue
from typing import Any

import msgspec
from msgspec import Raw, Struct
from websockets.exceptions import WebSocketException
from websockets.sync.client import connect

from sidecar.cli.client import TIMEOUT_SECONDS, Client, Outage, Query, Reply, target_of
from sidecar.core.formats.limits import SOCKET_CALLS

# A larger body goes by HTTP, where it holds up no other thread's `extend`.
_LARGEST_BYTES = 64 * 1024
# After a refused handshake, HTTP is used for this long.
_RETRY_SECONDS = 60.0

HangUp = Callable[[], None]

# The library would print what the worker reports in its own words.
_silent = logging.getLogger(__name__)
_silent.disabled = True


class _Item(Struct):
    id: int | None = None
    status: int = 0
    body: Raw = Raw()


_decode_frame = msgspec.json.Decoder(_Item | list[_Item]).decode
_HANG_UP = _Item()


class _Socket:
    def __init__(self, connection: socket.socket, uri: str, headers: Mapping[str, str]) -> None:
        self.is_open = True
        # Each call's queue gets its reply, or None once the connection is gone.
        self.calls: dict[int, SimpleQueue[_Item | None]] = {}
        self._ids = itertools.count()
        self._connection = connection
        self._stack = ExitStack()
        self._socket = self._stack.enter_context(
            connect(
                uri,
                sock=connection,
                additional_headers=headers,
                compression=None,
                max_size=None,
                open_timeout=TIMEOUT_SECONDS,
                ping_interval=None,  # each call has a timeout
                logger=_silent,
            )
        )
        threading.Thread(target=self._read, daemon=True).start()

    def _read(self) -> None:
        with self._stack:
            try:
                with suppress(WebSocketException, msgspec.DecodeError):
                    for frame in self._socket:
                        found = _decode_frame(frame)
                        for item in found if isinstance(found, list) else [found]:
                            if item.id is not None and (replies := self.calls.get(item.id)):
                                replies.put(item)
            finally:
                self.is_open = False
                for replies in list(self.calls.values()):
                    replies.put(None)

    def exchange(self, call: dict[str, object], timeout: float, on_open: Callable[[HangUp], None] | None) -> Reply:
        id, marker = next(self._ids), next(self._ids)
        replies = self.calls[id] = SimpleQueue()
        try:
            self._send({"id": id, **call})
            if on_open:
                on_open(partial(replies.put, _HANG_UP))  # `put` is safe in a signal handler
            while (reply := replies.get(timeout=timeout)) is _HANG_UP:
                # A cancel has no reply. One that was under way comes before that of any later call.
                if marker not in self.calls:
                    self.calls[marker] = replies
                    self._send([{"id": id, "cancel": True}, {"id": marker, "method": "GET", "path": "/livez"}])
                timeout = TIMEOUT_SECONDS
        except Empty:
            self.is_open = False
            with suppress(OSError):
                socket.socket.shutdown(self._connection, socket.SHUT_RDWR)
            raise TimeoutError("timed out") from None
        finally:
            del self.calls[id]
            self.calls.pop(marker, None)
        if reply is None or reply.id != id:
            raise ConnectionError("the connection has closed")
        return Reply(reply.status, bytes(reply.body))

    def _send(self, frame: object) -> None:
        if not self.is_open:
            raise ConnectionError("the connection has closed")
        self._socket.send(msgspec.json.encode(frame).decode())


class SocketClient(Client):
    def __init__(self, url: str, token: str | None = None) -> None:
        super().__init__(url, token)
        self._socket: _Socket | None = None
        self._opening = threading.Lock()
        self._retry_at = 0.0

    def exchange(
        self,
        method: str,
        path: str,
        body: object = None,
        *,
        query: Query | None = None,
        key: str | None = None,
        timeout: float = TIMEOUT_SECONDS,
        on_open: Callable[[HangUp], None] | None = None,
        **of_http: Any,
    ) -> Reply:
        """`on_open` gets a function that ends the call's wait. A reply that is under way by then is still returned."""
        content = None if body is None else Raw(msgspec.json.encode(body))
        try:
            if not of_http and len(content or b"") <= _LARGEST_BYTES and (shared := self._usable_socket()):
                call = {"method": method, "path": target_of(path, query), "headers": key and {"Idempotency-Key": key}}
                return shared.exchange({**call, "body": content} if content else {**call}, timeout, on_open)
        except (OSError, WebSocketException) as error:
            raise Outage(f"No answer from the sidecar at {self.url}: {error}.") from error
        if on_open:
            of_http["on_sent"] = lambda connection: on_open(partial(_end_request, connection))
        return super().exchange(method, path, content, query=query, key=key, timeout=timeout, **of_http)

    def _usable_socket(self) -> _Socket | None:
        if self._socket and self._socket.is_open:
            return self._socket if len(self._socket.calls) < SOCKET_CALLS // 2 else None
        # While one thread connects, the others use HTTP, so that none waits out another's timeout.
        if time.monotonic() < self._retry_at or not self._opening.acquire(blocking=False):
            return None
        try:
            if not (self._socket and self._socket.is_open):
                self._socket = self._open()
            return self._socket
        finally:
            self._opening.release()

    def _open(self) -> _Socket | None:
        connection = self._connection(TIMEOUT_SECONDS)
        self._connect(connection)
        # `ws` for TLS too, which the connection already has.
        uri = f"ws://{'localhost' if self._socket_path else self._authority}{self._prefix}/v1/socket"
        try:
            return _Socket(connection.sock, uri, self._headers)
        except (WebSocketException, ValueError):  # the second for a redirect
            self._retry_at = time.monotonic() + _RETRY_SECONDS
            return None


def _end_request(connection: socket.socket) -> None:
    # Only the sending half: the sidecar stops claiming, and a reply that is under way can still be given back.
    # The base class's method, because that of a TLS socket would also stop decrypting.
    with suppress(OSError):
        socket.socket.shutdown(connection, socket.SHUT_WR)
