"""Redis comes back without its last writes, as after a failover or a power cut."""

import pytest

from tests.harness.faults import (
    assert_chain_is_whole,
    back_in_service,
    back_up,
    logged,
    restore,
    until_flushed,
)


@pytest.mark.parametrize("repeated_type", ["result.good", "result.bad"])
async def test_work_done_again_has_a_higher_fence_and_emits_nothing_new(fleet, sidecar, other, repeated_type):
    await sidecar.subscribe()
    await sidecar.subscribe("results", ["result.>"])
    await sidecar.publish(id="e")
    copy = await back_up(fleet.redis)
    await back_in_service(sidecar, other)
    first = await sidecar.take()
    emitted = (await sidecar.ack(first, emit=[{"type": "result.good", "data": 1}]))["emitted"]
    await until_flushed(fleet)

    await restore(fleet.redis, copy)
    await back_in_service(sidecar, other)
    (await sidecar.settle("ack", first)).problem(409, "delivery_lost")
    second = await other.take()
    assert second["event"]["id"] == "e"
    assert second["fence"] > first["fence"]
    repeated = (await sidecar.ack(second, emit=[{"type": repeated_type, "data": 2}]))["emitted"]
    assert (repeated == emitted) == (repeated_type == "result.good")  # an id is sealed to its source and type

    (result,) = await other.events(types="result.>")
    assert (result["type"], result["data"]) == ("result.good", 1)
    assert await other.work_off("results") == emitted
    await until_flushed(fleet)
    await assert_chain_is_whole(fleet)


async def test_events_accepted_since_are_queued_again_and_their_emits_keep_apart(fleet, sidecar):
    await sidecar.subscribe()
    copy = await back_up(fleet.redis)
    await back_in_service(sidecar)
    await sidecar.publish(id="a")
    await sidecar.ack(await sidecar.take(), emit=[{"type": "result.made"}])
    await sidecar.publish(id="b")

    await restore(fleet.redis, copy)
    await back_in_service(sidecar)
    await sidecar.until_status(backlog=2)
    for delivery in reversed(await sidecar.next(max=2)):
        await sidecar.ack(delivery, emit=[{"type": "result.made"}])
    assert [event["cause"] for event in await sidecar.events(types="result.>")] == ["a", "b"]


async def test_an_outbox_that_comes_back_is_not_logged_twice(fleet, wires, other):
    wired = await fleet.start(**wires.urls)
    await other.subscribe()
    await other.subscribe("results", ["result.>"])
    await other.publish(id="e")
    delivery = await wired.take()
    wires.nats.block()
    await wired.until_closed("NATS")
    (await wired.settle("ack", delivery, {"emit": [{"type": "result.made"}]})).problem(503)
    copy = await back_up(fleet.redis)
    await other.until_status("results", backlog=1)
    await until_flushed(fleet)

    await restore(fleet.redis, copy)
    await until_flushed(fleet)
    await other.until_status("results", backlog=1)
    assert len(await logged(other, types="result.>")) == 1
    assert len(await fleet.audit("delivery.acked")) == 1


async def test_a_sidecar_without_nats_does_not_keep_the_comparing_of_copies_from_the_others(fleet, wires, other):
    wired = await fleet.start(**wires.urls)
    wires.nats.block()
    await wired.until_closed("NATS")
    async with fleet.redis_client() as redis:
        await redis.hset(fleet.key("meta"), "comparing", 1)
        await redis.zadd(fleet.key("timers"), {"compare_copies\n": 0})

    await wired.daemon.kernel.timers.run_once()

    await until_flushed(fleet)


async def test_sidecars_forget_a_subscription_that_redis_forgot_and_declared_ones_return(fleet, sidecar):
    copy = await back_up(fleet.redis)
    await back_in_service(sidecar)
    await sidecar.subscribe("forgotten")
    declaring = await fleet.start(subscriptions__work__types="job.>")
    await declaring.publish(id="a")

    await restore(fleet.redis, copy)
    await back_in_service(sidecar, declaring)
    await sidecar.publish(id="b")
    (await sidecar.get("/v1/subscriptions/forgotten")).problem(404)
    await sidecar.until_status(backlog=2)


async def test_a_subscription_made_anew_emits_under_new_ids(sidecar):
    await sidecar.publish()
    for _ in range(2):
        await sidecar.subscribe(start="all")
        await sidecar.ack(await sidecar.take(), emit=[{"type": "result.made"}] * 2)
        await sidecar.delete("/v1/subscriptions/work")

    assert len(set(await logged(sidecar, types="result.>"))) == 4
