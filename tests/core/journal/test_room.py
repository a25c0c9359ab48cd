"""The journal, or Redis, has no room."""

import asyncio

import pytest
from click.testing import CliRunner

from sidecar.cli import main
from sidecar.core.errors import BackendUnavailable
from tests.core.journal.calls import assert_has_bulk, bulk, durability, lose_redis, put_bulk, status, until_in_force
from tests.harness import faults
from tests.harness.waiting import eventually
from tests.work.state.calls import configure, path, put, value


async def test_a_full_journal_is_a_507_that_loses_nothing_and_can_be_worked_off(own_fleet):
    sidecar = await own_fleet.start(durability="journal", journal_max_bytes="16MiB", tick=0.2)
    await configure(sidecar, history=1)
    await sidecar.subscribe()
    ids = await sidecar.publish_many(3)
    for count in range(160):
        reply = await sidecar.put(path(f"bulk-{count}"), {"value": bulk(count)})
        if reply.status != 200:
            break
        await sidecar.daemon.kernel.snapshots.tend()  # writes that outrun a snapshot leave no room for the next
    assert "raise SIDECAR_JOURNAL_MAX_BYTES" in reply.problem(507, "storage_full")

    await lose_redis(own_fleet, sidecar)
    await assert_has_bulk(sidecar, count)
    assert await value(sidecar, f"bulk-{count}") is None
    assert await faults.remaining(sidecar) == ids

    for number in range(count):
        (await sidecar.delete(path(f"bulk-{number}"))).ok()
    (await faults.insist(lambda: sidecar.put(path("k"), {"value": 1}), despite=(507,))).ok()
    (await faults.insist(lambda: sidecar.post("/v1/events", {"type": "job.ready"}), despite=(507,))).ok()


async def test_a_journal_at_its_limit_refuses_every_call_until_that_is_raised(own_fleet):
    sidecar = await own_fleet.start(durability="journal", tick=0.2)
    await put_bulk(sidecar, 20)
    used = (await faults.stream_state(own_fleet, "journal")).bytes
    await faults.reconfigure_stream(own_fleet, "journal", max_bytes=int(used / 0.92))
    reply = await faults.insist(lambda: sidecar.put(path("k"), {"value": 1}), despite=(200, 503))
    assert "no room for a snapshot" in reply.problem(507, "storage_full")  # and no advice to work it off
    await assert_has_bulk(sidecar, 1)

    await faults.reconfigure_stream(own_fleet, "journal", max_bytes=int(used / 0.96))

    reply = await faults.insist(lambda: sidecar.get(path("bulk-0")), despite=(200, 503))
    assert "Raise SIDECAR_JOURNAL_MAX_BYTES" in reply.problem(507, "storage_full")
    (await sidecar.post("/v1/leases/l")).problem(507, "storage_full")

    await own_fleet.start("roomy", journal_max_bytes="64MiB")
    (await faults.insist(lambda: sidecar.post("/v1/leases/l"), despite=(503, 507))).ok()
    await lose_redis(own_fleet, sidecar)
    await assert_has_bulk(sidecar, 20)


async def overfill(fleet, sidecar):
    """Leaves the stream past the share at which it takes no more messages."""
    await sidecar.stop()
    used = (await faults.stream_state(fleet, "journal")).bytes
    await faults.reconfigure_stream(fleet, "journal", max_bytes=int(used / 0.99))


@pytest.mark.parametrize("remedy", ["a higher limit", "going back"])
async def test_a_journal_that_takes_no_more_is_named_by_readyz_and_opens_after(own_fleet, remedy):
    writer = await own_fleet.start(durability="journal")
    await put_bulk(writer, 20)
    await overfill(own_fleet, writer)
    if remedy == "a higher limit":
        await faults.flush_redis(own_fleet)

    sidecar = await own_fleet.start(ready=False)
    await sidecar.until_closed("Raise SIDECAR_JOURNAL_MAX_BYTES")
    assert "Raise SIDECAR_JOURNAL_MAX_BYTES" in (await sidecar.get(path("bulk-0"))).problem(503, "backend_unavailable")

    if remedy == "a higher limit":
        await own_fleet.start("roomy", journal_max_bytes="64MiB")
        await faults.back_in_service(sidecar)
        await put(sidecar, "k", 1)
        await lose_redis(own_fleet, sidecar)
        assert await value(sidecar, "k") == 1
    else:
        arguments = ["durability", "redis", "--yes", "--url", sidecar.url]
        result = await asyncio.to_thread(CliRunner().invoke, main, arguments)
        assert result.exit_code == 0 and "Durability: redis" in result.output, result.output
    await assert_has_bulk(sidecar, 20)


async def test_a_journal_that_only_lacks_its_purge_opens_by_itself(own_fleet, monkeypatch):
    async def fail(_):
        raise BackendUnavailable("The purge is lost.")

    writer = await own_fleet.start(durability="journal", journal_max_bytes="16MiB")
    await configure(writer, history=1)
    first = (await status(writer)).base
    monkeypatch.setattr(writer.daemon.kernel.streams.journal, "purge_below", fail)
    for number in range(50):
        await put(writer, "k", bulk(number))

    async def has_another_snapshot():
        return (await status(writer)).base != first

    await eventually(has_another_snapshot)
    await overfill(own_fleet, writer)

    sidecar = await own_fleet.start()
    await lose_redis(own_fleet, sidecar)
    assert await value(sidecar, "k") == bulk(49)


async def test_a_migration_that_does_not_fit_is_given_up_and_harms_nothing(own_fleet):
    plain = await own_fleet.start(tick=0.2)
    await plain.publish()
    await put_bulk(plain, 60)
    await own_fleet.start("cramped", durability="journal", journal_max_bytes="16MiB")

    async def reason():
        await put(plain, "k", 0)
        return (await status(plain)).reason

    assert "A journal of 16.0 MiB is too small" in await eventually(reason)
    assert await durability(plain) == "redis"
    await own_fleet.start("roomy", durability="journal", journal_max_bytes="64MiB")
    await until_in_force(plain)
    await lose_redis(own_fleet, plain)
    await assert_has_bulk(plain, 60)


async def test_acks_are_journalled_while_redis_is_at_its_maxmemory(own_fleet):
    sidecar = await own_fleet.start(durability="journal")
    await sidecar.subscribe()
    await sidecar.publish_many(3)
    await faults.configure_redis(own_fleet, "maxmemory", 1)

    assert "maxmemory" in (await sidecar.put(path("k"), {"value": 1})).problem(507, "storage_full")
    for _ in range(2):
        await sidecar.ack(await sidecar.take())
    await lose_redis(own_fleet, sidecar)

    assert await faults.remaining(sidecar) == ["e2"]
