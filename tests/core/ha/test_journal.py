"""With the journal, a failover under load loses nothing that was answered."""

from tests.core.ha.load import Load, announcements, start_sidecars
from tests.core.journal.calls import rebuilds
from tests.harness.clusters import NatsCluster, RedisCluster, SentinelGroup, command, cut_off
from tests.harness.faults import start


async def assert_nothing_was_lost(load, sidecar):
    assert (load.repeated, await announcements(sidecar)) == ([], [])
    # Each ack has made one revision.
    assert (await sidecar.get("/v1/state/s/done")).ok()["revision"] == len(load.accepted)
    assert await rebuilds(sidecar)


async def test_sentinel_promotes_a_replica_that_is_behind(fleet_on):
    fleet = await fleet_on(redis=SentinelGroup)
    primary, replica = fleet.redis.nodes
    sidecars = await start_sidecars(fleet, 3, durability="journal")

    async with Load(sidecars) as load:
        await cut_off(replica)
        await load.progress()
        primary.kill()

    await assert_nothing_was_lost(load, sidecars[0])


async def test_a_sidecar_that_stays_with_the_old_primary_does_no_harm(fleet_on):
    fleet = await fleet_on(redis=SentinelGroup)
    old, replica = fleet.redis.nodes
    # So that Sentinel can neither demote it nor disconnect its clients.
    await command(old, "ACL", "SETUSER", "default", "-replicaof", "-slaveof", "-client|kill")
    sidecars = await start_sidecars(fleet, durability="journal")
    pinned = await fleet.start("pinned", tick=0.5, redis_url=old.url)

    async with Load(sidecars) as load:
        await cut_off(replica)
        await load.progress()
        await fleet.redis.fail_over()
        await pinned.until_closed("Another Redis server")

    await assert_nothing_was_lost(load, sidecars[0])


async def test_a_cluster_promotes_a_replica_that_is_behind_and_is_then_flushed(fleet_on):
    fleet = await fleet_on(redis=RedisCluster)
    cluster, key = fleet.redis, fleet.key("meta")
    sidecars = await start_sidecars(fleet, durability="journal")

    async with Load(sidecars) as load:
        primary, (replica,) = await cluster.primary(key), await cluster.replicas(key)
        await cut_off(replica)
        await load.progress()
        primary.kill()
        await load.progress()
        await command(replica, "FLUSHALL")

    await assert_nothing_was_lost(load, sidecars[0])


async def test_the_journals_leader_is_killed_and_redis_is_flushed_with_it(own_fleet, fleet_on, caplog):
    fleet = await fleet_on(nats=NatsCluster)
    fleet.redis = own_fleet.redis
    cluster, journal = fleet.nats, fleet.namespace.stream("journal")
    sidecars = await start_sidecars(fleet, nats_replicas=3, durability="journal")

    async with Load(sidecars) as load:
        first = await cluster.leader(journal, in_sync=2)
        first.kill()
        await load.progress()
        await start(first)
        (await cluster.leader(journal, in_sync=2)).kill()
        await command(fleet.redis, "FLUSHALL")

    await assert_nothing_was_lost(load, sidecars[0])
    assert "NATS has lost the journal" not in caplog.text
