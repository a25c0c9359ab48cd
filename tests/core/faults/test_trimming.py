"""The log is trimmed to a floor below everything that is still needed."""

import asyncio

import pytest

from tests.harness.faults import (
    back_in_service,
    back_up,
    crash,
    flush_redis,
    logged,
    reconfigure_stream,
    recover,
    remaining,
    restore,
    stream_state,
    until_flushed,
)
from tests.harness.waiting import eventually

QUICK = {"tick": 0.1, "log_retention": 1}


@pytest.fixture
async def sidecar(fleet):
    sidecar = await fleet.start(**QUICK)
    await reconfigure_stream(fleet, "log", duplicate_window=10**9)
    return sidecar


async def until_trimmed_to(fleet, sequence):
    async def first():
        first = (await stream_state(fleet)).first_seq
        return first >= sequence and first

    assert await eventually(first, interval=0.1) == sequence


async def meta(fleet, field):
    async with fleet.redis_client() as redis:
        return int(await redis.hget(fleet.key("meta"), field) or 0)


async def upkeeps_pass(fleet, count):
    seen = set()

    async def enough():
        seen.add(await meta(fleet, "upkeep_at"))
        return len(seen) > count

    await eventually(enough)


async def test_the_floor_stays_below_every_pointer_and_the_last_event(fleet, sidecar):
    await sidecar.subscribe()
    await sidecar.publish_many(6)
    done, claimed, delayed, also_done = await sidecar.next(max=4)
    await sidecar.ack(done)
    await sidecar.ack(also_done)
    await sidecar.nack(delayed, delay="59s")
    await until_trimmed_to(fleet, 2)

    await sidecar.ack(claimed)
    await until_trimmed_to(fleet, 3)

    await sidecar.delete("/v1/subscriptions/work")
    await until_trimmed_to(fleet, 6)
    await crash(fleet.nats)
    await back_in_service(sidecar)
    assert await logged(sidecar) == ["e5"]


@pytest.mark.parametrize("holder", ["retention", "dedup window"])
async def test_finished_events_are_kept_for_the_longer_of_retention_and_dedup_window(fleet, holder):
    sidecar = await fleet.start(tick=0.1, log_retention="1h" if holder == "retention" else 1)
    if holder == "retention":
        await reconfigure_stream(fleet, "log", duplicate_window=10**9)
    ids = await sidecar.publish_many(3)

    await upkeeps_pass(fleet, 6)
    assert await logged(sidecar) == ids
    assert await meta(fleet, "floor") == 0


async def test_the_purge_comes_an_upkeep_after_the_floor_and_new_subscriptions_start_at_the_floor(fleet, wires):
    sidecar = await fleet.start(**QUICK, **wires.urls)
    await reconfigure_stream(fleet, "log", duplicate_window=10**9)
    purge = wires.nats.trap(b"STREAM.PURGE")
    await sidecar.publish_many(3)
    await purge.sprung()

    async with fleet.redis_client() as redis:
        seconds, microseconds = await redis.time()
    assert seconds * 1000 + microseconds / 1000 - await meta(fleet, "floor_at") >= 400
    floor = await meta(fleet, "floor")
    other = await fleet.start()
    await other.subscribe(start="all")
    purge.release()
    await until_trimmed_to(fleet, floor)
    assert await remaining(other) == ["e0", "e1", "e2"][floor - 1 :]
    assert await other.dead() == []


async def test_the_floor_stays_below_a_back_fill(fleet, wires, sidecar):
    await sidecar.subscribe("holder")
    ids = await sidecar.publish_many(4)
    wired = await fleet.start(**wires.urls)
    stalled = wires.trap("before backfill")
    subscribing = asyncio.create_task(wired.subscribe(start="all"))
    await stalled.sprung()
    wires.redis.block()
    await subscribing
    await sidecar.work_off("holder")

    await upkeeps_pass(fleet, 5)
    assert await remaining(sidecar) == ids


async def test_a_dead_letter_outlasts_its_place_in_the_log_and_the_loss_of_redis(fleet, sidecar):
    await sidecar.subscribe()
    await sidecar.publish(id="e", data={"n": 1})
    delivery = await sidecar.take()
    await sidecar.nack(delivery, outcome="dead")
    await until_trimmed_to(fleet, 2)
    await until_flushed(fleet)
    await flush_redis(fleet)
    await recover(sidecar)

    (letter,) = await sidecar.dead()
    assert letter["event"] == delivery["event"]
    (await sidecar.post(f"/v1/dead/{letter['id']}/retry")).ok()
    assert (await sidecar.take())["event"] == delivery["event"]


async def test_a_redis_older_than_the_last_purge_needs_a_recovery_that_loses_nothing(fleet, sidecar):
    await sidecar.subscribe()
    await sidecar.publish_many(2)
    copy = await back_up(fleet.redis)
    await back_in_service(sidecar)
    await sidecar.publish(id="done")
    await sidecar.work_off()
    await sidecar.publish_many(2, prefix="open")
    await until_trimmed_to(fleet, 4)

    await restore(fleet.redis, copy)
    await recover(sidecar)
    assert await remaining(sidecar) == ["open0", "open1"]
