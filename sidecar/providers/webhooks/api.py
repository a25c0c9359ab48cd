"""/hooks"""

from typing import Annotated

from aiohttp import web

from sidecar.api.http.bodies import StrangersBodies
from sidecar.api.openapi.shapes import record
from sidecar.api.openapi.values import NAME, TEXT
from sidecar.api.operation import Listener, Operations, Reply, Requires, Tag
from sidecar.api.params import Param
from sidecar.api.policy.rights import PUBLIC
from sidecar.core.errors import (
    BackendUnavailable,
    InvalidRequest,
    NotFound,
    RequestTimeout,
    StorageFull,
    TooLarge,
    Unauthorized,
)
from sidecar.core.formats.limits import VALUE_BYTES
from sidecar.providers.webhooks.senders import Webhook
from sidecar.providers.webhooks.service import IngressService


class Bodies(StrangersBodies):
    def __init__(self) -> None:
        super().__init__("webhook", VALUE_BYTES)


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

    A body must arrive in 10 s, and a connection serves one request, in 20 s. Once the log is 93% full, it is a 507. A
    form whose one field is `payload` is read as the JSON in it, and any other as an object of its fields.

    Within the dedup window, a repeat is not stored again. That is one with a known `webhook-id`; for other kinds of
    `auth`, one with the same body and the same `X-GitHub-Delivery` or `Idempotency-Key`, if any.
    """
    sender = service.sender(provider)
    with service.counting(provider):
        bodies.check_length(request)
        webhook = Webhook(request.headers, b"", request.get_extra_info("peercert"))
        sender.check_headers(webhook)
        stored_id, is_duplicate = await service.accept(provider, webhook._replace(body=await bodies.read(request)))
    return {"id": stored_id, "duplicate": is_duplicate}
