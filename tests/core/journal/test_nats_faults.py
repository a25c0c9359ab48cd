"""NATS is away, or has lost some of what it had."""

import pytest

from tests.core.journal.calls import (
    assert_has_bulk,
    delete_stream,
    insist_on_put,
    kill_amid_a_rebuild,
    lose_redis,
    rollbacks,
    status,
    until_in_force,
    until_started_afresh,
)
from tests.harness import faults
from tests.harness.relay import Relay
from tests.harness.waiting import eventually
from tests.work.state.calls import path, put, value


async def test_calls_that_begin_while_nats_is_away_are_a_prompt_503_and_have_no_effect(own_fleet):
    sidecar = await own_fleet.start(durability="journal")
    await sidecar.subscribe()
    await sidecar.publish()
    delivery = await sidecar.take()
    own_fleet.nats.kill()
    await sidecar.until_closed("NATS")

    for call in (
        sidecar.put(path("k"), {"value": 1}),
        sidecar.post("/v1/leases/l"),
        sidecar.post("/v1/once/o"),
        sidecar.settle("ack", delivery),
    ):
        assert "NATS" in await faults.unavailable(call)

    await faults.start(own_fleet.nats)
    await faults.back_in_service(sidecar)
    assert await value(sidecar, "k") is None
    (await sidecar.post("/v1/leases/l")).ok()
    (await sidecar.post("/v1/once/o")).ok()
    assert not (await sidecar.ack(delivery))["duplicate"]


async def test_while_nats_is_frozen_a_write_is_neither_answered_nor_shown(own_fleet):
    writer, reader = await own_fleet.start(durability="journal"), await own_fleet.start("reader")
    with faults.frozen(own_fleet.nats):
        assert "unknown" in await faults.unavailable(writer.put(path("k"), {"value": 1}))
        await faults.unavailable(reader.get(path("k")))
    await faults.back_in_service(writer, reader)
    assert await value(reader, "k") == 1
    await lose_redis(own_fleet, reader)
    assert await value(reader, "k") == 1


async def remove(fleet, what, base):
    name = fleet.namespace.stream("journal")
    async with fleet.jetstream() as jetstream:
        if what == "the stream":
            await jetstream.delete_stream(name)
        elif what == "a message":
            await jetstream.delete_msg(name, base.position + 1)
        else:
            await jetstream.purge_stream(name, seq=base.position + 1 if what == "its start" else None)


@pytest.mark.parametrize("what", ["the stream", "every message", "its start", "a message"])
async def test_the_journal_is_started_afresh_unasked_when_nats_loses(own_fleet, what):
    sidecar = await own_fleet.start(durability="journal", tick=0.1)
    await put(sidecar, "early", 1)
    await put(sidecar, "early", 2)
    before = await status(sidecar)

    await remove(own_fleet, what, before.base)
    await until_started_afresh(sidecar, before)

    assert not (await faults.insist(lambda: sidecar.get("/v1/recovery"))).ok()["needed"]
    await insist_on_put(sidecar, "late", 3)
    await lose_redis(own_fleet, sidecar)
    assert (await value(sidecar, "early"), await value(sidecar, "late")) == (2, 3)


@pytest.mark.parametrize("loss", ["the journal's end", "the log's end too", "everything"])
async def test_a_whole_redis_keeps_its_writes_when_nats_loses(own_fleet, loss):
    sidecar = await own_fleet.start(durability="journal", tick=0.2)
    await put(sidecar, "early", 1)
    copy = await faults.back_up(own_fleet.nats)
    await insist_on_put(sidecar, "late", 2)
    if loss == "the log's end too":
        await sidecar.publish()
        await sidecar.subscribe()
    before = await status(sidecar)

    await (faults.wipe(own_fleet.nats) if loss == "everything" else faults.restore(own_fleet.nats, copy))
    await (faults.back_in_service if loss == "the journal's end" else faults.recover)(sidecar)
    await until_started_afresh(sidecar, before)

    await lose_redis(own_fleet, sidecar)
    assert (await value(sidecar, "early"), await value(sidecar, "late")) == (1, 2)


@pytest.mark.parametrize("loss", ["the journal", "everything"])
async def test_half_a_snapshot_is_never_served_when_nats_loses(own_fleet, loss, caplog):
    async with Relay(own_fleet.redis) as relay:
        await kill_amid_a_rebuild(own_fleet, relay, in_snapshot=True)
    await (delete_stream(own_fleet) if loss == "the journal" else faults.wipe(own_fleet.nats))

    sidecar = await own_fleet.start(ready=False, durability="journal", tick=0.2)
    if loss == "the journal":  # otherwise both backends are empty now, which is a first start
        assert (await faults.recover(sidecar))["gone"]

    await until_in_force(sidecar)
    assert "amid a rebuild" in caplog.text
    assert [it for it in range(20) if await value(sidecar, f"bulk-{it}")] == []
    await put(sidecar, "k", 1)
    await lose_redis(own_fleet, sidecar)
    assert await value(sidecar, "k") == 1


async def test_a_rebuild_that_loses_the_journal_after_its_snapshot_is_an_announced_rollback(own_fleet):
    async with Relay(own_fleet.redis) as relay:
        await kill_amid_a_rebuild(own_fleet, relay)
    await delete_stream(own_fleet)

    sidecar = await own_fleet.start()

    assert [it["data"]["evidence"] for it in await eventually(lambda: rollbacks(sidecar))] == ["journal"]
    await assert_has_bulk(sidecar, 5)
    assert await value(sidecar, "bulk-19") is None
    assert await put(sidecar, "k", 1) > 20


async def test_a_redis_that_is_behind_is_not_wiped_for_a_journal_that_cannot_rebuild_it(own_fleet):
    process = await own_fleet.spawn(durability="journal")
    await put(process, "early", 1)
    copy = await faults.back_up(own_fleet.redis)
    for number in range(3):
        await insist_on_put(process, "late", number)
    process.kill()
    async with own_fleet.jetstream() as jetstream:
        await jetstream.purge_stream(own_fleet.namespace.stream("journal"), keep=1)
    await faults.restore(own_fleet.redis, copy)

    sidecar = await own_fleet.start(ready=False)
    await sidecar.until_closed("delete its stream")
    await delete_stream(own_fleet)

    await faults.back_in_service(sidecar)
    assert await value(sidecar, "early") == 1


async def test_recover_lets_the_journal_rebuild_and_gives_up_nothing(own_fleet):
    sidecar = await own_fleet.start(durability="journal", tick="1h")
    await put(sidecar, "k", 1)
    await faults.flush_redis(own_fleet)
    assert not (await faults.insist(lambda: sidecar.post("/v1/recovery"))).ok()["needed"]
    await faults.back_in_service(sidecar)
    assert await value(sidecar, "k") == 1


async def test_the_loss_of_both_redis_and_the_journal_takes_a_recovery(own_fleet):
    process = await own_fleet.spawn(durability="journal")
    await process.subscribe()
    await process.publish(id="e")
    await faults.until_flushed(own_fleet)
    process.kill()
    await delete_stream(own_fleet)
    await faults.flush_redis(own_fleet)

    sidecar = await own_fleet.start(ready=False, durability="journal")
    await faults.recover(sidecar)

    await until_in_force(sidecar)
    await lose_redis(own_fleet, sidecar)
    assert await faults.remaining(sidecar) == ["e"]
