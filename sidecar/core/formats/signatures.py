"""Standard Webhooks: the signature that providers put on webhooks, and the sidecar on its requests to agents."""

import base64
import hmac
import time
from typing import ClassVar, Self

from sidecar.core.formats.fields import Field

SECRET_PREFIX = "whsec_"
_KEY_BYTES = range(24, 65)


class SigningSecret(str, Field):
    schema: ClassVar[dict[str, object]] = {
        "type": "string",
        "pattern": f"^{SECRET_PREFIX}[A-Za-z0-9+/]{{32,86}}=*$",
        "writeOnly": True,
        "description": "Signs callbacks and status requests by Standard Webhooks.",
    }

    @classmethod
    def parse(cls, value: object) -> Self:
        secret = value.strip() if isinstance(value, str) else ""
        if not secret.startswith(SECRET_PREFIX) or len(key_of(secret)) not in _KEY_BYTES:
            # Unlike other complaints, this one does not quote the value.
            raise ValueError(f"must be {SECRET_PREFIX} and then 24 to 64 random bytes in base64")
        return cls(secret)


def key_of(secret: str) -> bytes:
    """Empty if the secret holds none."""
    encoded = secret.removeprefix(SECRET_PREFIX).rstrip("=")
    try:
        decoded = base64.b64decode(encoded + "=" * (-len(encoded) % 4), validate=True)
    except ValueError:
        return b""
    # HMAC pads a key with zero bytes, so those alone are the empty key.
    return decoded if decoded.strip(b"\0") else b""


def signature(key: bytes, message_id: str, seconds: str, body: bytes) -> bytes:
    content = f"{message_id}.{seconds}.".encode(errors="surrogateescape") + body
    return base64.b64encode(hmac.digest(key, content, "sha256"))


def signed_headers(secret: str | None, message_id: str, body: bytes = b"") -> dict[str, str]:
    """None without a secret."""
    if secret is None:
        return {}
    # This machine's clock, which the agent beside it checks the timestamp against.
    seconds = str(int(time.time()))
    signed = signature(key_of(secret), message_id, seconds, body).decode()
    return {"webhook-id": message_id, "webhook-timestamp": seconds, "webhook-signature": f"v1,{signed}"}
