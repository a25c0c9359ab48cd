"""From the log into the queues, when the usual way fails. Without `tick`, no tick comes to help."""

import asyncio
import base64
import json

import pytest

from tests.harness.faults import logged, until_flushed
from tests.harness.waiting import eventually

NO_TICK = {"tick": 600}


async def append_unadmitted(fleet, body):
    async with fleet.jetstream() as jetstream:
        await jetstream.publish(fleet.namespace.subject("log.job.ready"), body)


def event(id):
    return json.dumps({"specversion": "1.0", "source": "x", "agent": "x", "type": "job.ready", "id": id}).encode()


async def test_a_duplicate_is_admitted_as_it_was_first_logged(fleet, wires):
    doomed, sidecar = await fleet.spawn("producer", **wires.urls), await fleet.start("producer", **NO_TICK)
    await sidecar.subscribe()
    trap = wires.trap("before admit")
    publishing = asyncio.create_task(doomed.publish(id="e", data="first", run="r1"))
    await trap.sprung()
    doomed.kill()
    await asyncio.gather(publishing, return_exceptions=True)

    assert (await sidecar.publish(id="e", data="second", run="r2"))["duplicate"]
    (delivery,) = await sidecar.next()
    assert delivery["event"]["data"] == "first"
    assert len((await sidecar.get("/v1/deliveries", run="r1")).ok()["deliveries"]) == 1


async def test_an_outbox_item_is_cleared_although_its_sequence_is_known(fleet, wires, other):
    wired = await fleet.start(**wires.urls)
    await other.subscribe()
    await other.subscribe("results", ["result.>"])
    await other.publish()
    delivery = await wired.take()
    trap = wires.trap("before admit")
    acking = asyncio.create_task(wired.settle("ack", delivery, {"emit": [{"type": "result.made"}]}))
    await trap.sprung()
    wires.redis.block()
    await acking

    await other.take("results")
    await until_flushed(fleet)
    assert await other.next("results") == []


async def test_a_sidecar_that_cannot_admit_nudges_one_that_can(fleet, wires):
    cut_off, sidecar = await fleet.start(**wires.urls), await fleet.start(**NO_TICK)
    await sidecar.subscribe()
    wires.redis.block()
    await cut_off.until_closed("Redis")

    for id in "abcde":
        await cut_off.publish(id=id)
        assert (await sidecar.take())["event"]["id"] == id


async def test_a_gap_is_caught_up_on(fleet):
    sidecar = await fleet.start(**NO_TICK)
    await sidecar.subscribe()
    for number in range(3):
        await append_unadmitted(fleet, event(f"missed{number}"))
    await sidecar.publish(id="seen")

    await sidecar.until_status(backlog=4)
    assert await sidecar.work_off() == ["missed0", "missed1", "missed2", "seen"]


async def test_an_admit_that_comes_after_the_catch_up_queues_nothing_again(fleet, wires):
    slow, sidecar = await fleet.start(**wires.urls), await fleet.start(**NO_TICK)
    await sidecar.subscribe()
    trap = wires.trap("before admit")
    publishing = asyncio.create_task(slow.publish(id="slow"))
    await trap.sprung()
    await sidecar.publish(id="quick")
    await sidecar.ack(await sidecar.take())
    await sidecar.ack(await sidecar.take())

    trap.release()
    await publishing
    assert await sidecar.next() == []


async def test_a_tick_admits_the_tail_of_the_log(fleet, sidecar):
    await sidecar.subscribe()
    await append_unadmitted(fleet, event("missed"))
    assert (await sidecar.take())["event"]["id"] == "missed"


@pytest.mark.parametrize("body", [b"", b"\xff\x00 not JSON", b"[1]", b'{"type": "job.ready"}'])
async def test_an_unreadable_entry_becomes_a_dead_letter_and_the_rest_go_on(fleet, sidecar, body):
    await sidecar.subscribe()
    await append_unadmitted(fleet, body)
    await append_unadmitted(fleet, event("after"))

    assert (await sidecar.take())["event"]["id"] == "after"
    (letter,) = await sidecar.dead()
    assert letter["subscription"] == "sidecar.log"
    assert base64.b64decode(letter["event"]["data_base64"]) == body
    await eventually(lambda: logged(sidecar, types="sidecar.delivery.dead"))
    assert await logged(sidecar) == ["after"]
    (await sidecar.post(f"/v1/dead/{letter['id']}/retry")).problem(409, "not_retryable")
    await until_flushed(fleet)


@pytest.mark.parametrize("helper", ["tick", "repeat"])
async def test_a_lost_wake_is_made_up_for(fleet, wires, helper):
    producer = await fleet.start(**wires.urls)
    consumer = await fleet.start(tick=0.2 if helper == "tick" else 600)
    await producer.subscribe()
    waiting = asyncio.create_task(consumer.take(wait=15))
    await eventually(consumer.daemon.kernel.waiters.topics)
    await consumer.events()
    await consumer.status()

    wires.nats.rewrites[b".wake."] = b".lost."
    await producer.publish(id="e")
    if helper == "repeat":
        await producer.events()
        wires.nats.rewrites.clear()
        await producer.publish(id="e")
    assert (await waiting)["event"]["id"] == "e"
