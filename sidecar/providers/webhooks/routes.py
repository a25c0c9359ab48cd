"""/hooks"""

import asyncio

from aiohttp import web
from aiohttp.http import HttpProcessingError

from sidecar.api.http.replies import json_reply
from sidecar.api.http.requests import NAME
from sidecar.core.errors import BackendUnavailable, InvalidRequest, SidecarError, TooLarge
from sidecar.core.formats.limits import VALUE_BYTES
from sidecar.providers.webhooks.senders import Webhook
from sidecar.providers.webhooks.service import IngressService

BODY_SECONDS = 10.0
# What all senders together, verified or not, can make this process hold.
_HELD_BYTES = 64 * VALUE_BYTES
_TOO_LARGE = f"The webhook is over the size limit of {VALUE_BYTES} bytes (512 KiB)."


class RequestTimeout(SidecarError):
    code = "request_timeout"
    status = 408


class _Bodies:
    def __init__(self) -> None:
        self._held = 0

    async def read(self, request: web.Request) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(BODY_SECONDS):
                async for chunk in request.content.iter_any():
                    body += chunk
                    self._held += len(chunk)
                    if len(body) > VALUE_BYTES:
                        raise TooLarge(_TOO_LARGE)
                    if self._held > _HELD_BYTES and not request.content.at_eof():
                        raise BackendUnavailable("Too many large webhooks are arriving at once; send it again.")
        except TimeoutError:
            raise RequestTimeout(f"The body did not arrive whole within {BODY_SECONDS:g} s.") from None
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            raise InvalidRequest("The body cannot be read as its headers say.") from None
        finally:
            self._held -= len(body)
        return bytes(body)


def ingress_routes(service: IngressService) -> list[web.RouteDef]:
    bodies = _Bodies()

    async def receive(request: web.Request) -> web.Response:
        name = request.match_info["name"]
        sender = service.sender(name)
        with service.counting(name):
            if (request.content_length or 0) > VALUE_BYTES:
                raise TooLarge(_TOO_LARGE)
            webhook = Webhook(request.headers, b"", request.get_extra_info("peercert"))
            sender.check_headers(webhook)
            stored_id, is_duplicate = await service.accept(name, webhook._replace(body=await bodies.read(request)))
        return json_reply({"id": stored_id, "duplicate": is_duplicate}, 202)

    return [web.post(f"/hooks/{NAME}", receive)]
