"""A claim is answered before the journal has it. Fences after a rebuild are above its fence all the same."""

from datetime import datetime, timedelta

import pytest

from sidecar.cli.local.ports import HOST
from sidecar.cli.local.servers import RedisServer
from sidecar.core import timing
from tests.core.journal.calls import lose_redis, until_in_force
from tests.harness import clock, faults
from tests.harness.clusters import command, is_in_sync
from tests.harness.relay import Relay
from tests.harness.waiting import eventually
from tests.work.runs.graphs import listed
from tests.work.state.calls import put


@pytest.fixture
def fleet(own_fleet, monkeypatch):
    monkeypatch.setattr(timing, "JOURNAL_FLUSH_SECONDS", 3600)
    return own_fleet


async def start_with_fences_ahead(fleet, relay):
    """As after a step back of Redis's clock: fences only count, and the trail's timer is not due."""
    sidecar = await fleet.start(durability="journal", redis_url=relay.url, tick="1h")
    await until_in_force(sidecar)
    await sidecar.subscribe()
    await sidecar.publish_many(100)
    await faults.hold_back_the_trail(fleet, 86400)
    await fleet.write("HSET", fleet.key("meta"), "fence", int((await fleet.now() + 3600) * 1e6))
    await put(sidecar, "stored", 1)
    return sidecar


async def claim_fences(sidecar, count):
    return [it["fence"] for it in await sidecar.next(max=count, wait=10)]


async def test_a_new_primary_goes_on_above_the_claims_of_an_old_one_that_lives_on(fleet, binaries, tmp_path):
    await faults.configure_redis(fleet, "repl-diskless-sync-delay", 0)
    with RedisServer(binaries, tmp_path / "replica") as replica:
        await command(replica, "REPLICAOF", HOST, fleet.redis.port)
        async with Relay(fleet.redis) as relay:
            old = await start_with_fences_ahead(fleet, relay)
            await eventually(lambda: is_in_sync(replica))
            await command(replica, "REPLICAOF", "NO", "ONE")
            stale = await claim_fences(old, 50)
            relay.block()

            new = await fleet.start(redis_url=replica.url)
            assert min(await claim_fences(new, 50)) > max(stale)
            await new.stop()


@pytest.mark.parametrize("has_jumped", [False, True], ids=["counting", "after a jump of the clock"])
async def test_a_rebuild_from_nothing_goes_on_above_the_claims_of_a_sidecar_that_is_gone(fleet, has_jumped):
    async with Relay(fleet.redis) as relay:
        gone = await start_with_fences_ahead(fleet, relay)
        if has_jumped:
            await clock.move_forward(fleet, "2h")  # which the journal does not have either
        lost = await claim_fences(gone, 50)
        relay.block()
        await faults.flush_redis(fleet)

        assert min(await claim_fences(await fleet.start(), 50)) > max(lost)


async def test_a_run_from_just_after_a_rebuild_is_found_by_its_time_although_its_fence_is_ahead(fleet):
    sidecar = await fleet.start(durability="journal")
    await until_in_force(sidecar)
    await lose_redis(fleet, sidecar)
    body = {"id": "r", "tasks": {"sign": {"manual": True}}}
    run = (await faults.insist(lambda: sidecar.post("/v1/runs", body))).json

    just_after = datetime.fromisoformat(run["created_at"]) + timedelta(milliseconds=1)
    assert await listed(sidecar, until=just_after.isoformat()) == ["r"]
