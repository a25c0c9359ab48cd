"""Redis loses writes or everything, and nothing that was answered is gone."""

from tests.core.journal.calls import durability, rebuilds
from tests.harness import faults
from tests.harness.waiting import eventually
from tests.work.state.calls import put, value


async def test_a_new_namespace_has_the_journal_before_it_is_ready(fleet):
    sidecar = await fleet.start(durability="Journal")
    assert await durability(sidecar) == "journal"
    assert await durability(await fleet.start("without-the-setting")) == "journal"


async def test_a_flushed_redis_is_rebuilt_with_its_state_and_its_queues(own_fleet):
    sidecar = await own_fleet.start(durability="journal")
    await sidecar.subscribe()
    await sidecar.publish_many(3)
    await sidecar.ack(await sidecar.take())
    revision = await put(sidecar, "big", "x" * 200_000)

    await faults.flush_redis(own_fleet)
    await faults.back_in_service(sidecar)

    assert await value(sidecar, "big") == "x" * 200_000
    assert await put(sidecar, "next", 1) == revision + 1
    assert len(await faults.remaining(sidecar)) == 2
    assert [it["full"] for it in await eventually(lambda: rebuilds(sidecar))] == [True]
    assert await sidecar.events(types="sidecar.store.rolled_back") == []


async def test_a_redis_from_an_older_copy_catches_up_without_its_sidecar(own_fleet):
    process = await own_fleet.spawn(durability="journal")
    await put(process, "early", 1)
    copy = await faults.back_up(own_fleet.redis)
    await faults.back_in_service(process)
    revision = await put(process, "late", 2)

    sidecar = await faults.cut_power(own_fleet, copy, process)

    assert (await value(sidecar, "early"), await value(sidecar, "late")) == (1, 2)
    assert await put(sidecar, "next", 3) == revision + 1
    assert [it["full"] for it in await eventually(lambda: rebuilds(sidecar))] == [False]


async def test_snapshots_keep_the_journal_near_the_size_of_the_live_data(own_fleet):
    sidecar = await own_fleet.start(durability="journal")
    (await sidecar.put("/v1/spaces/s", {"history": 1})).ok()
    for number in range(150):
        await put(sidecar, "key", f"{number:03}" * 70_000)

    async def is_small():
        return (await faults.stream_state(own_fleet, "journal")).bytes < 10 * 1024**2

    await eventually(is_small)
    await faults.flush_redis(own_fleet)
    await faults.back_in_service(sidecar)
    assert await value(sidecar, "key") == "149" * 70_000


async def test_a_journal_that_nats_has_lost_is_started_afresh(own_fleet):
    sidecar = await own_fleet.start(durability="journal")
    await put(sidecar, "early", 1)
    async with own_fleet.jetstream() as jetstream:
        await jetstream.delete_stream(own_fleet.namespace.stream("journal"))
    (await faults.insist(lambda: sidecar.put("/v1/state/s/late", {"value": 2}))).ok()

    async def is_in_force():
        return await durability(sidecar) == "journal"

    await eventually(is_in_force)
    await faults.flush_redis(own_fleet)
    await faults.back_in_service(sidecar)
    assert (await value(sidecar, "early"), await value(sidecar, "late")) == (1, 2)


async def test_a_redis_that_is_flushed_amid_the_gates_check_asks_for_no_recovery(own_fleet, monkeypatch, caplog):
    sidecar = await own_fleet.start(durability="journal")
    await put(sidecar, "k", 1)
    kernel = sidecar.daemon.kernel
    reconcile, flushes = kernel.journal.reconcile, [faults.flush_redis]

    async def flush_after(*arguments):
        closed = await reconcile(*arguments)
        if flushes:
            await flushes.pop()(own_fleet)
        return closed

    monkeypatch.setattr(kernel.journal, "reconcile", flush_after)
    kernel.gate.suspect()
    await faults.back_in_service(sidecar)

    assert (flushes, await value(sidecar, "k")) == ([], 1)
    assert not any("sidecar recover" in getattr(it, "reason", "") for it in caplog.records)
