"""kill -9 of each process at each step of a publish and of an ack."""

import asyncio

import aiohttp
import pytest

from tests.harness.faults import (
    assert_chain_is_whole,
    back_in_service,
    in_time,
    insist,
    logged,
    start,
    until_flushed,
)

VICTIMS = ["sidecar", "nats", "redis"]
PUBLISH_STEPS = ["before append", "after append", "before admit", "after admit"]
ACK_STEPS = ["before ack", "after ack", *PUBLISH_STEPS]


async def sidecar_on(wires, fleet, victim):
    return await (fleet.spawn if victim == "sidecar" else fleet.start)("wired", **wires.urls)


async def kill_during(call, step, victim, wired, wires, fleet):
    """Returns the call's status, if it got one, with the servers running again."""
    trap = wires.trap(step)
    calling = asyncio.create_task(in_time(call))
    await trap.sprung()
    if victim == "sidecar":
        wired.kill()
        wires.cut()
        with pytest.raises(aiohttp.ClientError):
            await calling
        return None
    getattr(fleet, victim).kill()
    getattr(wires, victim).cut()
    trap.release()
    reply = await calling
    assert reply.status < 300 or (reply.status == 503 and "Retry-After" in reply.headers), reply
    await start(getattr(fleet, victim))
    await back_in_service(wired)
    return reply.status


@pytest.mark.parametrize("step", PUBLISH_STEPS)
@pytest.mark.parametrize("victim", VICTIMS)
async def test_a_publish_cut_short_is_delivered_once(fleet, wires, other, victim, step):
    await other.subscribe()
    wired = await sidecar_on(wires, fleet, victim)
    event = {"type": "job.ready", "id": "e", "source": "producer", "data": 1}

    status = await kill_during(wired.post("/v1/events", event), step, victim, wired, wires, fleet)
    await back_in_service(other)
    was_logged = await logged(other) == ["e"]
    assert was_logged == (step != "before append" or victim == "redis")
    assert was_logged or status != 202
    if was_logged:
        await other.until_status(backlog=1)  # without the producer's help

    survivor = other if victim == "sidecar" else wired
    assert (await survivor.post("/v1/events", event)).ok(202)["duplicate"] == was_logged
    assert await survivor.work_off() == ["e"]
    assert await logged(other) == ["e"]


@pytest.mark.parametrize("step", ACK_STEPS)
@pytest.mark.parametrize("victim", VICTIMS)
async def test_an_ack_cut_short_takes_effect_once_with_its_emit(fleet, wires, other, victim, step):
    await other.subscribe()
    await other.subscribe("results", ["result.>"])
    await other.publish(id="e")
    wired = await sidecar_on(wires, fleet, victim)
    delivery = await wired.take()
    body = {"emit": [{"type": "result.made", "data": 1}]}

    await kill_during(wired.settle("ack", delivery, body), step, victim, wired, wires, fleet)
    await back_in_service(other)
    was_settled = (await other.status())["in_flight"] == 0
    assert was_settled == (step != "before ack" or victim == "nats")
    if was_settled:
        await other.until_status("results", backlog=1)  # without the agent's help
    else:
        assert await logged(other) == ["e"]

    repeat = (await insist(lambda: other.settle("ack", delivery, body))).ok()
    assert repeat["duplicate"] == was_settled
    assert await other.work_off("results") == repeat["emitted"]
    assert await logged(other) == ["e", *repeat["emitted"]]
    assert await other.next() == []
    await until_flushed(fleet)
    assert [record["event"] for record in await fleet.audit("delivery.acked")] == ["e", *repeat["emitted"]]
    await assert_chain_is_whole(fleet)
