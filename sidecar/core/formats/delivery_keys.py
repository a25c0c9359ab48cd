"""The API key for a command's SDK. An SDK may send its key elsewhere too, as for tracing, so it is not the token."""

import hmac


def delivery_key(token: bytes, delivery_id: str) -> str:
    """Good only on this delivery's proxy routes, and so only while the delivery lasts."""
    return "sidecar-" + hmac.digest(token, b"proxy\n" + delivery_id.encode(errors="replace"), "sha256").hex()
