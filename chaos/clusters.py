"""Three NATS nodes, and a Redis primary with one replica that must confirm each write.

With a second replica, a failover could promote the one that lacks a write, which the promise does not cover.
"""

from collections.abc import Iterable, Sequence
from pathlib import Path

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot

from chaos.backends import PREFIX, SHORT_AOF, Backends
from chaos.processes import Victim
from chaos.workload import NAMESPACE
from sidecar.cli.local.binaries import Binaries, find_binaries
from sidecar.cli.local.ports import HOST
from sidecar.cli.local.servers import Server
from sidecar.core.namespace import Namespace
from tests.harness.clusters import NatsCluster, RedisCluster, SentinelGroup
from tests.harness.relay import Relay


class _Clusters(Backends):
    _group: SentinelGroup | RedisCluster
    _promoted: str  # what a replica logs

    def _create(self, folder: Path) -> tuple[Sequence[Server], Sequence[Server], Sequence[Server]]:
        binaries = find_binaries()
        self._nats = NatsCluster(binaries, folder)
        for node in self._nats.nodes:
            # Or the sidecars would learn the nodes' own addresses, and go round their relays.
            node.options = [line.replace("cluster {", "cluster { no_advertise: true,") for line in node.options]
        redis, witnesses = self._create_redis(binaries, folder)
        for node in redis:
            node.options = [*node.options, SHORT_AOF]
        return self._nats.nodes, redis, witnesses

    def _create_redis(self, binaries: Binaries, folder: Path) -> tuple[Sequence[Server], Sequence[Server]]:
        raise NotImplementedError

    async def start(self) -> None:
        await self._nats.__aenter__()
        await self._group.__aenter__()

    def settings(self, redis: list[Relay], witnesses: list[Relay]) -> dict[str, str]:
        return {"redis_url": self._route(redis, witnesses), "redis_min_replicas": "1", "nats_replicas": "3"}

    def _route(self, redis: list[Relay], witnesses: list[Relay]) -> str:
        """Have the replies name the relays in place of the servers, and return the URL."""
        raise NotImplementedError

    def failovers(self) -> dict[str, int]:
        elected = f"new stream leader for '$G > {Namespace(NAMESPACE).stream('log')}'"
        return {
            "Redis promotions": _logged(self.redis, self._promoted),
            "elections of the log's leader, after the first": _logged(self.nats, elected) - 1,
        }

    async def _primary(self) -> Server:
        primary: Server = await self._group.primary(PREFIX)
        return primary


class UnderSentinel(_Clusters):
    description = "three NATS nodes, and a Redis primary and replica under Sentinel with SIDECAR_REDIS_MIN_REPLICAS=1"
    _promoted = "MASTER MODE enabled"

    def _create_redis(self, binaries: Binaries, folder: Path) -> tuple[Sequence[Server], Sequence[Server]]:
        self._group = SentinelGroup(binaries, folder)
        return self._group.nodes, self._group.sentinels

    def _route(self, redis: list[Relay], witnesses: list[Relay]) -> str:
        for sentinel in witnesses:
            sentinel.reply_rewrites = _port_rewrites(b"\n%d\r", self.redis, redis)
        return f"redis+sentinel://{_addresses(witnesses)}/{SentinelGroup.name}"

    def keep_role(self, killed: Victim) -> None:
        """Sentinel writes a node's role into its configuration file, which a start would write afresh."""
        for node in self.redis:
            if node is killed:
                lines = (node.directory / "server.conf").read_text().splitlines()
                role = [line for line in lines if line.startswith("replicaof")]
                node.options = [line for line in node.options if not line.startswith("replicaof")] + role


class InRedisCluster(_Clusters):
    description = "three NATS nodes, and a Redis Cluster of six with SIDECAR_REDIS_MIN_REPLICAS=1"
    _promoted = "Failover election won"

    def _create_redis(self, binaries: Binaries, folder: Path) -> tuple[Sequence[Server], Sequence[Server]]:
        self._group = RedisCluster(binaries, folder)
        # The first three nodes share the slots evenly, and the last three follow them in the same order.
        shard = self._group.nodes[3 * key_slot(PREFIX.encode()) // REDIS_CLUSTER_HASH_SLOTS :: 3]
        return shard, [node for node in self._group.nodes if node not in shard]

    async def start(self) -> None:
        await super().start()
        if await self._primary() not in self.redis:
            raise RuntimeError("The namespace is not in the shard that the faults would hit.")

    def _route(self, redis: list[Relay], witnesses: list[Relay]) -> str:
        relays = redis + witnesses
        for relay in relays:
            relay.reply_rewrites = _port_rewrites(b":%d\r", [*self.redis, *self.witnesses], relays)
        return f"redis+cluster://{_addresses(relays)}"


CLUSTERS: dict[str, type[Backends]] = {"sentinel": UnderSentinel, "redis-cluster": InRedisCluster}


def _port_rewrites(form: bytes, servers: Iterable[Server], relays: Iterable[Relay]) -> dict[bytes, bytes]:
    """Both ports have five digits, so the lengths in a reply still hold."""
    return {form % server.port: form % relay.port for server, relay in zip(servers, relays, strict=True)}


def _addresses(relays: Iterable[Relay]) -> str:
    return ",".join(f"{HOST}:{relay.port}" for relay in relays)


def _logged(servers: Iterable[Server], words: str) -> int:
    return sum(server.log_file.read_text(errors="replace").count(words) for server in servers)
