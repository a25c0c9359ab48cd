"""What the sidecar's own requests share, to agents and to providers."""

import socket
import ssl
from functools import cache
from typing import Any

import aiohttp

from sidecar.core.errors import drop_frames
from sidecar.core.formats.limits import REQUEST_BYTES

PROVIDER_HEADER_BYTES = 32 * 1024

# Seconds of silence before the first probe (macOS calls that TCP_KEEPALIVE), seconds between probes, and their number.
_KEEPALIVE = {"TCP_KEEPIDLE": 60, "TCP_KEEPALIVE": 60, "TCP_KEEPINTVL": 15, "TCP_KEEPCNT": 5}


def _keepalive_socket(address: aiohttp.AddrInfoType) -> socket.socket:
    """A connector's `socket_factory`. A NAT forgets a silent connection, and its call would then hang."""
    family, kind, protocol, _, _ = address
    made = socket.socket(family, kind, protocol)
    made.setsockopt(socket.SOL_SOCKET, socket.SO_KEEPALIVE, 1)
    for name, value in _KEEPALIVE.items():
        if hasattr(socket, name):
            made.setsockopt(socket.IPPROTO_TCP, getattr(socket, name), value)
    return made


@cache
def _trust() -> ssl.SSLContext:
    context = ssl.create_default_context()
    context.set_alpn_protocols(["http/1.1"])
    return context


class _Connector(aiohttp.TCPConnector):
    async def connect(self, *args: Any, **kwargs: Any) -> aiohttp.connector.Connection:
        try:
            return await super().connect(*args, **kwargs)
        except aiohttp.ClientConnectorError as failure:
            drop_frames(failure)  # aiohttp's have both the failure and the request
            raise


def connector(limit: int = 100, force_close: bool = False) -> aiohttp.TCPConnector:
    """For every session of the daemon, in which aiohttp's own has no certificates; see `cli/lean_aiohttp.py`."""
    return _Connector(limit=limit, force_close=force_close, ssl=_trust(), socket_factory=_keepalive_socket)


async def only_once(request: aiohttp.ClientRequest, send: aiohttp.ClientHandlerType) -> aiohttp.ClientResponse:
    """A middleware. aiohttp would repeat a GET, PUT or DELETE whose connection breaks, and no budget would count it."""
    try:
        return await send(request)
    except aiohttp.ClientConnectorError:
        raise  # this is never repeated, and its class tells the cause
    except (aiohttp.ClientOSError, aiohttp.ServerDisconnectedError) as error:
        raise aiohttp.ClientConnectionError(str(error)) from error


async def read_answer(reply: aiohttp.ClientResponse) -> bytes | None:
    """None if it is over the size limit."""
    body = bytearray()
    async for chunk in reply.content.iter_any():
        body += chunk
        if len(body) > REQUEST_BYTES:
            return None
    return bytes(body)
