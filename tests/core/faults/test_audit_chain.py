"""The audit trail has every transition once, in one chain."""

import asyncio

import pytest

from sidecar.ops.audit.service import AuditService
from tests.harness.faults import assert_chain_is_whole, until_audited, until_flushed


async def audited(fleet, action):
    await until_flushed(fleet)
    await assert_chain_is_whole(fleet)
    return [record["event"] for record in await fleet.audit(action)]


async def test_drainers_that_race_neither_fork_nor_repeat(fleet):
    sidecars = [await fleet.start() for _ in range(3)]
    ids = []
    for number in range(20):
        ids += await sidecars[0].publish_many(3, prefix=f"{number}-")
        await asyncio.gather(*(sidecar.daemon.services[AuditService].run_once() for sidecar in sidecars))

    assert await audited(fleet, "event.published") == ids


@pytest.mark.parametrize("step", ["before audit", "after audit"])
async def test_a_drainer_that_is_killed_leaves_no_gap_and_no_repeat(fleet, wires, step):
    doomed = await fleet.spawn(**wires.urls)
    trap = wires.trap(step)
    ids = await doomed.publish_many(3)
    await trap.sprung()
    doomed.kill()

    successor = await fleet.start(tick=0.2)
    ids += await successor.publish_many(3, prefix="later")
    await fleet.advance("4s")  # a timer whose handler has died is due again
    assert await audited(fleet, "event.published") == ids


async def test_a_block_that_arrives_after_it_was_overtaken_is_not_stored(fleet, wires):
    slow = await fleet.start(**wires.urls)
    trap = wires.trap("before audit")
    await slow.publish(id="a")
    await trap.sprung()
    quick = await fleet.start()
    await until_audited(fleet, "event.published")
    trap.release()

    await quick.publish(id="b")
    assert await audited(fleet, "event.published") == ["a", "b"]


async def test_an_ack_is_on_record_only_once_its_emits_are_in_the_log(fleet, wires):
    wired = await fleet.start(**wires.urls)
    await wired.subscribe()
    await wired.publish(id="e")
    delivery = await wired.take()
    emits = f"PUB {fleet.namespace.subject('log.result')}".encode()
    wires.nats.rewrites[emits] = emits.replace(b".log.", b".not.")
    body = {"emit": [{"type": "result.made"}]}
    (await wired.settle("ack", delivery, body)).problem(503)

    await until_audited(fleet, "delivery.dispatched")
    await wired.until_ready()
    await wired.daemon.services[AuditService].run_once()
    assert await fleet.audit("delivery.acked") == []

    wires.nats.rewrites.clear()
    assert await audited(fleet, "delivery.acked") == ["e"]
