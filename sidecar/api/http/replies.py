"""Answers and errors as HTTP replies."""

import asyncio
import math
import socket
from collections.abc import Callable
from http import HTTPStatus

from aiohttp import web

from sidecar.api.call import Answer, json_answer
from sidecar.core.errors import SidecarError

# An answer up to this size fits into the receiver's buffer, where no sender can tell whether it is read.
_SMALL_BYTES = 64 * 1024
# A Python that was built against old headers, as conda's is, has no name for this option.
_NOTSENT_LOWAT_ON_LINUX = 25


def reply_of(answer: Answer) -> web.Response:
    return web.Response(body=answer.body, status=answer.status, headers=answer.headers)


class WatchedReply(web.Response):
    """Calls `on_broken` if the caller has not got all of it, and never will."""

    def __init__(self, answer: Answer, request: web.Request, on_broken: Callable[[], None]) -> None:
        super().__init__(body=answer.body, status=answer.status, headers=answer.headers)
        self._is_large = len(answer.body) > _SMALL_BYTES
        self._transport = request.transport
        self._on_broken = on_broken

    async def write_eof(self, data: bytes = b"") -> None:
        transport = self._transport
        try:
            if self._is_large and transport and not transport.is_closing():
                await self._write_unbuffered(transport)
            else:
                await super().write_eof()
        except BaseException:
            if transport:
                transport.abort()  # a close would still send the rest
            self._on_broken()
            raise

    async def _write_unbuffered(self, transport: asyncio.Transport) -> None:
        buffer_little(transport)
        await super().write_eof()
        if not transport.is_closing():
            transport.set_write_buffer_limits()


def buffer_little(transport: asyncio.Transport) -> None:
    """Otherwise a write would count as done while megabytes wait in our buffer and the kernel's."""
    if (connection := transport.get_extra_info("socket")).family != socket.AF_UNIX:
        option = getattr(socket, "TCP_NOTSENT_LOWAT", _NOTSENT_LOWAT_ON_LINUX)
        connection.setsockopt(socket.IPPROTO_TCP, option, _SMALL_BYTES)
    transport.set_write_buffer_limits(0)


def problem_reply(error: SidecarError, for_an_sdk: bool = False) -> web.Response:
    return reply_of(problem_answer(error, for_an_sdk))


def problem_answer(error: SidecarError, for_an_sdk: bool = False) -> Answer:
    problem = {"type": "about:blank", "title": HTTPStatus(error.status).phrase, **error.problem()}
    if for_an_sdk:
        # The providers' SDKs look for the message and the code here.
        problem["error"] = {"type": "sidecar_error", "code": error.code, "message": error.detail}
    headers = {"Content-Type": "application/problem+json"}
    if error.retry_after is not None:
        headers["Retry-After"] = str(max(1, math.ceil(error.retry_after)))
    if error.status == HTTPStatus.UNAUTHORIZED:
        headers["WWW-Authenticate"] = "Bearer"
    return json_answer(problem, error.status)._replace(headers=headers)
