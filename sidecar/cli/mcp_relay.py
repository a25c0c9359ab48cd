"""Carries MCP between a client on stdio and a sidecar's /mcp. Each open request has a thread and a connection."""

import secrets
import socket
import threading
import time
from contextlib import suppress
from typing import BinaryIO

import msgspec
from msgspec import Raw

from sidecar.cli.client import TIMEOUT_SECONDS, Client, Outage, Reply, Unreachable
from sidecar.cli.output import Failure, json_line, note
from sidecar.core.formats.documents import NULL
from sidecar.core.formats.limits import REQUEST_BYTES
from sidecar.work.mcp.protocol import INTERNAL_ERROR, INVALID_REQUEST, LONGEST_WAIT, Message, RpcError, read_message

MOST_OPEN = 200

_PAUSE_SECONDS = 0.25
# With the usual 8 MiB, a limit on the process's memory would leave no room for that many threads.
_STACK_BYTES = 1024 * 1024


class _Result(msgspec.Struct, rename="camel"):
    is_error: bool = False
    structured_content: Raw = NULL


class _Problem(msgspec.Struct):
    status: object = None  # a run that has failed is an error without one


class _Envelope(msgspec.Struct):
    jsonrpc: str
    method: str | None = None
    result: _Result | None = None

    @property
    def is_outage(self) -> bool:
        """A tool's 503, which comes as a result."""
        if not (self.result and self.result.is_error):
            return False
        return msgspec.json.decode(self.result.structured_content, type=_Problem).status == 503


class _Request:
    def __init__(self, message: Message, line: bytes) -> None:
        self.message = message
        self.line = line
        self.cancelled = threading.Event()
        self._connection: socket.socket | None = None

    def on_sent(self, connection: socket.socket) -> None:
        self._connection = connection
        if self.cancelled.is_set():
            self.cancel()

    def cancel(self) -> None:
        """Hanging up ends the sidecar's wait, so that it takes no work or lease for nobody."""
        self.cancelled.set()
        if self._connection:
            with suppress(OSError):
                self._connection.shutdown(socket.SHUT_RDWR)


class Relay:
    def __init__(self, client: Client, output: BinaryIO) -> None:
        self._client = client
        self._output = output
        self._writing = threading.Lock()
        self._changed = threading.Condition()
        self._open: list[_Request] = []

    def run(self, lines: BinaryIO) -> None:
        """Until the input has ended and every request has its reply."""
        threading.stack_size(_STACK_BYTES)
        while line := lines.readline(REQUEST_BYTES + 1):
            try:
                if len(line) > REQUEST_BYTES:
                    while line and not line.endswith(b"\n"):
                        line = lines.readline(REQUEST_BYTES)
                    raise RpcError(INVALID_REQUEST, f"The message is over the size limit of {REQUEST_BYTES} bytes.")
                if not line.isspace():
                    self._take(read_message(line), line)
            except RpcError as error:
                self._write(error.reply_to(error.id))
        with self._changed:
            self._changed.wait_for(lambda: not self._open)

    def _take(self, message: Message, line: bytes) -> None:
        with self._changed:
            if message.id is not None:
                if len(self._open) >= MOST_OPEN:
                    raise RpcError(INTERNAL_ERROR, f"{MOST_OPEN} requests are open; wait for one.", id=message.id)
                self._open.append(request := _Request(message, line))
                threading.Thread(target=self._serve, args=[request], daemon=True).start()
            elif message.method == "notifications/cancelled":  # the server acts on no other notice
                for request in self._open:
                    if request.message.id == message.params.get("requestId"):
                        request.cancel()

    def _serve(self, request: _Request) -> None:
        try:
            try:
                reply = self._reply_to(request)
            except Failure as failure:
                reply = RpcError(INTERNAL_ERROR, failure.message).reply_to(request.message.id)
                if not request.cancelled.is_set():
                    note(failure.message)
            if not request.cancelled.is_set():
                self._write(reply)
        finally:
            with self._changed:
                self._open.remove(request)
                self._changed.notify()

    def _reply_to(self, request: _Request) -> bytes:
        """Once it may have been received, it is repeated under one key for what is left of the longest wait."""
        key, deadline, is_repeat = secrets.token_hex(16), time.monotonic() + LONGEST_WAIT, False
        while not request.cancelled.is_set():
            left = max(deadline - time.monotonic(), 0)
            try:
                reply = self._exchange(request, key, left, is_repeat)
                if not self._client.decode(Reply(200, reply), _Envelope).is_outage or time.monotonic() >= deadline:
                    return reply
            except Outage as outage:
                if isinstance(outage, Unreachable) and not is_repeat:
                    raise
                if time.monotonic() >= deadline:
                    raise Failure(f"{outage.message} The call may have taken effect.") from None
            is_repeat = True
            request.cancelled.wait(_PAUSE_SECONDS)
        raise Failure("The call was cancelled.")

    def _exchange(self, request: _Request, key: str, left: float, is_repeat: bool) -> bytes:
        replies: list[bytes] = []

        def on_event(data: bytes) -> None:
            if self._client.decode(Reply(200, data), _Envelope).method is None:
                replies.append(data)
            elif not request.cancelled.is_set():
                self._write(data)

        # A repeat asks for no notices, whose numbers would start again.
        accepted = "application/json" if is_repeat else "application/json, text/event-stream"
        headers = {"Accept": accepted, "Sidecar-Wait": f"{left:.3f}", **request.message.headers()}
        reply = self._client.exchange(
            "POST",
            "/mcp",
            Raw(request.line),
            key=key,
            headers=headers,
            timeout=left + TIMEOUT_SECONDS,
            on_sent=request.on_sent,
            on_event=on_event,
        )
        if replies:
            return replies[0]
        if reply.status == 200 and not reply.body:
            raise Outage(f"The sidecar at {self._client.url} ended its stream without a reply.")
        try:
            self._client.decode(reply, _Envelope)  # the new era's errors have HTTP's statuses
        except Failure:
            self._client.accept(reply, _Envelope)  # raises the problem that it is, such as a wrong token
            raise
        return reply.body

    def _write(self, document: bytes) -> None:
        try:
            with self._writing:
                self._output.write(json_line(Raw(document.strip())))
                self._output.flush()
        except BrokenPipeError:  # the client has gone
            with self._changed:
                for request in self._open:
                    request.cancel()
