"""Redis's primary changes under load."""

import asyncio

from sidecar.core.redis import sentinels
from tests.core.ha.load import Load, announcements, counted, start_sidecars
from tests.harness.clusters import RedisCluster, SentinelGroup, command, cut_off, is_in_sync, rejoin
from tests.harness.faults import until_audited
from tests.harness.waiting import eventually


async def assert_announced_once(fleet, sidecars):
    await until_audited(fleet, "store.rolled_back")
    assert len(await announcements(sidecars[0])) == len(await fleet.audit("store.rolled_back")) == 1
    assert counted(*sidecars) == 1


async def test_the_primary_is_killed_with_writes_that_its_replica_lacks(fleet_on):
    fleet = await fleet_on(redis=SentinelGroup)
    primary, replica = fleet.redis.nodes
    sidecars = await start_sidecars(fleet, 3)

    async with Load(sidecars) as load:
        await cut_off(replica)
        await load.progress()
        primary.kill()
        await load.until(lambda: load.repeated)

    await assert_announced_once(fleet, sidecars)


async def test_with_min_replicas_the_same_loses_nothing(fleet_on):
    fleet = await fleet_on(redis=SentinelGroup, replicas=2)
    primary, *replicas = fleet.redis.nodes
    sidecars = await start_sidecars(fleet, 3, redis_min_replicas=1)

    async with Load(sidecars) as load:
        await asyncio.gather(*map(cut_off, replicas))
        for sidecar in sidecars:
            await sidecar.until_closed("SIDECAR_REDIS_MIN_REPLICAS")
        accepted = len(load.accepted)
        await load.until(lambda: len(load.accepted) > accepted + 10)
        primary.kill()
        for replica in replicas:
            await rejoin(replica)

    assert load.repeated == []
    assert await announcements(sidecars[0]) == []


async def test_a_manual_failover_loses_nothing(fleet_on):
    fleet = await fleet_on(redis=SentinelGroup)
    sidecars = await start_sidecars(fleet)

    async with Load(sidecars) as load:
        await fleet.redis.fail_over()

    assert load.repeated == []
    assert await announcements(sidecars[0]) == []


async def test_a_sidecar_that_misses_the_messages_still_leaves_the_old_primary(fleet_on, monkeypatch):
    monkeypatch.setattr(sentinels, "_CHANNELS", ("silent",))
    fleet = await fleet_on(redis=SentinelGroup)
    old = await fleet.redis.primary()
    # So that Sentinel can neither demote it nor disconnect its clients.
    await command(old, "ACL", "SETUSER", "default", "-replicaof", "-slaveof", "-client|kill")
    sidecars = await start_sidecars(fleet)

    async with Load(sidecars):
        await fleet.redis.fail_over()

        async def is_left():
            return "cmd=eval" not in await command(old, "CLIENT", "LIST")

        await eventually(is_left)
    assert (await command(old, "ROLE"))[0] == "master"


async def test_a_cluster_fails_over_by_hand_and_then_after_a_kill(fleet_on):
    fleet = await fleet_on(redis=RedisCluster)
    cluster, key = fleet.redis, fleet.key("meta")
    sidecars = await start_sidecars(fleet)

    async with Load(sidecars) as load:
        first, (second,) = await cluster.primary(key), await cluster.replicas(key)
        await command(second, "CLUSTER", "FAILOVER")

        async def has_swapped():
            return await cluster.replicas(key) == [first] and await is_in_sync(first)

        await eventually(has_swapped, 30)
        await load.progress()
        assert (load.repeated, await announcements(sidecars[0])) == ([], [])
        await cut_off(first)
        await load.progress()
        second.kill()
        await load.until(lambda: load.repeated)

    assert await cluster.primary(key) is first
    await assert_announced_once(fleet, sidecars)
