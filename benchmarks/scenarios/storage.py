"""What an event costs in each store.

What 20,000 events add to the log, the audit trail and Redis's `used_memory`, when queued for one subscription and when
acked, 100 at a time.
"""

import asyncio

import aiohttp
import nats
import redis

from benchmarks.agents.over_http import SUBSCRIPTION, TYPE
from benchmarks.daemons import Daemon
from benchmarks.driver import Driver
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Figure, Result
from benchmarks.workload import FIRST_NUMBER, payload
from sidecar.core.namespace import Namespace

EVENTS, AT_ONCE = 20_000, 100
SETTLE_SECONDS = 3


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    daemon = Daemon(lab, "agent", lab.nats.url, lab.redis.url)
    daemon.wait_until_ready()
    daemon.subscribe()
    costs = Driver(lab).run(_measure(lab, daemon.url))
    figures = [Figure("bytes an event", name, [size / EVENTS]) for name, size in costs.items()]
    return Result(f"Storage for {EVENTS:,} events with 1 KiB of data", figures)


async def _measure(lab: Lab, url: str) -> dict[str, int]:
    empty = await _sizes(lab)
    async with aiohttp.ClientSession(url, raise_for_status=True) as session:

        async def post(path: str, body: object = None) -> dict[str, list[dict[str, object]]]:
            async with session.post(path, json=body) as reply:
                return await reply.json()

        for start in range(FIRST_NUMBER, FIRST_NUMBER + EVENTS, AT_ONCE):
            await post("/v1/events", [{"type": TYPE, "data": payload(start + it)} for it in range(AT_ONCE)])
        queued, acked = await _sizes(lab), 0
        while deliveries := (await post(f"{SUBSCRIPTION}/next?max={AT_ONCE}"))["deliveries"]:
            acked += len((await post("/v1/acks", [{"id": it["id"]} for it in deliveries]))["acks"])
    if acked != EVENTS:
        raise BenchmarkError(f"Of {EVENTS} events, {acked} were acked.")
    done = await _sizes(lab)
    return {
        "the log": done["log"] - empty["log"],
        "the audit trail": done["audit"] - empty["audit"],
        "Redis, while it is queued": queued["redis"] - empty["redis"],
        "Redis, for 15 minutes after its ack": done["redis"] - empty["redis"],
    }


async def _sizes(lab: Lab) -> dict[str, int]:
    await asyncio.sleep(SETTLE_SECONDS)  # for the audit records to leave Redis
    connection, namespace = await nats.connect(lab.nats.url), Namespace("default")
    try:
        jetstream = connection.jetstream()
        sizes = {it: (await jetstream.stream_info(namespace.stream(it))).state.bytes for it in ("log", "audit")}
    finally:
        await connection.close()
    with redis.Redis.from_url(lab.redis.url) as client:
        return sizes | {"redis": client.info("memory")["used_memory"]}
