"""/hooks"""

import asyncio
from typing import Annotated

from aiohttp import web
from aiohttp.http import HttpProcessingError

from sidecar.api.openapi.shapes import record
from sidecar.api.openapi.values import NAME, TEXT
from sidecar.api.operation import Listener, Operations, Reply, Requires, Tag
from sidecar.api.params import Param
from sidecar.api.policy.rights import PUBLIC
from sidecar.core import timing
from sidecar.core.errors import (
    BackendUnavailable,
    InvalidRequest,
    NotFound,
    SidecarError,
    StorageFull,
    TooLarge,
    Unauthorized,
)
from sidecar.core.formats.limits import VALUE_BYTES
from sidecar.providers.webhooks.senders import Webhook
from sidecar.providers.webhooks.service import IngressService

# What all senders together, verified or not, can make this process hold.
_HELD_BYTES = 64 * VALUE_BYTES
_TOO_LARGE = f"The webhook is over the size limit of {VALUE_BYTES} bytes (512 KiB)."


class RequestTimeout(SidecarError):
    code = "request_timeout"
    status = 408


class Bodies:
    def __init__(self) -> None:
        self._held = 0

    async def read(self, request: web.Request) -> bytes:
        body = bytearray()
        try:
            async with asyncio.timeout(timing.WEBHOOK_BODY_SECONDS):
                async for chunk in request.content.iter_any():
                    body += chunk
                    self._held += len(chunk)
                    if len(body) > VALUE_BYTES:
                        raise TooLarge(_TOO_LARGE)
                    if self._held > _HELD_BYTES and not request.content.at_eof():
                        raise BackendUnavailable("Too many large webhooks are arriving at once; send it again.")
        except TimeoutError:
            raise RequestTimeout(f"The body did not arrive whole within {timing.WEBHOOK_BODY_SECONDS:g} s.") from None
        except (web.RequestPayloadError, HttpProcessingError, ConnectionError):
            raise InvalidRequest("The body cannot be read as its headers say.") from None
        finally:
            self._held -= len(body)
        return bytes(body)


operations = Operations(Tag("webhooks", "Where providers report the ends of their jobs."))


@operations(
    "POST /hooks/{provider}",
    "receiveWebhook",
    {202: Reply("Verified, and in the log.", record(id="msg_2f9c", duplicate=False))},
    # The sender proves itself to the handler, and only then is it told of an outage.
    needs=PUBLIC,
    gate=Requires.NOTHING,
    listeners=[Listener.INGRESS],
    takes_key=False,
    headers={f"webhook-{part}": Param(TEXT, "For Standard Webhooks.") for part in ("id", "timestamp", "signature")},
    body={"description": "What the provider sends, up to 512 KiB."},
    example={"id": "evt_1", "type": "batch.completed", "data": {"id": "batch_42"}},
    errors=[InvalidRequest, Unauthorized, NotFound, RequestTimeout, TooLarge, BackendUnavailable, StorageFull],
)
async def receive(
    service: IngressService,
    bodies: Bodies,
    request: web.Request,
    provider: Annotated[str, Param(NAME, "A configured provider.", "openai")],
) -> object:
    """Take a provider's webhook.

    Only on the ingress listener (SIDECAR_INGRESS_LISTEN), not on the API's. The sender proves itself as the provider's
    `auth` says: by Standard Webhooks, an HMAC, a bearer secret or a client certificate.
    """
    sender = service.sender(provider)
    with service.counting(provider):
        if (request.content_length or 0) > VALUE_BYTES:
            raise TooLarge(_TOO_LARGE)
        webhook = Webhook(request.headers, b"", request.get_extra_info("peercert"))
        sender.check_headers(webhook)
        stored_id, is_duplicate = await service.accept(provider, webhook._replace(body=await bodies.read(request)))
    return {"id": stored_id, "duplicate": is_duplicate}
