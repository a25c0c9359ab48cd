"""Is this NATS fit to hold a namespace, and how full is it?"""

import asyncio
from contextlib import suppress
from typing import Any, NamedTuple

import msgspec
import nats.errors
import orjson
from nats.aio.client import Client

from sidecar.cli.doctor.findings import Findings
from sidecar.cli.doctor.nats_replicas import check_replicas, check_servers
from sidecar.core.logins import Login, nats_options
from sidecar.core.namespace import Namespace, random_id
from sidecar.core.nats.sizes import describe_size
from sidecar.core.nats.stream_info import StreamInfo

_PATIENCE_SECONDS = 5
_USUAL_PAYLOAD = 1024 * 1024
_LIMITS = {"log": "SIDECAR_LOG_MAX_BYTES", "audit": "SIDECAR_AUDIT_MAX_BYTES", "copies": "SIDECAR_LOG_MAX_BYTES"}


class NatsReport(NamedTuple):
    found: Findings
    may_use_journal: bool


async def check_nats(login: Login, namespace: Namespace, replicas: int | None) -> NatsReport:
    found, client, may_use_journal = Findings("NATS"), Client(), False

    async def ignore(_: Exception) -> None:
        pass

    try:
        async with asyncio.timeout(_PATIENCE_SECONDS):
            once: dict[str, Any] = {"allow_reconnect": False, "max_reconnect_attempts": 1, "reconnect_time_wait": 0}
            inbox = namespace.subject(f"inbox.{random_id()}")
            await client.connect(**nats_options(login), **once, inbox_prefix=inbox, error_cb=ignore)
            may_use_journal = await _check(found, client, namespace, replicas or 1)
    except nats.errors.NoRespondersError:
        found.error("JetStream is off for this server or account.", "Start nats-server with --jetstream.")
    except (nats.errors.Error, OSError, TimeoutError, ValueError) as error:
        says = f"It cannot be reached: {str(client.last_error or error) or 'no answer'}."
        found.error(says, "Check SIDECAR_NATS_URL, the login and its rights, and the network.")
    finally:
        with suppress(Exception):  # a client that never connected fails in several ways as it closes
            await asyncio.wait_for(client.close(), 1)
    return NatsReport(found, may_use_journal)


async def _check(found: Findings, client: Client, namespace: Namespace, replicas: int) -> bool:
    """Returns whether the user has the rights to the journal's stream."""
    version = client.connected_server_version
    found.version("NATS", f"{version.major}.{version.minor}.{version.patch}", (2, 9))
    if client.max_payload < _USUAL_PAYLOAD:
        says = f"Its max_payload is {describe_size(client.max_payload)}, so the largest events are refused."
        found.warning(says, "Set max_payload to 1MB.")
    is_clustered = bool(client._server_info.get("cluster"))
    mend = "Bring back a majority of the cluster, or let it elect a leader." if is_clustered else "See its log."
    streams: dict[str, StreamInfo] = {}
    for role in _LIMITS:
        try:
            reply = await client.request(f"$JS.API.STREAM.INFO.{namespace.stream(role)}", timeout=2)
        except nats.errors.TimeoutError:
            found.error(f"JetStream does not answer for the {role} stream.", f"{mend} Check the user's rights too.")
            return False
        info = orjson.loads(reply.data)
        if "config" in info:
            _check_stream(found, role, info)
            streams[role] = msgspec.convert(info, StreamInfo)
        elif info["error"].get("code") != 404:
            found.error(f"JetStream does not serve: {info['error'].get('description')}.", mend)
            return False
    journal = await _ask_for_journal(client, namespace.stream("journal"))
    if journal and "config" in journal:
        _check_stream(found, "journal", journal)
        streams["journal"] = msgspec.convert(journal, StreamInfo)
    check_servers(found, replicas, is_clustered, client._server_info.get("connect_urls", []))
    check_replicas(found, replicas, is_clustered, streams)
    return journal is not None


async def _ask_for_journal(client: Client, name: str) -> dict[str, Any] | None:
    """NATS's reply about the stream. None if a right is missing, which NATS meets with silence."""
    try:
        await client.request(f"$JS.API.STREAM.MSG.GET.{name}", b'{"seq": 1}', timeout=2)
        return dict(orjson.loads((await client.request(f"$JS.API.STREAM.INFO.{name}", timeout=2)).data))
    except nats.errors.TimeoutError:
        return None


def _check_stream(found: Findings, role: str, info: dict[str, Any]) -> None:
    config, what = info["config"], f"The {role} stream"
    if config["max_bytes"] > 0 and role in _LIMITS:  # the journal is judged by its snapshot
        found.room(what, info["state"]["bytes"], config["max_bytes"], f"Raise {_LIMITS[role]}.")
    if config["storage"] != "file" or config["discard"] != "new" or (role != "audit" and config["max_age"]):
        says = f"{what} has been edited, and may drop what is still needed."
        found.error(says, "Give it file storage, discard=new and no max_age again, with `nats stream edit`.")
