"""One POST to a callback, and what the agent's answer means."""

from contextlib import suppress
from http import HTTPStatus

import aiohttp
import orjson
from msgspec import Raw

from sidecar.errors import InvalidRequest
from sidecar.formats.documents import NULL, Fields, as_object, read_document
from sidecar.formats.fields import Duration
from sidecar.formats.limits import REQUEST_BYTES
from sidecar.queues.models import Delivery, Nack, Outcome

_BUSY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
_LONGEST_RETRY_AFTER = 3600
_QUOTED_BYTES = 1000
_HEADERS = {"Content-Type": "application/json"}

BROKEN = "The connection to the callback broke before it answered."


async def post(session: aiohttp.ClientSession, url: str, delivery: Delivery) -> Fields | Nack | None:
    """An ack's body, a nack, or None for "still claimed"."""
    try:
        async with session.post(
            url, data=orjson.dumps(delivery.view()), headers=_HEADERS, allow_redirects=False
        ) as reply:
            body = bytearray()
            async for chunk in reply.content.iter_any():
                body += chunk
                if len(body) > REQUEST_BYTES:
                    return Nack(error=f"The callback's answer is over the size limit of {REQUEST_BYTES} bytes.")
            return _interpret(reply.status, bytes(body), reply.headers.get("Retry-After", ""))
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        return Nack(error=f"The callback cannot be reached: {error}", outcome=Outcome.BUSY)
    except (aiohttp.ClientError, OSError, ValueError):
        return Nack(error=BROKEN)


def _interpret(status: int, body: bytes, retry_after: str) -> Fields | Nack | None:
    if status == HTTPStatus.ACCEPTED:
        return None
    if 200 <= status < 300:
        return _ack_in(body)
    error = f"The callback answered {status}. {body[:_QUOTED_BYTES].decode(errors='replace')}".strip()
    if status not in _BUSY:
        return Nack(error=error)
    is_seconds = retry_after.isascii() and retry_after.isdigit() and len(retry_after) < 10
    delay = Duration(min(int(retry_after), _LONGEST_RETRY_AFTER)) if is_seconds else None
    return Nack(error=error, outcome=Outcome.BUSY, delay=delay)


def _ack_in(body: bytes) -> Fields:
    try:
        result = read_document(body)
    except InvalidRequest:
        return {"result": Raw(orjson.dumps(body.decode(errors="replace")))}
    ack = NULL
    with suppress(InvalidRequest):
        ack = as_object(result).get("ack", NULL)
    return as_object(ack) if memoryview(ack)[0] == ord("{") else {"result": result}
