"""Serves strangers, for the ingress and the public listener: a connection gets one request, and a deadline."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import asynccontextmanager, contextmanager
from typing import cast

from aiohttp import web

from sidecar.api.http.listeners import LAST_REPLIES_SECONDS, server_log
from sidecar.core import timing

log = logging.getLogger(__name__)

_HANDSHAKE_SECONDS = 5.0
_ACCEPT_PAUSE_SECONDS = 1.0

# The connections whose deadline is running, oldest first.
_Timed = dict["Connection", asyncio.TimerHandle]


class Connection(asyncio.Protocol):
    """Stands between a socket and aiohttp's protocol, to cut the socket off when its time is up."""

    def __init__(self, http: asyncio.Protocol, timed: _Timed) -> None:
        self._http = http
        self._timed = timed
        self._transport: asyncio.Transport | None = None
        self._is_lost = False
        self._stalled: asyncio.TimerHandle | None = None

    def open(self, accepted: socket.socket, tls: ssl.SSLContext | None) -> None:
        self._opening = asyncio.create_task(self._open(accepted, tls))
        self._start_deadline()

    async def _open(self, accepted: socket.socket, tls: ssl.SSLContext | None) -> None:
        try:
            await asyncio.get_running_loop().connect_accepted_socket(
                lambda: self, accepted, ssl=tls, ssl_handshake_timeout=_HANDSHAKE_SECONDS if tls else None
            )
        except OSError:  # a handshake that failed or took too long
            self._stop_deadline()

    def cut_off(self) -> None:
        self._stop_deadline()
        if self._transport:
            self._transport.abort()
        else:
            # A turn later, when the task has begun and so owns the socket, which it then closes.
            asyncio.get_running_loop().call_soon(self._opening.cancel)

    @contextmanager
    def without_deadline(self) -> Iterator[None]:
        """For a request that may rightly take long, such as a stream. Its reader must still keep reading."""
        self._stop_deadline()
        try:
            yield
        finally:
            if not self._is_lost:
                self._start_deadline()

    def _start_deadline(self) -> None:
        self._timed[self] = asyncio.get_running_loop().call_later(timing.STRANGER_CONNECTION_SECONDS, self.cut_off)

    def _stop_deadline(self) -> None:
        if deadline := self._timed.pop(self, None):
            deadline.cancel()

    def connection_made(self, transport: asyncio.BaseTransport) -> None:
        self._transport = cast(asyncio.Transport, transport)
        self._http.connection_made(transport)

    def data_received(self, data: bytes) -> None:
        self._http.data_received(data)

    def eof_received(self) -> bool | None:
        return self._http.eof_received()

    def pause_writing(self) -> None:
        self._stalled = asyncio.get_running_loop().call_later(timing.STRANGER_CONNECTION_SECONDS, self.cut_off)
        self._http.pause_writing()

    def resume_writing(self) -> None:
        if self._stalled:
            self._stalled.cancel()
        self._http.resume_writing()

    def connection_lost(self, error: Exception | None) -> None:
        self._is_lost = True
        self._stop_deadline()
        if self._stalled:
            self._stalled.cancel()
        self._http.connection_lost(error)


async def _accept(
    listening: socket.socket, http: Callable[[], asyncio.Protocol], tls: ssl.SSLContext | None, most_idle: int | None
) -> None:
    # Not `create_server`, under which a connection cannot be cut off until its handshake has ended.
    timed: _Timed = {}
    listening.setblocking(False)
    while True:
        try:
            accepted, _ = await asyncio.get_running_loop().sock_accept(listening)
        except ConnectionError:
            continue
        except OSError as error:
            log.warning("cannot accept connections for now", extra={"reason": error.strerror})
            await asyncio.sleep(_ACCEPT_PAUSE_SECONDS)
            continue
        # The oldest goes and not the newest, or silent connections could keep everybody else out.
        while most_idle and len(timed) >= most_idle:
            next(iter(timed)).cut_off()
        Connection(http(), timed).open(accepted, tls)
        await asyncio.sleep(0)  # `sock_accept` need not yield, and a flood must not hold up the rest of the process


@asynccontextmanager
async def serving_strangers(
    app: web.Application,
    listening: socket.socket,
    tls: ssl.SSLContext | None,
    *,
    most_idle: int | None = None,
    cancels_handlers: bool = False,
) -> AsyncIterator[None]:
    """`most_idle` bounds the connections that are not `without_deadline`."""

    async def close_afterwards(_: web.Request, response: web.StreamResponse) -> None:
        response.force_close()
        response.headers["Connection"] = "close"

    app.on_response_prepare.append(close_afterwards)
    runner = web.AppRunner(
        app,
        handler_cancellation=cancels_handlers,
        access_log=None,
        logger=server_log,
        shutdown_timeout=LAST_REPLIES_SECONDS,
    )
    await runner.setup()
    assert runner.server
    accepting = asyncio.create_task(_accept(listening, runner.server, tls, most_idle))
    try:
        yield
    finally:
        accepting.cancel()
        await asyncio.wait([accepting])
        listening.close()
        await runner.cleanup()
