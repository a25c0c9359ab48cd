"""Asking a sidecar's probes."""

from typing import Any

from sidecar.cli.client import TIMEOUT_SECONDS, Client


def why_not(client: Client, word: str, timeout: float = TIMEOUT_SECONDS) -> str | None:
    """Why the sidecar is not "ready", or not "live"; None if it is."""
    reply = client.exchange("GET", f"/{word}z", timeout=timeout)
    answer = client.decode(reply, dict[str, Any])
    if reply.status == 200 and answer.get(word) is True:
        return None
    return str(answer.get("reason") or answer.get("detail") or f"{client.url} does not answer like a sidecar.")
