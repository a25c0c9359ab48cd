"""Reading a request's body whole, within its limits."""

import asyncio

from aiohttp import web
from aiohttp.http import HttpProcessingError

from sidecar.core import timing
from sidecar.core.errors import BackendUnavailable, InvalidRequest, RequestTimeout, TooLarge
from sidecar.core.formats.limits import REQUEST_BYTES

TOO_LARGE = f"The request is over the size limit of {REQUEST_BYTES} bytes (16 MiB); send it in parts."
_BODY_SECONDS = 30
# What all of a listener's strangers together, verified or not, can make this process hold.
_HELD_BYTES = 32 * 1024 * 1024


async def read_bytes(request: web.Request, most: int = REQUEST_BYTES) -> bytes:
    if not request.body_exists:
        return b""
    if (request.content_length or 0) > most:
        raise TooLarge(TOO_LARGE)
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
        raise TooLarge(TOO_LARGE) from None
    except (web.RequestPayloadError, HttpProcessingError):
        raise InvalidRequest("The body cannot be read as its Content-Encoding or Transfer-Encoding says.") from None


class StrangersBodies:
    """The bodies that are arriving at a listener which anybody can reach."""

    def __init__(self, noun: str, most: int) -> None:
        self._noun = noun
        self._most = most
        self._too_large = f"The {noun} is over the size limit of {most} bytes ({most // 1024} KiB)."
        self._held = 0

    def check_length(self, request: web.Request) -> None:
        if (request.content_length or 0) > self._most:
            raise TooLarge(self._too_large)

    async def read(self, request: web.Request) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(timing.STRANGER_BODY_SECONDS):
                async for chunk in request.content.iter_any():
                    body += chunk
                    self._held += len(chunk)
                    if len(body) > self._most:
                        raise TooLarge(self._too_large)
                    if self._held > _HELD_BYTES and not request.content.at_eof():
                        raise BackendUnavailable(f"Too many large {self._noun}s are arriving at once; send it again.")
        except TimeoutError:
            raise RequestTimeout(f"The body did not arrive whole within {timing.STRANGER_BODY_SECONDS:g} s.") from None
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            raise InvalidRequest("The body cannot be read as its headers say.") from None
        finally:
            self._held -= len(body)
        return bytes(body)
