"""One POST to a callback, and what the agent's answer means."""

import asyncio
import re
from collections.abc import Awaitable, Callable
from contextlib import suppress
from http import HTTPStatus
from typing import NamedTuple

import aiohttp
import orjson
from msgspec import Raw

from sidecar.api.http.outbound import read_answer
from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.documents import NULL, Fields, as_object, read_document
from sidecar.core.formats.fields import Duration
from sidecar.core.formats.limits import REQUEST_BYTES, VALUE_BYTES
from sidecar.core.formats.signatures import signed_headers
from sidecar.core.namespace import random_id
from sidecar.messaging.queues.models import Delivery, Forget, Nack, Outcome

_BUSY = (HTTPStatus.TOO_MANY_REQUESTS, HTTPStatus.SERVICE_UNAVAILABLE)
_LONGEST_RETRY_AFTER = 3600
_PROBE_SECONDS = 10
_QUOTED_BYTES = 1000
_LOOKS_LIKE_AN_ACK = re.compile(rb'(?:\xef\xbb\xbf)?\s*\{.*?"ack"\s*:\s*\{', re.DOTALL)
_HEADERS = {"Content-Type": "application/json"}

BROKEN = "The connection to the callback broke before it answered."


class Target(NamedTuple):
    url: str
    concurrency: int
    secret: str | None
    is_a2a: bool = False
    token: str | None = None


# An ack's body, a nack, or None for "still claimed".
Verdict = Fields | Nack | None
Call = Callable[[aiohttp.ClientSession, Target, Delivery], Awaitable[Verdict]]


class OutsideAgents(NamedTuple):
    """An extension point: stands in for `post` where a callback's protocol is A2A."""

    call: Call


async def is_hung(session: aiohttp.ClientSession, target: Target) -> bool:
    """Whether its server leaves even an OPTIONS request unanswered. A refusal of any kind is an answer."""
    headers = signed_headers(target.secret, f"probe_{random_id()}")
    try:
        async with asyncio.timeout(_PROBE_SECONDS), session.options(target.url, headers=headers, allow_redirects=False):
            return False
    except (aiohttp.ClientError, OSError, ValueError) as error:
        return isinstance(error, TimeoutError)


async def post(session: aiohttp.ClientSession, target: Target, delivery: Delivery) -> Verdict:
    content = orjson.dumps(delivery.view())
    headers = _HEADERS | signed_headers(target.secret, delivery.claim.id, content)
    if traceparent := delivery.extra.get("traceparent"):
        headers["traceparent"] = str(traceparent)
    try:
        async with session.post(target.url, data=content, headers=headers, allow_redirects=False) as reply:
            body = await read_answer(reply)
            if body is None:
                return Nack(error=f"The callback's answer is over the size limit of {REQUEST_BYTES} bytes.")
            return _interpret(reply.status, body, reply.headers.get("Retry-After", ""), delivery)
    except (aiohttp.ClientConnectorError, aiohttp.ConnectionTimeoutError) as error:
        return Nack(error=f"The callback cannot be reached: {error}", outcome=Outcome.BUSY)
    except (aiohttp.ClientError, OSError, ValueError):
        return Nack(error=BROKEN, forget=Forget.NONE)  # a crash


def _interpret(status: int, body: bytes, retry_after: str, delivery: Delivery) -> Verdict:
    if status == HTTPStatus.ACCEPTED:
        return None
    if 200 <= status < 300:
        return _ack_in(body, is_result_kept=delivery.claim.generation is not None)
    error = f"The callback answered {status}. {body[:_QUOTED_BYTES].decode(errors='replace')}".strip()
    if status not in _BUSY:
        return Nack(error=error)
    return Nack(error=error, outcome=Outcome.BUSY, delay=delay_in(retry_after))


def delay_in(retry_after: str) -> Duration | None:
    is_seconds = retry_after.isascii() and retry_after.isdigit() and len(retry_after) < 10
    return Duration(min(int(retry_after), _LONGEST_RETRY_AFTER)) if is_seconds else None


def _ack_in(body: bytes, is_result_kept: bool) -> Fields | Nack:
    try:
        result = read_document(body)
    except InvalidRequest as error:
        if _LOOKS_LIKE_AN_ACK.match(body):
            # Taken for text, it would complete the delivery and drop its emits without a word.
            return Nack(error=f"The callback's ack was refused. {error.detail}")
        result = Raw(orjson.dumps(body[: VALUE_BYTES + 1].decode(errors="replace")))
    with suppress(InvalidRequest):
        return as_object(as_object(result).get("ack", NULL))
    # A result that nobody reads is no reason to refuse the ack for its size.
    return {"result": result} if is_result_kept else {}
