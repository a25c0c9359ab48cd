import asyncio

import pytest

from tests.work.leases.calls import acquire, line_up, path, release, renew, show, until_waiting

ENDINGS = {
    "ack": lambda sidecar, delivery: sidecar.ack(delivery),
    "batched ack": lambda sidecar, delivery: sidecar.post("/v1/acks", [{"id": delivery["id"]}]),
    "nack": lambda sidecar, delivery: sidecar.nack(delivery),
    "expiry": lambda sidecar, delivery: sidecar.settle("extend", delivery, {"ttl": "50ms"}),
    "deletion": lambda sidecar, delivery: sidecar.delete("/v1/subscriptions/work"),
}


async def deliver(sidecar, **settings):
    await sidecar.subscribe(ack_timeout="5m", **settings)
    await sidecar.publish()
    return await sidecar.take()


@pytest.mark.parametrize(("ending", "max_attempts"), [*((ending, 5) for ending in ENDINGS), ("nack", 1), ("expiry", 1)])
async def test_tied_leases_end_however_their_delivery_does(sidecar, other, ending, max_attempts):
    delivery = await deliver(sidecar, max_attempts=max_attempts)
    grant = await acquire(sidecar, delivery=delivery["id"])
    await acquire(other, "second", delivery=delivery["id"])
    await acquire(sidecar, "untied")
    (await sidecar.settle("extend", delivery)).ok()
    waiter = await line_up(other)

    await ENDINGS[ending](other, delivery)

    await waiter
    (await renew(sidecar, grant)).problem(409, "lease_lost")
    assert [len((await show(other, name))["holders"]) for name in ("second", "untied")] == [0, 1]


async def test_a_tied_lease_ends_when_the_stream_of_its_delivery_closes(sidecar, other):
    await sidecar.subscribe()
    await sidecar.publish()
    async with sidecar.stream("/v1/subscriptions/work/stream") as stream:
        await acquire(sidecar, delivery=(await stream.next())["data"]["id"])

    await acquire(other, wait=30)


async def test_the_end_of_a_delivery_leaves_a_later_holder_alone(sidecar, other):
    delivery = await deliver(sidecar)
    await release(sidecar, await acquire(sidecar, delivery=delivery["id"]))
    later = await acquire(other)

    await sidecar.ack(delivery)

    (await renew(other, later)).ok()


async def test_a_delivery_that_is_over_or_unknown_gets_no_lease(sidecar):
    delivery = await deliver(sidecar)
    await sidecar.ack(delivery)

    for id in (delivery["id"], "unknown"):
        (await sidecar.post(path(), {"delivery": id})).problem(409, "delivery_lost")


@pytest.mark.parametrize("ending", ENDINGS)
async def test_a_waiter_is_refused_as_soon_as_its_delivery_ends_and_passes_its_turn_on(sidecar, other, ending):
    delivery, grant = await deliver(sidecar), await acquire(other)
    ahead = await line_up(other)  # whom a tick would wake
    tied = asyncio.create_task(other.post(path(), {"delivery": delivery["id"], "wait": 300}))
    await until_waiting(other, 2)
    await acquire(sidecar, "second", delivery=delivery["id"])
    behind = await line_up(other)

    await ENDINGS[ending](sidecar, delivery)

    (await tied).problem(409, "delivery_lost")
    await release(other, grant)
    await release(other, await ahead)
    await behind


async def test_a_waiter_is_refused_as_soon_as_its_run_is_cancelled(fleet):
    sidecar = await fleet.start(tick="1h")
    await sidecar.subscribe()
    (await sidecar.post("/v1/runs", {"id": "r", "tasks": {"only": {"to": "work"}}})).ok()
    delivery = await sidecar.take()
    await acquire(sidecar)
    tied = asyncio.create_task(sidecar.post(path(), {"delivery": delivery["id"], "wait": 300}))
    await until_waiting(sidecar, 1)

    (await sidecar.post("/v1/runs/r/cancel")).ok()

    (await tied).problem(409, "delivery_lost")
    assert (await show(sidecar))["waiting"] == 0
