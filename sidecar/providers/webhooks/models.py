"""A webhook as the log holds it: an event whose data is the body."""

import base64
import hashlib

import msgspec
from msgspec import Raw, Struct

from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.documents import read_document
from sidecar.core.formats.models import decode, encode
from sidecar.core.formats.names import digest
from sidecar.messaging.events.models import Event
from sidecar.providers.payloads import PAYLOAD_NESTING
from sidecar.providers.provider import Provider
from sidecar.providers.settings import Auth, Description
from sidecar.providers.webhooks.forms import FORM, unwrapped
from sidecar.providers.webhooks.senders import Webhook

SUBSCRIPTION = "sidecar.ingress"

_ID_HEADERS = ("webhook-id", "svix-id", "X-GitHub-Delivery", "Idempotency-Key")


class Stored(Struct):
    id: str
    provider: str = msgspec.field(name="subject")
    packed_description: str = msgspec.field(name="sidecarprovider")
    data: Raw = Raw(b"")
    data_base64: str = ""

    @property
    def description(self) -> Description:
        return decode(Description, Raw(self.packed_description))

    @property
    def body(self) -> bytes:
        # An older ingress stores a form as it came.
        return bytes(self.data) or unwrapped(base64.b64decode(self.data_base64))


def as_event(provider: Provider, webhook: Webhook) -> Event:
    """It has the provider's description, since the sidecar that reads it may have other providers."""
    event = Event(
        {
            "id": _identity(provider, webhook),
            "source": SUBSCRIPTION,
            "type": f"{SUBSCRIPTION}.{provider.name}",
            "subject": provider.name,
            "sidecarprovider": encode(provider.settings.description()).decode(),
        }
    )
    # A form is stored as JSON, which is all that an older reader knows.
    body = unwrapped(webhook.body, webhook.headers.get("Content-Type", "").lower().startswith(FORM))
    try:
        event.data = bytes(read_document(body, PAYLOAD_NESTING)) if body.strip() else None
    except InvalidRequest:
        event.data = None
    if event.data is None:
        event.attributes["data_base64"] = base64.b64encode(webhook.body).decode()
    return event


def _identity(provider: Provider, webhook: Webhook) -> str:
    """What a redelivery has in common with the first try. Only Standard Webhooks sign their id."""
    sent_id = ascii(next((webhook.headers[name] for name in _ID_HEADERS if name in webhook.headers), ""))
    is_signed = provider.settings.auth is Auth.STANDARD
    return digest(sent_id, "" if is_signed else hashlib.sha256(webhook.body).hexdigest())
