"""Shorthands for tests of the archive."""

from tests.harness.faults import stream_state
from tests.harness.waiting import eventually
from tests.work.runs.graphs import complete, submit, task

QUICK = {"tick": 0.2}


async def finish(sidecar, id="r", **fields):
    await submit(sidecar, {"a": task(data={"n": 1}), "b": task("a")}, id, **fields)
    await complete(sidecar, "a")
    await complete(sidecar, "b")


async def keys(fleet, *patterns):
    async with fleet.redis_client() as redis:
        found = [key for pattern in patterns for key in await redis.keys(fleet.key(pattern))]
    return sorted(key.decode().removeprefix(fleet.key("")) for key in found)


async def until_archived(fleet, *ids):
    """Move the clock on until Redis has no key of these runs."""

    async def are_gone():
        await fleet.advance("2s")
        return not await keys(fleet, *(f"{kind}:{id}" for id in ids or ["r"] for kind in ("run", "run_*")))

    await eventually(are_gone, timeout=40, interval=0.1)


async def until_messages(fleet, count, step="61s"):
    async def has_count():
        await fleet.advance(step)
        return (await stream_state(fleet, "archive")).messages == count

    await eventually(has_count, interval=0.1)


async def listed(sidecar, **query):
    """Every page."""
    runs, cursor = [], {}
    while True:
        page = (await sidecar.get("/v1/runs", **query, **cursor)).ok()
        runs += page["runs"]
        if not page["cursor"]:
            return runs
        cursor = {"cursor": page["cursor"]}


async def chat(sidecar, delivery):
    """A proxied call under the delivery."""
    reply = await sidecar.post(f"/v1/deliveries/{delivery['id']}/proxy/openai/v1/chat/completions", {"model": "m"})
    reply.ok()
    return reply
