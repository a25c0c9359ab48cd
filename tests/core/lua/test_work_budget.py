"""No request makes a long script: its work is spread over many, and comes to the same."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from tests.harness.monitor import batches_of
from tests.harness.waiting import eventually
from tests.work.leases.calls import acquire, path, show, until_waiting

pytestmark = pytest.mark.usefixtures("patient")

MOST_COMMANDS, MOST_BYTES = 3500, 2 * 2**20
LARGE = "x" * 300_000


@asynccontextmanager
async def short_scripts(fleet):
    async with batches_of(fleet) as batches:
        yield batches
    assert max(batch.commands for batch in batches) <= MOST_COMMANDS
    assert max(batch.size for batch in batches) <= MOST_BYTES


async def subscribe_many(sidecar, count, **settings):
    names = [f"s{number:04}" for number in range(count)]
    await asyncio.gather(*(sidecar.subscribe(name, start="new", **settings) for name in names))
    return names


@pytest.mark.parametrize(
    ("subscriptions", "events", "order"), [(20, 200, "none"), (100, 40, "none"), (70, 40, "strict")]
)
async def test_a_batch_for_many_subscriptions_is_queued_once_for_each(fleet, sidecar, subscriptions, events, order):
    names = await subscribe_many(sidecar, subscriptions, order=order)

    async with short_scripts(fleet):
        ids = await sidecar.publish_many(events)
        last = await sidecar.next(names[-1], max=500)

    assert [it["event"]["id"] for it in last] == (ids if order == "none" else ids[:1])
    listed = (await sidecar.get("/v1/subscriptions", limit=500)).ok()["subscriptions"]
    assert [it["backlog"] + it["in_flight"] for it in listed] == [events] * subscriptions
    assert await sidecar.work_off(names[0]) == ids


async def test_many_subscriptions_are_listed_loaded_and_measured_in_pages(fleet, sidecar):
    names = await subscribe_many(sidecar, 450)

    async with short_scripts(fleet):
        newcomer = await fleet.start("newcomer")
        await newcomer.publish()
        listed = (await newcomer.get("/v1/subscriptions", limit=500)).ok()["subscriptions"]
        metrics = (await newcomer.get("/metrics")).body.decode()

    assert [(it["name"], it["backlog"]) for it in listed] == [(name, 1) for name in names]
    assert metrics.count("\nsidecar_backlog{") == 200


async def test_a_new_order_applies_to_a_long_backlog_and_to_its_deliveries(fleet, sidecar):
    await sidecar.subscribe(max_in_flight=2000)
    ids = await sidecar.publish_many(1500)
    out = [it for _ in range(2) for it in await sidecar.next(max=500)]

    async with short_scripts(fleet):
        await sidecar.subscribe(order="strict")
        for first in (0, 500):
            acks = [{"id": it["id"]} for it in out[:-1][first : first + 500]]
            (await sidecar.post("/v1/acks", acks)).ok()

    assert await sidecar.next() == []
    await sidecar.ack(out[-1])
    assert [it["event"]["id"] for it in await sidecar.next(max=5, wait=10)] == [ids[1000]]
    assert (await sidecar.status())["backfilling"] is False


async def test_a_claim_of_500_is_whole_and_so_is_its_repeat(fleet, sidecar, other):
    await sidecar.subscribe()
    ids = await sidecar.publish_many(501)
    key = {"Idempotency-Key": "once"}

    async with short_scripts(fleet):
        first, repeat = [await sidecar.next(max=500, headers=key) for _ in range(2)]

    assert [it["event"]["id"] for it in first] == ids[:500]
    assert repeat == first
    assert (await other.status())["backlog"] == 1


async def test_deleting_a_subscription_cancels_its_many_deliveries_and_spares_its_successor(fleet, sidecar):
    await sidecar.subscribe()
    await sidecar.publish_many(1000)
    out = [it for _ in range(2) for it in await sidecar.next(max=500)]
    await acquire(sidecar, delivery=out[-1]["id"])

    async with short_scripts(fleet):
        (await sidecar.delete("/v1/subscriptions/work")).ok()
        await sidecar.subscribe(start="new")
        (await sidecar.settle("ack", out[-1])).problem(409, "delivery_lost")
        await acquire(sidecar, wait=10)

    async def are_all_cancelled():
        return len(await fleet.audit("delivery.cancelled")) == 1000

    await eventually(are_all_cancelled)
    await sidecar.publish(id="new")
    assert await sidecar.work_off() == ["new"]
    async with fleet.redis_client() as client:
        assert await client.keys(fleet.key("orphan*")) == []


async def test_a_break_hands_many_permits_over_in_linear_work(fleet, sidecar):
    permits = 150
    await asyncio.gather(*(acquire(sidecar, permits=permits) for _ in range(permits)))
    waiters = asyncio.gather(*(acquire(sidecar, permits=permits, wait=50) for _ in range(permits)))
    await until_waiting(sidecar, permits)

    async with short_scripts(fleet) as batches:
        assert (await sidecar.delete(path())).ok() == {"broken": permits}
        await waiters

    assert sum(batch.commands for batch in batches) <= 60 * permits
    assert len((await show(sidecar))["holders"]) == permits


async def test_the_many_waiters_of_a_dead_sidecar_are_waited_for_only_once(fleet, sidecar):
    doomed = await fleet.spawn("doomed")
    await acquire(sidecar)
    waiters = asyncio.gather(*(acquire(doomed, wait=50) for _ in range(600)), return_exceptions=True)
    await until_waiting(sidecar, 600)
    doomed.kill()
    await waiters
    (await sidecar.delete(path())).ok()

    async with short_scripts(fleet):
        await fleet.advance("4s")
        await until_waiting(sidecar, 0)


async def test_the_many_leases_of_one_delivery_all_end_with_it(fleet, sidecar):
    await sidecar.subscribe()
    await sidecar.publish()
    delivery = await sidecar.take()
    await asyncio.gather(*(acquire(sidecar, f"lock{number}", delivery=delivery["id"]) for number in range(400)))

    async def are_all_free():
        return not (await sidecar.get("/v1/leases")).ok()["leases"]

    async with short_scripts(fleet):
        assert len((await sidecar.get("/v1/leases", limit=500)).ok()["leases"]) == 400
        await sidecar.ack(delivery)
        await eventually(are_all_free)


async def test_large_emits_reach_the_log_once_and_in_order_before_the_ack_returns(fleet, sidecar):
    await sidecar.subscribe()
    await sidecar.publish()
    delivery = await sidecar.take()
    emit = [{"type": "part.done", "id": str(number), "data": LARGE} for number in range(10)]

    async with short_scripts(fleet):
        await sidecar.ack(delivery, emit=emit)

    assert [it["id"] for it in await sidecar.events(types="part.done")] == [it["id"] for it in emit]


async def test_a_large_run_is_whole_and_what_was_sent_ahead_in_vain_is_dropped(fleet, sidecar):
    await sidecar.subscribe(types=[])
    tasks = {f"t{number}": {"to": "work", "data": f"{number}{LARGE}"} for number in range(10)}
    run = {"id": "large", "tasks": tasks}

    async with short_scripts(fleet):
        (await sidecar.post("/v1/runs", run)).ok(201)
        await sidecar.until_status(backlog=10)
    (await sidecar.post("/v1/runs", run)).ok(200)
    deliveries = await sidecar.next(max=10)
    refused = {"emit": [{"type": "part.done", "data": LARGE}] * 3, "tasks": {"t0": {"to": "work"}}}
    (await sidecar.settle("ack", deliveries[0], refused)).problem(409, "run_conflict")

    async def leftovers():
        async with fleet.redis_client() as client:
            return await client.keys(fleet.key("upload_*")) + await client.keys(fleet.key("outbox"))

    async def are_dropped():
        return not await leftovers()

    assert [it["event"]["data"] for it in deliveries] == [task["data"] for task in tasks.values()]
    assert len(await leftovers()) == 3
    await fleet.advance("61s")
    await eventually(are_dropped)
    assert await sidecar.events(types="part.done") == []
