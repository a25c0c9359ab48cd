"""Reading a request's body whole, within its limits."""

import asyncio

from aiohttp import web
from aiohttp.http import HttpProcessingError

from sidecar.core.errors import InvalidRequest, TooLarge
from sidecar.core.formats.limits import REQUEST_BYTES

_TOO_LARGE = f"The request is over the size limit of {REQUEST_BYTES} bytes (16 MiB); send it in parts."
_BODY_SECONDS = 30


async def read_bytes(request: web.Request, most: int = REQUEST_BYTES) -> bytes:
    if not request.body_exists:
        return b""
    if (request.content_length or 0) > most:
        raise TooLarge(_TOO_LARGE)
    if most > REQUEST_BYTES:
        request._client_max_size = most + 1  # `clone` is the public way, and costs as much as the rest of the call
    try:
        if request.content.is_eof():
            return await request.read()
        async with asyncio.timeout(_BODY_SECONDS):
            return await request.read()
    except TimeoutError:
        raise InvalidRequest(f"The body did not arrive whole within {_BODY_SECONDS} s.") from None
    except web.HTTPRequestEntityTooLarge:
        raise TooLarge(_TOO_LARGE) from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise InvalidRequest("The body cannot be read as its Content-Encoding or Transfer-Encoding says.") from None
