"""What an ended run leaves in Redis, once it is in the archive.

What an ended run leaves in Redis and takes in the archive: `MEMORY USAGE` of every key that has no expiry, before and
after 1,000 runs. Each has a generated id and three tasks, with a step and a result of 1 KiB each.
"""

import asyncio
from typing import Any

import redis

from benchmarks.agents.over_http import Client
from benchmarks.driver import Driver, call_all
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Figure, Result, Target
from benchmarks.workload import FIRST_NUMBER, payload

RUNS, MOST_BYTES = 1000, 400

_CALLERS, _SETTLE_SECONDS = 32, 3
_QUEUE = "/v1/subscriptions/work"
_TASKS = {"a": {"to": "work"}, "b": {"to": "work", "needs": ["a"]}, "c": {"to": "work", "needs": ["b"]}}


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    driver, count = Driver(lab), options.sized(RUNS, 100)
    (client,) = driver.start_sidecars(["agent"])
    driver.run(client.call("PUT", _QUEUE, {"types": ["task"]}))
    result = Result(f"The archive, for {count:,} runs of three tasks with a step each", [])
    with redis.Redis.from_url(lab.redis.url) as server:
        before = driver.run(_costs(client, server, 1, 0))
        for labels in (0, 2, 8):
            after = driver.run(_costs(client, server, count, labels))
            costs = {store: (after[store] - before[store]) / count for store in after}
            result.figures += [Figure(f"bytes a run in {it}", f"{labels} labels", [costs[it]]) for it in costs]
            if labels <= 2:
                result.targets.append(Target(f"bytes in Redis, {labels} labels", costs["Redis"], "at most", MOST_BYTES))
            before = after
    return result


async def _costs(client: Client, server: Any, count: int, labels: int) -> dict[str, int]:
    """The stores' sizes, once this many more runs have been archived."""
    bodies = [
        {"tasks": _TASKS} | ({"labels": {f"l{it}": f"{number}" for it in range(labels)}} if labels else {})
        for number in range(count)
    ]
    await call_all(client, [("POST", "/v1/runs", body) for body in bodies], _CALLERS)
    left = count * len(_TASKS)
    while left:
        ids = [it["id"] for it in (await client.call("POST", f"{_QUEUE}/next?max=100&wait=5"))["deliveries"]]
        for path in ("steps/think", "ack"):
            calls = [("POST", f"/v1/deliveries/{it}/{path}", {"result": payload(FIRST_NUMBER + left)}) for it in ids]
            await call_all(client, calls, _CALLERS)
        left -= len(ids)
    while server.keys("*}:run:*"):
        await asyncio.sleep(1)
    await asyncio.sleep(_SETTLE_SECONDS)  # for the audit records to leave Redis
    # What expires within minutes, such as the record of an ack, is a cost of the delivery.
    lasting = sum(server.memory_usage(key, samples=0) or 0 for key in server.scan_iter() if server.pttl(key) == -1)
    stores = {it["name"]: it["bytes"] for it in (await client.call("GET", "/v1/stores"))["stores"]}
    return {"Redis": lasting, "the archive": stores["archive"]}
