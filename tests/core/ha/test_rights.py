"""The rights that docs/guides/security.md gives for Sentinel and Cluster are enough."""

import re

from sidecar.cli.local.servers import RedisServer, free_port
from tests.core.process.test_backend_urls import assert_hands_off
from tests.core.process.test_backends import PAGE, REDIS_USER
from tests.harness.clusters import SentinelGroup, command
from tests.harness.waiting import eventually

LOGIN = {"namespace": "prod", "redis_user": "prod", "redis_password": "PASSWORD"}


def rights_with(topology):
    return re.search(rf"^\| {topology} \|.*`(.*)`", PAGE, re.MULTILINE)[1].replace("\\", "").split()


async def refused(*servers):
    entries = [entry for server in servers for entry in await command(server, "ACL", "LOG")]
    # The client library names itself, and does not mind being refused.
    return {entry[entry.index("object") + 1] for entry in entries} - {"client|setinfo"}


async def test_under_sentinel_with_a_wait_for_a_replica(fleet_on):
    fleet = await fleet_on(redis=SentinelGroup)
    group = fleet.redis
    for node in group.nodes:
        await command(node, "ACL", "SETUSER", *REDIS_USER.split()[1:])
    for sentinel in group.sentinels:
        await command(sentinel, "ACL", "SETUSER", "watcher", "on", ">hush", *rights_with("Sentinel"))
    url = f"{group.url}/2?sentinel_username=watcher&sentinel_password=hush"
    await assert_hands_off(await fleet.start(redis_url=url, redis_min_replicas=1, **LOGIN))

    async def is_listened_to():
        return re.search(r" sub=[1-9].* user=watcher", await command(group.sentinels[0], "CLIENT", "LIST"))

    await eventually(is_listened_to)
    assert await refused(*group.nodes, *group.sentinels) == set()


async def test_on_a_cluster(own_fleet, binaries, tmp_path):
    user = " ".join([*REDIS_USER.split(), *rights_with("Redis Cluster")])
    options = [user, "cluster-enabled yes", f"cluster-port {free_port()}", "cluster-announce-ip 127.0.0.1"]
    with RedisServer(binaries, tmp_path / "node", options=options) as node:
        await command(node, "CLUSTER", "ADDSLOTSRANGE", 0, 16383)
        sidecar = await own_fleet.start(redis_url=node.url.replace("redis", "redis+cluster"), **LOGIN)
        await assert_hands_off(sidecar)
        await sidecar.stop()
        assert await refused(node) == set()
