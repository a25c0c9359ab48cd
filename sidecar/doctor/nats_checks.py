"""Is this NATS fit to hold a namespace, and how full is it?"""

import asyncio
from contextlib import suppress
from typing import Any

import nats.errors
import orjson
from nats.aio.client import Client

from sidecar.core.logins import Login, nats_options
from sidecar.core.namespace import Namespace, random_id
from sidecar.doctor.findings import Findings, size

_PATIENCE_SECONDS = 5
_USUAL_PAYLOAD = 1024 * 1024
_LIMITS = {"log": "SIDECAR_LOG_MAX_BYTES", "audit": "SIDECAR_AUDIT_MAX_BYTES", "copies": "SIDECAR_LOG_MAX_BYTES"}


async def check_nats(login: Login, namespace: Namespace) -> Findings:
    found, client = Findings("NATS"), Client()

    async def ignore(_: Exception) -> None:
        pass

    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            once: dict[str, Any] = {"allow_reconnect": False, "max_reconnect_attempts": 1, "reconnect_time_wait": 0}
            inbox = namespace.subject(f"inbox.{random_id()}")
            await client.connect(**nats_options(login), **once, inbox_prefix=inbox, error_cb=ignore)
            await _check(found, client, namespace)
    except nats.errors.NoRespondersError:
        found.error("JetStream is off for this server or account.", "Start nats-server with --jetstream.")
    except (nats.errors.Error, OSError, TimeoutError, ValueError) as error:
        says = f"It cannot be reached: {str(client.last_error or error) or 'no answer'}."
        found.error(says, "Check SIDECAR_NATS_URL, the login and its rights, and the network.")
    finally:
        with suppress(Exception):  # a client that never connected fails in several ways as it closes
            await asyncio.wait_for(client.close(), 1)
    return found


async def _check(found: Findings, client: Client, namespace: Namespace) -> None:
    version = client.connected_server_version
    found.version("NATS", f"{version.major}.{version.minor}.{version.patch}", (2, 9))
    if client.max_payload < _USUAL_PAYLOAD:
        says = f"Its max_payload is {size(client.max_payload)}, so the largest events are refused."
        found.warning(says, "Set max_payload to 1MB.")
    streams = {role: namespace.stream(role) for role in _LIMITS}
    for role, name in streams.items():
        info = orjson.loads((await client.request(f"$JS.API.STREAM.INFO.{name}", timeout=2)).data)
        if "config" in info:
            _check_stream(found, role, info)
        elif info["error"].get("code") != 404:
            found.error(f"JetStream does not serve: {info['error'].get('description')}.", "See the servers' logs.")
            return


def _check_stream(found: Findings, role: str, info: dict[str, Any]) -> None:
    config, what = info["config"], f"The {role} stream"
    if config["max_bytes"] > 0:
        found.room(what, info["state"]["bytes"], config["max_bytes"], f"Raise {_LIMITS[role]}.")
    if config["storage"] != "file" or config["discard"] != "new" or (role != "audit" and config["max_age"]):
        says = f"{what} has been edited, and may drop what is still needed."
        found.error(says, "Give it file storage, discard=new and no max_age again, with `nats stream edit`.")
    behind = [
        peer["name"]
        for peer in info.get("cluster", {}).get("replicas", ())
        if peer.get("offline") or not peer["current"]
    ]
    if behind:
        found.warning(f"{what} is behind or offline at {', '.join(behind)}.", "Bring those servers back.")
    elif role == "log" and config["num_replicas"] == 1:
        says = "The log is on one server, whose power cut can lose its last minute or two."
        found.warning(says, "Set SIDECAR_NATS_REPLICAS=3 on a cluster, or sync_interval: always from NATS 2.10.")
    elif role == "log":
        found.ok(f"The log is on {config['num_replicas']} servers.")
