"""Making sure of the subscription without disturbing it."""

from typing import Any

from sidecar.cli.client import Client, Refused, segment
from sidecar.cli.output import Failure

# What a GET adds to the settings, and a PUT refuses.
_COUNTS = ("backlog", "in_flight", "parked", "dead")
_READ_ONLY = ("name", *_COUNTS, "oldest_age", "paused", "backfilling", "held_by", "breaker_state")


def ensure_subscription(client: Client, name: str, types: list[str]) -> dict[str, Any]:
    """The settings in force."""
    path = f"/v1/subscriptions/{segment(name)}"
    # A GET first, since a full Redis may refuse a write, and needs its workers most.
    found = _unless_refused("not_found", client, "GET", path)
    if found and (not types or set(types) == set(found["types"])):
        return found
    changes = {"types": types} if types else {}
    if patched := _unless_refused("method_not_allowed", client, "PATCH", path, changes):
        return patched
    # An older sidecar has only PUT.
    if found.get("callback"):
        raise Failure(f"{name} has a callback, which changing its types here would move to this agent. Omit --types.")
    settings = {setting: value for setting, value in found.items() if setting not in _READ_ONLY}
    return client.call("PUT", path, settings | changes, into=dict[str, Any])


def _unless_refused(code: str, client: Client, method: str, path: str, body: object = None) -> dict[str, Any]:
    """Empty if it is refused with this code."""
    try:
        return client.call(method, path, body, into=dict[str, Any])
    except Refused as refusal:
        if refusal.code != code:
            raise
        return {}
