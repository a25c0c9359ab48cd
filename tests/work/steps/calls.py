"""Shorthands for tests of steps."""

from tests.harness.client import segment
from tests.harness.waiting import eventually

SUSPENDED = {"state": "waiting", "suspended": True}
STARTED = {"state": "waiting", "suspended": False}


def done(result=None, replayed=False):
    return {"state": "done", "result": result, "error": None, "replayed": replayed}


def path(delivery, name):
    return f"/v1/deliveries/{delivery['id']}/steps/{segment(name)}"


async def call(sidecar, delivery, name, **body):
    return await sidecar.post(path(delivery, name), body)


async def step(sidecar, delivery, name, **body):
    reply = await call(sidecar, delivery, name, **body)
    return reply.ok(202 if reply.json.get("state") == "waiting" else 200)


async def start(sidecar, delivery, name, **body):
    assert await step(sidecar, delivery, name, suspend=False, **body) == STARTED


async def suspend(sidecar, delivery, name, **body):
    assert await step(sidecar, delivery, name, **body) == SUSPENDED


async def one(sidecar, subject=None, **settings):
    """The delivery of one event, in a new subscription."""
    await sidecar.subscribe(**settings)
    await sidecar.publish(subject=subject)
    return await sidecar.take()


async def again(sidecar, delivery, **nack):
    await sidecar.nack(delivery, delay=0, **nack)
    return await sidecar.take()


def states(delivery):
    return {name: it["state"] for name, it in delivery.get("steps", {}).items()}


async def suspended(sidecar, **query):
    return (await sidecar.get("/v1/suspended", **query)).ok()["suspended"]


async def history(sidecar, task="a", run="r"):
    steps = (await sidecar.get(f"/v1/runs/{run}/tasks/{task}/steps", limit=500)).ok()["steps"]
    return {it["name"]: it for it in steps}


async def until_nothing_is_kept(fleet):
    """Wait until Redis has no key of any step."""
    patterns = ("work:*", "work_*", "works:*", "wait*", "look*", "steps_*", "suspended*", "blobs")
    left = []

    async def is_clean():
        async with fleet.redis_client() as redis:
            left[:] = [key for pattern in patterns for key in await redis.keys(fleet.key(pattern))]
            left.extend(filter(None, await redis.hmget(fleet.key("meta"), "wait_shapes", "wait_walk")))
        return not left

    try:
        await eventually(is_clean)
    except AssertionError:
        raise AssertionError(f"Redis still has {left}") from None
