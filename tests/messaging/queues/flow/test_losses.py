"""Order and debounce when sidecars are killed and Redis loses data."""

import asyncio

import pytest

from tests.harness.faults import back_in_service, back_up, flush_redis, recover, restore, until_flushed
from tests.messaging.queues.flow.steps import ids, publish, put_budget, work_off


@pytest.mark.parametrize("step", ["before admit", "after admit"])
async def test_an_event_keeps_its_place_when_its_publisher_is_killed(fleet, wires, sidecar, step):
    await sidecar.subscribe(order="strict")
    doomed = await fleet.spawn(**wires.urls)
    trap = wires.trap(step)
    publishing = asyncio.create_task(doomed.publish(id="first"))
    await trap.sprung()
    doomed.kill()
    wires.cut()
    await asyncio.gather(publishing, return_exceptions=True)

    await sidecar.publish(id="second", priority=9)
    assert await work_off(sidecar, 2) == ["first", "second"]


async def test_what_a_killed_sidecar_streamed_is_dispatched_again_before_what_follows(fleet, sidecar):
    await sidecar.subscribe(order="subject", ack_timeout=1)
    doomed = await fleet.spawn()
    await sidecar.publish_many(2, subject="a")
    async with doomed.stream("/v1/subscriptions/work/stream", max=5) as stream:
        await stream.next()
        doomed.kill()

    await sidecar.subscribe(order="subject")
    assert await work_off(sidecar, 2) == ["e0", "e1"]


async def test_a_recovery_keeps_the_order_and_the_budget(own_fleet):
    sidecar = await own_fleet.start(tick=0.2)
    await put_budget(sidecar, burst=3)
    await sidecar.subscribe(budget="quota")
    await sidecar.subscribe(budget="quota", order="strict")
    await publish(sidecar, *({"id": f"e{n}", "priority": n} for n in range(5)))
    await sidecar.ack(await sidecar.take())
    await sidecar.take()
    await until_flushed(own_fleet)

    await flush_redis(own_fleet)
    await recover(sidecar)
    await sidecar.until_status(backfilling=False)
    assert await sidecar.work_off() == ["e1", "e2", "e3"]
    await sidecar.until_status(backlog=1, held_by="budget")


async def test_a_recovery_brings_back_no_debounced_event_and_keeps_a_notbefore(own_fleet):
    sidecar = await own_fleet.start(tick=0.2)
    await sidecar.subscribe(debounce=0.3)
    await sidecar.publish(id="later", subject="c", notbefore="1h")
    await sidecar.publish_many(3, subject="a")
    await sidecar.ack(await sidecar.take())
    await sidecar.publish_many(3, prefix="f", subject="b")
    await until_flushed(own_fleet)

    await flush_redis(own_fleet)
    await recover(sidecar)
    assert ids([await sidecar.take()]) == ["f2"]
    await sidecar.until_status(backfilling=False, backlog=1)
    assert await sidecar.next() == []


async def test_after_a_rollback_the_work_is_done_again_in_order(own_fleet):
    sidecar = await own_fleet.start(tick=0.2)
    await sidecar.subscribe(order="subject")
    await sidecar.publish_many(2, subject="a")
    copy = await back_up(own_fleet.redis)
    await back_in_service(sidecar)
    await sidecar.publish(id="since", subject="a")
    await sidecar.ack(await sidecar.take())

    await restore(own_fleet.redis, copy)
    await back_in_service(sidecar)
    await sidecar.publish(id="after", subject="a", priority=9)
    assert await work_off(sidecar, 4) == ["e0", "e1", "since", "after"]
