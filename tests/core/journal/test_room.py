"""The journal, or Redis, has no room."""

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
    await faults.reconfigure_stream(own_fleet, "journal", max_bytes=int((await status(sidecar)).used / 0.96))

    reply = await faults.insist(lambda: sidecar.get(path("bulk-0")), despite=(200, 503))
    assert "Raise SIDECAR_JOURNAL_MAX_BYTES" in reply.problem(507, "storage_full")
    (await sidecar.post("/v1/leases/l")).problem(507, "storage_full")

    await own_fleet.start("roomy", journal_max_bytes="64MiB")
    (await faults.insist(lambda: sidecar.post("/v1/leases/l"), despite=(503, 507))).ok()
    await lose_redis(own_fleet, sidecar)
    await assert_has_bulk(sidecar, 20)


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
