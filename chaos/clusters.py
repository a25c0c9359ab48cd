"""Three NATS nodes, and a Redis primary with one replica. The servers reach each other through relays.

With `redis` durability the replica must confirm each write. A second one could be promoted without having it.
"""

import asyncio
import re
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AbstractContextManager, AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from redis.crc import REDIS_CLUSTER_HASH_SLOTS, key_slot
from redis.exceptions import RedisError

from chaos.backends import PREFIX, SHORT_AOF, Backends
from chaos.network import Network
from chaos.processes import Victim
from chaos.workload import NAMESPACE
from sidecar.cli.local.binaries import Binaries, find_binaries
from sidecar.cli.local.ports import HOST, free_port
from sidecar.cli.local.servers import Server
from sidecar.core.namespace import Namespace
from tests.harness.clusters import FAILURE_MS, NatsCluster, RedisCluster, SentinelGroup, command, is_in_sync
from tests.harness.relay import Relay

# However long other faults keep a replica behind, it may still be promoted.
_ALWAYS_ELIGIBLE = "cluster-replica-validity-factor 0"


class Clusters(Backends):
    is_clustered = True
    network: Network
    _group: SentinelGroup | RedisCluster
    _promoted: str  # what a replica logs

    def _create(self, folder: Path) -> tuple[Sequence[Server], Sequence[Server], Sequence[Server]]:
        binaries = find_binaries()
        self._nats = NatsCluster(binaries, folder)
        self._announced: dict[Server, int] = {}  # the ports by which the Redis servers know each other
        redis, witnesses = self._create_redis(binaries, folder)
        for node in redis:
            node.options = [*node.options, SHORT_AOF]
        return self._nats.nodes, redis, witnesses

    def _create_redis(self, binaries: Binaries, folder: Path) -> tuple[Sequence[Server], Sequence[Server]]:
        raise NotImplementedError

    async def start(self, connections: AsyncExitStack) -> None:
        self.network = Network(connections)
        await self._relay_nats()
        for node in self._group.nodes:
            self._announced[node] = await self.network.relay(node, node.port)
            node.options = [*node.options, f"bind-source-addr {self.network.address_for(node)}"]
        self._group.aliases = {port: node.port for node, port in self._announced.items()}
        await self._announce_relays()
        await self._nats.__aenter__()
        await self._group.__aenter__()

    async def _relay_nats(self) -> None:
        ports = {node: int(re.findall(r'listen: "[^"]*:(\d+)', node.options[-1])[0]) for node in self.nats}
        # Sidecars and nodes would learn the nodes' own addresses, and go round their relays. This port stays unused.
        hidden = f'no_advertise: true, advertise: "{HOST}:{free_port()}"'
        for node, port in ports.items():
            ways = [await self.network.relay(other, ports[other], node) for other in ports if other is not node]
            routes = ", ".join(f'"nats://{HOST}:{way}"' for way in ways)
            cluster = f'cluster {{ name: test, listen: "{HOST}:{port}", routes: [{routes}], {hidden} }}'
            node.options = [*node.options[:-1], cluster]

    async def _announce_relays(self) -> None:
        raise NotImplementedError

    def settings(self, redis: list[Relay], witnesses: list[Relay]) -> dict[str, str]:
        settings = {"redis_url": self._route(redis, witnesses), "nats_replicas": "3"}
        return settings | ({"redis_min_replicas": "1"} if self.durability == "redis" else {})

    def _route(self, redis: list[Relay], witnesses: list[Relay]) -> str:
        """Have the replies name the relays in place of the servers, and return the URL."""
        raise NotImplementedError

    def _port_rewrites(self, form: bytes, servers: Iterable[Server], relays: Iterable[Relay]) -> dict[bytes, bytes]:
        """Both ports have five digits, so the lengths in a reply still hold."""
        return {form % self._announced[it]: form % relay.port for it, relay in zip(servers, relays, strict=True)}

    def failovers(self) -> dict[str, int]:
        elected = f"new stream leader for '$G > {Namespace(NAMESPACE).stream('log')}'"
        return {
            "Redis promotions": _logged(self.redis, self._promoted),
            "elections of the log's leader, after the first": _logged(self.nats, elected) - 1,
        }

    async def steady_primary(self) -> Server:
        while True:
            primary = await self._primary()
            with suppress(RedisError):
                if await is_in_sync(self._other(primary)) and await self._is_agreed(primary):
                    return primary
            await asyncio.sleep(0.2)

    async def _is_agreed(self, primary: Server) -> bool:
        """Whether the witnesses all take it for the primary, and for well."""
        raise NotImplementedError

    def holding_back_replica(self, primary: Server) -> AbstractContextManager[None]:
        return self.network.parted(self._other(primary), primary, self._announced[primary])

    async def until_replaced(self, primary: Server) -> None:
        while True:
            with suppress(RedisError):  # Sentinel closes every connection of the server that it promotes
                if (await command(self._other(primary), "ROLE"))[0] == "master":
                    return
            await asyncio.sleep(0.1)

    @asynccontextmanager
    async def living_on(self, primary: Server) -> AsyncIterator[None]:
        """Have it take writes although it is cut off, as it does by itself under Sentinel."""
        yield

    def _other(self, server: Server) -> Server:
        return next(node for node in self.redis if node is not server)

    async def _primary(self) -> Server:
        primary: Server = await self._group.primary(PREFIX)
        return primary


class UnderSentinel(Clusters):
    description = "three NATS nodes, and a Redis primary and replica under Sentinel"
    _promoted = "MASTER MODE enabled"

    def _create_redis(self, binaries: Binaries, folder: Path) -> tuple[Sequence[Server], Sequence[Server]]:
        self._group = SentinelGroup(binaries, folder)
        return self._group.nodes, self._group.sentinels

    async def _announce_relays(self) -> None:
        for node, port in self._announced.items():
            node.options = [*node.options, f"replica-announce-ip {HOST}", f"replica-announce-port {port}"]
            for server in (*self.redis, *self.witnesses):
                server.options = [line.replace(f"{HOST} {node.port}", f"{HOST} {port}") for line in server.options]

    def _route(self, redis: list[Relay], witnesses: list[Relay]) -> str:
        for sentinel in witnesses:
            sentinel.reply_rewrites = self._port_rewrites(b"\n%d\r", self.redis, redis)
        return f"redis+sentinel://{_addresses(witnesses)}/{SentinelGroup.name}"

    async def _is_agreed(self, primary: Server) -> bool:
        for sentinel in self.witnesses:
            fields = await command(sentinel, "SENTINEL", "MASTER", SentinelGroup.name)
            view = dict(zip(fields[::2], fields[1::2], strict=True))
            if (view["flags"], int(view["port"])) != ("master", self._announced[primary]):
                return False
        return True

    def keep_role(self, killed: Victim) -> None:
        """Sentinel writes a node's role into its configuration file, which a start would write afresh."""
        for node in self.redis:
            if node is killed:
                lines = (node.directory / "server.conf").read_text().splitlines()
                role = [line for line in lines if line.startswith("replicaof")]
                node.options = [line for line in node.options if not line.startswith("replicaof")] + role


class InRedisCluster(Clusters):
    description = "three NATS nodes, and a Redis Cluster of six"
    _promoted = "Failover election won"

    def _create_redis(self, binaries: Binaries, folder: Path) -> tuple[Sequence[Server], Sequence[Server]]:
        self._group = RedisCluster(binaries, folder)
        # The first three nodes share the slots evenly, and the last three follow them in the same order.
        shard = self._group.nodes[3 * key_slot(PREFIX.encode()) // REDIS_CLUSTER_HASH_SLOTS :: 3]
        return shard, [node for node in self._group.nodes if node not in shard]

    async def _announce_relays(self) -> None:
        for node, port in self._announced.items():
            (bus,) = (int(line.split()[1]) for line in node.options if line.startswith("cluster-port"))
            announced = {"ip": HOST, "port": port, "bus-port": await self.network.relay(node, bus)}
            lines = [f"cluster-announce-{what} {value}" for what, value in announced.items()]
            node.options = [*node.options, *lines, _ALWAYS_ELIGIBLE]

    async def start(self, connections: AsyncExitStack) -> None:
        await super().start(connections)
        if await self._primary() not in self.redis:
            raise RuntimeError("The namespace is not in the shard that the faults would hit.")

    def _route(self, redis: list[Relay], witnesses: list[Relay]) -> str:
        relays = redis + witnesses
        for relay in relays:
            relay.reply_rewrites = self._port_rewrites(b":%d\r", [*self.redis, *self.witnesses], relays)
        return f"redis+cluster://{_addresses(relays)}"

    async def _is_agreed(self, primary: Server) -> bool:
        views = [await command(node, "CLUSTER", "NODES") for node in self._group.nodes]
        return all("fail" not in view and view.count("slave") == 3 for view in views)

    @asynccontextmanager
    async def living_on(self, primary: Server) -> AsyncIterator[None]:
        await command(primary, "CONFIG", "SET", "cluster-node-timeout", 600_000)
        yield
        await command(primary, "CONFIG", "SET", "cluster-node-timeout", FAILURE_MS)

    async def _primary(self) -> Server:
        """As a witness sees it, since a node that is cut off takes itself for the primary."""
        slots, slot = await command(self.witnesses[0], "CLUSTER", "SLOTS"), key_slot(PREFIX.encode())
        (port,) = (owner[1] for first, last, owner, *_ in slots if first <= slot <= last)
        return next(node for node, announced in self._announced.items() if announced == port)


CLUSTERS: dict[str, type[Backends]] = {"sentinel": UnderSentinel, "redis-cluster": InRedisCluster}


def _addresses(relays: Iterable[Relay]) -> str:
    return ",".join(f"{HOST}:{relay.port}" for relay in relays)


def _logged(servers: Iterable[Server], words: str) -> int:
    return sum(server.log_file.read_text(errors="replace").count(words) for server in servers)
