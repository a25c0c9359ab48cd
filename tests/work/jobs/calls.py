"""Shorthands for tests of jobs and webhooks."""

import base64
import json
import secrets
from datetime import UTC, datetime, timedelta

import aiohttp
from standardwebhooks import Webhook

from tests.harness.client import Reply, segment
from tests.harness.waiting import eventually

SECRET = "whsec_" + base64.b64encode(b"a key for the tests of webhooks").decode()
KEY = "sk-never-to-be-shown"
VENDORS = ("openai", "anthropic", "gemini", "mistral", "replicate")
GENERIC = {
    "kind": "generic",
    "id_field": "render.id",
    "status_field": "render.state",
    "poll_status_field": "state",
    "status_path": "/renders/{id}",
    "succeeded": ["Done", 7],
    "failed": ["broken"],
}


def providers(provider, **changes):
    """SIDECAR_PROVIDERS, with changes or further providers by name."""
    table = {name: {"kind": name} for name in VENDORS} | {"farm": GENERIC}
    usual = {"base_url": provider.url, "api_key": KEY, "webhook_secret": SECRET, "poll_share": 1}
    merged = {name: usual | table.get(name, {}) | changes.get(name, {}) for name in table | changes}
    return json.dumps(merged)


async def start(fleet, provider, changes=None, **settings):
    usual = {"ingress_listen": "127.0.0.1:0", "watchdog_tick": 0.1, "providers": providers(provider, **changes or {})}
    sidecar = await fleet.start(**usual | settings)
    sidecar.ingress = f"http://{sidecar.daemon.ingress_address}"
    return sidecar


def signed(body, id=None, secret=SECRET, age=0):
    id, moment = id or secrets.token_hex(8), datetime.now(UTC) - timedelta(seconds=age)
    signature = Webhook(secret).sign(id, moment, body.decode())
    return {"webhook-id": id, "webhook-timestamp": str(int(moment.timestamp())), "webhook-signature": signature}


async def post(url, body, headers=None, **options):
    async with aiohttp.ClientSession() as session, session.post(url, data=body, headers=headers, **options) as reply:
        return Reply(reply.status, reply.headers, await reply.read())


async def hook(sidecar, payload, provider="openai", **signing):
    body = payload if isinstance(payload, bytes) else json.dumps(payload).encode()
    return await post(f"{sidecar.ingress}/hooks/{provider}", body, signed(body, **signing))


def ended(id, name="batch.completed"):
    return {"id": "evt_1", "object": "event", "type": name, "data": {"id": id}}


async def register(sidecar, id="j", provider="openai", status=201, **fields):
    return (await sidecar.post("/v1/jobs", {"provider": provider, "id": id, **fields})).ok(status)


async def job(sidecar, id="j", provider="openai", **query):
    return (await sidecar.get(f"/v1/jobs/{provider}/{segment(id)}", **query)).ok()


async def until_job(sidecar, condition, id="j", provider="openai"):
    async def holds():
        found = await job(sidecar, id, provider)
        return found if condition(found) else None

    return await eventually(holds)


async def all_read(sidecar):
    await sidecar.until_status("sidecar.ingress", backlog=0, in_flight=0, backfilling=False)


async def announced(sidecar, count=1, types="sidecar.job.>"):
    async def enough():
        events = await sidecar.events(types=types)
        return events if len(events) >= count else None

    return await eventually(enough, 40)
