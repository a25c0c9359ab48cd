"""What the sidecar's own requests share, to agents and to providers."""

import aiohttp

from sidecar.core.formats.limits import REQUEST_BYTES

PROVIDER_HEADER_BYTES = 32 * 1024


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
