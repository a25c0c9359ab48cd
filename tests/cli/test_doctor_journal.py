"""What the doctor says of the journal."""

from tests.cli.test_doctor_limits import GIB, assert_all_streams_fit, limit, reason_of, room, settings_in
from tests.harness import faults
from tests.harness.doctor import findings, troubles
from tests.ops.namespace.steps import change, fill_the_least_journal, namespace, until_journalled, until_namespace
from tests.release.releases import FORMAT_1


async def durability(fleet, **settings):
    found = [it for it in await findings(fleet, **settings) if it.area == "Durability"]
    return "\n".join(f"{it.level} {it.says} {it.mend}" for it in found)


async def test_it_advises_the_journal_and_then_drops_what_that_makes_needless(own_fleet):
    await faults.configure_redis(own_fleet, "appendonly", "no")
    assert "no append-only" not in await troubles(own_fleet, durability="journal")
    assert "will start the journal" in await durability(own_fleet, durability="journal")
    async with own_fleet.redis_client() as redis:
        assert await redis.keys() == []
    sidecar = await own_fleet.start(durability="redis")
    advice = await durability(own_fleet, durability="redis")
    assert (advice.startswith("note It is redis"), "SIDECAR_DURABILITY=journal" in advice) == (True, True)
    assert "no append-only" in await troubles(own_fleet, durability="journal")

    (await change(sidecar, "journal")).ok()
    await until_journalled(sidecar)

    found = await durability(own_fleet, durability="redis")
    for part in ("ok The journal is in force", "of 614.4 MiB", "sync_interval: always", "=redis is ignored"):
        assert part in found
    assert "no append-only" not in await troubles(own_fleet)
    (await change(sidecar, "redis")).ok()
    assert (await durability(own_fleet, durability="redis")).startswith("note It is redis")


async def test_a_lost_redis_needs_a_recovery_only_if_the_journal_is_lost_too(own_fleet):
    await (await own_fleet.start(durability="journal")).stop()
    await faults.flush_redis(own_fleet)
    found = await troubles(own_fleet)
    assert ("warning Redis is behind the journal" in found, "error" in found) == (True, False)
    async with own_fleet.redis_client() as redis:
        assert await redis.keys() == []

    async with own_fleet.jetstream() as jetstream:
        await jetstream.delete_stream(own_fleet.namespace.stream("journal"))
    assert "error Redis has lost" in await troubles(own_fleet)


async def test_it_names_a_journal_that_is_edited_full_or_lost(own_fleet):
    sidecar = await own_fleet.start(durability="journal", journal_max_bytes="16MiB")
    await fill_the_least_journal(sidecar)
    await sidecar.stop()
    assert "error The journal is full" in await troubles(own_fleet)
    await faults.reconfigure_stream(own_fleet, "journal", discard="old")
    assert "error The journal stream has been edited" in await troubles(own_fleet)
    async with own_fleet.jetstream() as jetstream:
        await jetstream.delete_stream(own_fleet.namespace.stream("journal"))
    assert "warning NATS has lost the journal" in await troubles(own_fleet)


async def test_it_names_the_older_sidecar_that_the_journal_would_wait_for(own_fleet):
    await own_fleet.spawn("elder", tree=FORMAT_1.tree)
    assert "elder on" in await durability(own_fleet, durability="journal")


async def test_the_sizes_that_it_names_leave_room_for_the_journal(own_fleet):
    await limit(own_fleet, f"max_file: {8 * GIB}")
    assert [it.level for it in await room(own_fleet, durability="redis")] == ["warning"]
    (found,) = await room(own_fleet, durability="journal")
    assert (found.level, "the journal 2.0 GiB" in found.says) == ("error", True)
    assert "journal_max_bytes" in settings_in(found.mend)

    await assert_all_streams_fit(own_fleet, durability="journal", **settings_in(found.mend))


async def test_a_new_namespace_without_room_for_its_journal_names_sizes_that_work(own_fleet):
    await limit(own_fleet, f"max_file: {8 * GIB}")
    settings = settings_in(await reason_of(own_fleet, durability="journal"))
    sidecar = await own_fleet.start(durability="journal", **settings)
    assert (await namespace(sidecar))["durability"] == "journal"


async def test_a_migration_without_room_in_nats_names_sizes_that_work(own_fleet):
    await limit(own_fleet, f"max_file: {8 * GIB}")
    await (await own_fleet.start(durability="redis")).publish()
    (found,) = await room(own_fleet, durability="journal")
    assert (found.level, "The journal cannot start" in found.says) == ("warning", True)
    sidecar = await own_fleet.start(durability="journal")
    pending = (await until_namespace(sidecar, lambda it: it["durability_pending"]))["durability_pending"]
    await sidecar.stop()
    assert found.mend in pending

    await until_journalled(await own_fleet.start(durability="journal", tick=0.2, **settings_in(found.mend)))
