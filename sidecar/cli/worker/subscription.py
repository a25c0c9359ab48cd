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
    try:
        found = client.call("GET", path, into=dict[str, Any])
    except Refused as refusal:
        if refusal.code != "not_found":
            raise
        return client.call("PUT", path, {"types": types}, into=dict[str, Any])
    if not types or set(types) == set(found["types"]):
        return found
    if found.get("callback"):
        raise Failure(f"{name} has a callback, which changing its types here would move to this agent. Omit --types.")
    settings = {setting: value for setting, value in found.items() if setting not in _READ_ONLY}
    return client.call("PUT", path, settings | {"types": types}, into=dict[str, Any])
