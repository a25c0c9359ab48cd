"""Sockets for applications to serve on."""

import errno
import logging
import os
import socket
from collections.abc import AsyncIterator, Iterator
from contextlib import asynccontextmanager, contextmanager
from pathlib import Path

from aiohttp import web
from aiohttp.http import HttpProcessingError

from sidecar.core.formats.hosts import Address
from sidecar.core.formats.limits import URL_BYTES

BACKLOG = 1024
LAST_REPLIES_SECONDS = 1.0


def _is_our_fault(record: logging.LogRecord) -> bool:
    """aiohttp logs a malformed request as an error with a traceback, although it has answered it with a 400."""
    return not (record.exc_info and isinstance(record.exc_info[1], HttpProcessingError | web.RequestPayloadError))


server_log = logging.getLogger(__name__)
server_log.addFilter(_is_our_fault)


class ListenError(Exception):
    """One line that names the setting."""


def bind_tcp(address: Address, setting: str, ports_to_try: int = 1) -> socket.socket:
    family = socket.AF_INET6 if ":" in address.host else socket.AF_INET
    try:
        return socket.create_server(address, family=family, backlog=BACKLOG)
    except OSError as error:
        if error.errno == errno.EADDRINUSE and ports_to_try > 1 and address.port < 65535:
            return bind_tcp(Address(address.host, address.port + 1), setting, ports_to_try - 1)
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else "unknown host"
        raise ListenError(f"{setting}: cannot listen on {address}: {cause}") from None


@contextmanager
def bind_unix(path: Path, setting: str) -> Iterator[socket.socket]:
    with socket.socket(socket.AF_UNIX) as listening:
        try:
            if path.is_socket():
                if _is_served(path):
                    raise ListenError(f"{setting}: another process is listening on {path}")
                path.unlink()
            listening.bind(str(path))
            path.chmod(0o660)
            listening.listen(BACKLOG)
        except OSError as error:
            raise ListenError(f"{setting}: cannot listen on {path}: {error.strerror or error}") from None
        try:
            yield listening
        finally:
            path.unlink(missing_ok=True)


def _is_served(path: Path) -> bool:
    with socket.socket(socket.AF_UNIX) as probe:
        return probe.connect_ex(str(path)) == 0


@asynccontextmanager
async def serving(app: web.Application, listening: socket.socket) -> AsyncIterator[None]:
    # Cancelling the handler of a caller that has gone is how a waiting call ends up holding nothing.
    runner = web.AppRunner(
        app,
        handler_cancellation=True,
        access_log=None,
        logger=server_log,
        max_line_size=URL_BYTES,
        shutdown_timeout=LAST_REPLIES_SECONDS,
    )
    await runner.setup()
    try:
        await web.SockSite(runner, listening, backlog=BACKLOG).start()
        yield
    finally:
        await runner.cleanup()
