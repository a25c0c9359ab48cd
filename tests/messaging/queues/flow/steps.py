"""Steps that the flow control tests share."""

import asyncio
import json

from tests.harness.waiting import eventually


def ids(deliveries):
    return [delivery["event"]["id"] for delivery in deliveries]


async def publish(sidecar, *events):
    """In one batch."""
    (await sidecar.post("/v1/events", [{"type": "job.ready", **event} for event in events])).ok(202)


async def waiting_take(sidecar):
    """A task for a `next` that is already waiting."""
    taking = asyncio.create_task(sidecar.take(wait=30))
    await eventually(lambda: taking.done() or sidecar.daemon.kernel.waiters.topics())
    return taking


async def work_off(sidecar, count):
    """Take and ack that many, waiting for those that are not ready yet. Returns their ids in order."""
    done = []
    while len(done) < count:
        deliveries = await sidecar.next(max=500, wait=15)
        assert deliveries, done
        (await sidecar.post("/v1/acks", [{"id": delivery["id"]} for delivery in deliveries])).ok()
        done += ids(deliveries)
    await sidecar.until_status(backlog=0, in_flight=0)
    return done


async def put_budget(sidecar, burst, rate=1, per="1d", name="quota"):
    limits = {"requests": {"rate": rate, "per": per, "burst": burst}}
    (await sidecar.put(f"/v1/budgets/{name}", {"limits": limits})).ok()


async def announced(sidecar, types, count):
    """The last tokens of the types of those events, once there are that many."""

    async def enough():
        events = await sidecar.events(types=types)
        return len(events) >= count and [event["type"].rpartition(".")[2] for event in events]

    return await eventually(enough)


async def append_unadmitted(fleet, **attributes):
    """As if its sidecar had died between the append and the admit."""
    event = {"specversion": "1.0", "source": "x", "agent": "x", "type": "job.ready", **attributes}
    async with fleet.jetstream() as jetstream:
        await jetstream.publish(fleet.namespace.subject("log.job.ready"), json.dumps(event).encode())


async def expire(sidecar, delivery):
    (await sidecar.settle("extend", delivery, {"ttl": 0.001})).ok()

    async def has_ended():
        claimed = (await sidecar.get("/v1/deliveries")).ok()["deliveries"]
        return delivery["id"] not in [it["id"] for it in claimed]

    await eventually(has_ended, interval=0.005)
