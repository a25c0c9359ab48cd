"""NATS and Redis, set up so that they keep what they acknowledge: the promise depends on that."""

import asyncio
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from redis.asyncio import Redis

from chaos.processes import Victim
from chaos.workload import NAMESPACE
from sidecar.core.namespace import Namespace
from sidecar.local.binaries import find_binaries
from sidecar.local.ports import HOST
from sidecar.local.servers import NatsServer, RedisServer, Server
from tests.harness.clusters import NatsCluster, SentinelGroup
from tests.harness.relay import Relay

# Replaying the usual 64 MB would turn each kill into a long outage, in which the other faults meet no traffic.
SHORT_AOF = "auto-aof-rewrite-min-size 8mb"


class Backends:
    description = "one NATS server, and one Redis with appendfsync always"

    def __init__(self, folder: Path, processes: ExitStack) -> None:
        self.nats, self.redis, self.sentinels = self._create(folder)
        for server in (*self.nats, *self.redis, *self.sentinels):
            processes.callback(server.kill)

    def _create(self, folder: Path) -> tuple[Sequence[Server], Sequence[Server], Sequence[Server]]:
        binaries = find_binaries()
        redis = RedisServer(binaries, folder / "redis", options=["appendfsync always", SHORT_AOF])
        return [NatsServer(binaries, folder / "nats")], [redis], []

    async def start(self) -> None:
        await asyncio.gather(*(asyncio.to_thread(server.start) for server in (*self.nats, *self.redis)))

    def settings(self, redis: list[Relay], sentinels: list[Relay]) -> dict[str, str]:
        """For a sidecar that has these relays, one for each server."""
        return {"redis_url": redis[0].url}

    def keep_role(self, killed: Victim) -> None:
        """Called before a killed process is started again."""

    async def owed(self, log_end: int) -> list[str]:
        """What is still on its way between the two, which the API does not show."""
        prefix = Namespace(NAMESPACE).key_prefix
        async with Redis.from_url((await self._primary()).url) as redis, redis.pipeline() as commands:
            commands.hget(prefix + "meta", "watermark")
            commands.exists(prefix + "outbox")
            commands.exists(prefix + "audit")
            watermark, outbox, audit = await commands.execute()
        owed = {"events to admit": int(watermark or 0) < log_end, "emits to log": outbox, "records to log": audit}
        return [f"there are {what}" for what, is_owed in owed.items() if is_owed]

    async def _primary(self) -> Server:
        return self.redis[0]


class Clusters(Backends):
    # Every replica must confirm. Were it fewer, Sentinel could promote the one that lacks a write.
    description = "three NATS nodes, and a Redis primary and replica under Sentinel with SIDECAR_REDIS_MIN_REPLICAS=1"

    def _create(self, folder: Path) -> tuple[Sequence[Server], Sequence[Server], Sequence[Server]]:
        binaries = find_binaries()
        self._cluster, self._group = NatsCluster(binaries, folder), SentinelGroup(binaries, folder)
        for node in self._cluster.nodes:
            # Or the sidecars would learn the nodes' own addresses, and go round their relays.
            node.options = [line.replace("cluster {", "cluster { no_advertise: true,") for line in node.options]
        for node in self._group.nodes:
            node.options = [*node.options, SHORT_AOF]
        return self._cluster.nodes, self._group.nodes, self._group.sentinels

    async def start(self) -> None:
        await self._cluster.__aenter__()
        await self._group.__aenter__()

    def settings(self, redis: list[Relay], sentinels: list[Relay]) -> dict[str, str]:
        for sentinel in sentinels:
            # So that it names the relay to the primary. Both ports have five digits, so the reply's lengths hold.
            pairs = zip(self.redis, redis, strict=True)
            sentinel.reply_rewrites = {b"\n%d\r" % server.port: b"\n%d\r" % relay.port for server, relay in pairs}
        addresses = ",".join(f"{HOST}:{sentinel.port}" for sentinel in sentinels)
        return {
            "redis_url": f"redis+sentinel://{addresses}/{self._group.name}",
            "redis_min_replicas": "1",
            "nats_replicas": "3",
        }

    def keep_role(self, killed: Victim) -> None:
        """Sentinel writes a node's role into its configuration file, which a start would write afresh."""
        for node in self.redis:
            if node is killed:
                lines = (node.directory / "server.conf").read_text().splitlines()
                role = [line for line in lines if line.startswith("replicaof")]
                node.options = [line for line in node.options if not line.startswith("replicaof")] + role

    async def _primary(self) -> Server:
        primary: Server = await self._group.primary()
        return primary
