"""/hooks"""

from sidecar.api.openapi.operations import Area, Operation, Parameter, Reply, name
from sidecar.api.openapi.shapes import record
from sidecar.api.openapi.values import TEXT
from sidecar.core.errors import BackendUnavailable, InvalidRequest, NotFound, StorageFull, TooLarge, Unauthorized
from sidecar.providers.webhooks.routes import RequestTimeout

AREA = Area(
    "webhooks",
    "Where providers report the ends of their jobs.",
    {"provider": name("A configured provider.", "openai")},
    [
        Operation(
            "POST /hooks/{provider}",
            "receiveWebhook",
            "Take a provider's webhook",
            {202: Reply("Verified, and in the log.", record(id="msg_2f9c", duplicate=False))},
            note="Only on the ingress listener (SIDECAR_INGRESS_LISTEN), not on the API's. The sender proves itself as "
            "the provider's `auth` says: by Standard Webhooks, an HMAC, a bearer secret or a client certificate.",
            headers={
                f"webhook-{part}": Parameter(TEXT, "For Standard Webhooks.")
                for part in ("id", "timestamp", "signature")
            },
            body={"description": "What the provider sends, up to 512 KiB."},
            example={"id": "evt_1", "type": "batch.completed", "data": {"id": "batch_42"}},
            errors=[InvalidRequest, Unauthorized, NotFound, RequestTimeout, TooLarge, BackendUnavailable, StorageFull],
            takes_key=False,
        )
    ],
    server={
        "url": "{ingress}",
        "description": "The ingress listener.",
        "variables": {"ingress": {"default": "http://localhost:7402"}},
    },
)
