"""Serves strangers: a connection gets one request, and a fixed time for all of it."""

import asyncio
import socket
import ssl
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from aiohttp import web

from sidecar.api.http.listeners import BACKLOG, LAST_REPLIES_SECONDS, server_log
from sidecar.core import timing

_HANDSHAKE_SECONDS = 5.0


@asynccontextmanager
async def serving_strangers(
    app: web.Application, listening: socket.socket, tls: ssl.SSLContext | None
) -> AsyncIterator[None]:
    async def close_afterwards(_: web.Request, response: web.StreamResponse) -> None:
        response.force_close()
        response.headers["Connection"] = "close"

    def accept() -> asyncio.Protocol:
        assert runner.server
        connection = runner.server()
        loop.call_later(timing.WEBHOOK_CONNECTION_SECONDS, connection.force_close)
        return connection

    loop = asyncio.get_running_loop()
    app.on_response_prepare.append(close_afterwards)
    runner = web.AppRunner(app, access_log=None, logger=server_log, shutdown_timeout=LAST_REPLIES_SECONDS)
    await runner.setup()
    try:
        server = await loop.create_server(
            accept, sock=listening, backlog=BACKLOG, ssl=tls, ssl_handshake_timeout=_HANDSHAKE_SECONDS if tls else None
        )
        try:
            yield
        finally:
            server.close()
    finally:
        await runner.cleanup()
