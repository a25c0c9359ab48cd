"""Clusters of real servers on loopback, set to notice a failure within seconds.

Each is an async context manager with a `url` for the sidecar and `nodes` that can be killed and started again.
"""

import asyncio
import json
import secrets
from contextlib import asynccontextmanager
from types import MappingProxyType, SimpleNamespace

import nats
import nats.errors
import redis.asyncio
from redis.crc import key_slot
from redis.exceptions import RedisError

from sidecar.cli.local.ports import HOST, free_port
from sidecar.cli.local.servers import NatsServer, RedisServer
from tests.harness.faults import start
from tests.harness.fleet import Fleet
from tests.harness.waiting import eventually

FAILURE_MS = 1500  # any shorter, and a busy machine looks like a dead server
SETTLE_SECONDS = 60
_REPLICATING = ["repl-diskless-sync-delay 0", "appendfsync no"]


async def command(server, *words):
    """The reply as Redis sent it, decoded."""
    connection = redis.asyncio.Connection(host=HOST, port=server.port, protocol=2, decode_responses=True)
    try:
        await connection.send_command(*words)
        return await connection.read_response()
    finally:
        await connection.disconnect()


async def is_in_sync(replica):
    """Whether a write reaches it. Redis 7.0 calls it connected up to a second before it sends it any."""
    role = await command(replica, "ROLE")
    if role[0] != "slave" or role[3] != "connected":
        return False
    primary = SimpleNamespace(port=role[2])
    await command(primary, "FUNCTION", "FLUSH")  # a write that needs no key, and so no slot
    offset = (await command(primary, "ROLE"))[1]
    await asyncio.sleep(0.05)
    return (await command(replica, "ROLE"))[-1] >= offset


async def cut_off(replica):
    """Stop its replication once it has all that was written so far. It still answers, and can be promoted."""
    await _settled(lambda: is_in_sync(replica))
    await command(replica, "CONFIG", "SET", "masteruser", "nobody", "masterauth", "wrong")
    await command(replica, "CLIENT", "KILL", "TYPE", "master")


async def rejoin(replica):
    await command(replica, "CONFIG", "SET", "masteruser", "", "masterauth", "")


async def _settled(condition):
    async def attempt():
        try:
            return await condition()
        except (RedisError, nats.errors.Error, OSError, TimeoutError):
            return None

    return await eventually(attempt, SETTLE_SECONDS, interval=0.1)


class _Group:
    async def __aenter__(self):
        try:
            await self._form()
        except BaseException:
            await self.__aexit__()
            raise
        return self

    async def __aexit__(self, *_):
        for server in self._servers():
            server.kill()

    def _servers(self):
        return self.nodes

    @property
    def running(self):
        return [node for node in self.nodes if node.running]


class NatsCluster(_Group):
    def __init__(self, binaries, folder, size=3):
        ports = [free_port() for _ in range(size)]
        routes = ", ".join(f'"nats://{HOST}:{port}"' for port in ports)
        self.nodes = [
            NatsServer(
                binaries,
                folder / f"nats-{number}",
                options=[
                    f"server_name: nats-{number}",
                    f'cluster {{ name: test, listen: "{HOST}:{port}", routes: [{routes}] }}',
                ],
            )
            for number, port in enumerate(ports)
        ]
        self.url = ",".join(node.url for node in self.nodes)

    async def _form(self):
        await asyncio.gather(*map(start, self.nodes))

        async def can_place():
            config = {"name": "probe", "num_replicas": len(self.nodes), "storage": "memory"}
            return "error" not in await self.api("STREAM.CREATE.probe", config)

        await _settled(can_place)
        await self.api("STREAM.DELETE.probe")

    async def connect(self):
        return await nats.connect([node.url for node in self.running], allow_reconnect=False)

    async def api(self, subject, request=None):
        connection = await self.connect()
        try:
            payload = json.dumps(request).encode() if request else b""
            return json.loads((await connection.request(f"$JS.API.{subject}", payload, timeout=1)).data)
        finally:
            await connection.close()

    async def leader(self, stream, in_sync=0):
        """The node that leads the stream, once `in_sync` others have caught up with it."""

        async def elected():
            group = (await self.api(f"STREAM.INFO.{stream}")).get("cluster", {})
            if sum(peer["current"] for peer in group.get("replicas", [])) >= in_sync:
                return next((node for node in self.running if node.directory.name == group.get("leader")), None)
            return None

        return await _settled(elected)


class _SentinelServer(RedisServer):
    def _command(self, config):
        return [self.binaries.redis, config, "--sentinel"]

    def _defaults(self):
        return [f"bind {HOST}", f"port {self.port}", "dir ./"]


class _RedisGroup(_Group):
    aliases = MappingProxyType({})  # a port that a node announces -> its own

    async def primary(self, key=""):
        """The running node that takes writes to the key."""
        return await _settled(lambda: self._find_primary(key))

    async def replicas(self, key=""):
        """The running nodes that follow that primary."""
        following = ["slave", HOST, (await self.primary(key)).port]
        return [node for node in self.running if (await command(node, "ROLE"))[:3] == following]

    def _at(self, port):
        return next((node for node in self.running if node.port == self.aliases.get(int(port), int(port))), None)


class SentinelGroup(_RedisGroup):
    """A primary, its replicas and three sentinels."""

    name = "main"

    def __init__(self, binaries, folder, replicas=1):
        first = RedisServer(binaries, folder / "redis-0", options=_REPLICATING)
        following = [*_REPLICATING, f"replicaof {HOST} {first.port}"]
        self.nodes = [first]
        self.nodes += [RedisServer(binaries, folder / f"redis-{it + 1}", options=following) for it in range(replicas)]
        self.sentinels = [_SentinelServer(binaries, folder / f"sentinel-{number}") for number in range(3)]
        ids = {sentinel: secrets.token_hex(20) for sentinel in self.sentinels}
        # They are told of each other, which spares the seconds that discovery takes.
        for sentinel in self.sentinels:
            lines = [
                f"myid {ids[sentinel]}",
                f"monitor {self.name} {HOST} {first.port} 2",
                f"down-after-milliseconds {self.name} {FAILURE_MS}",
                f"failover-timeout {self.name} {2 * FAILURE_MS}",
                *(f"known-replica {self.name} {HOST} {node.port}" for node in self.nodes[1:]),
                *(f"known-sentinel {self.name} {HOST} {it.port} {ids[it]}" for it in ids if it is not sentinel),
            ]
            sentinel.options = [f"sentinel {line}" for line in lines]
        self.url = f"redis+sentinel://{','.join(f'{HOST}:{it.port}' for it in self.sentinels)}/{self.name}"

    def _servers(self):
        return [*self.sentinels, *self.nodes]

    async def _form(self):
        await start(self.nodes[0])
        await asyncio.gather(*map(start, self.nodes[1:]))
        for replica in self.nodes[1:]:
            await _settled(lambda replica=replica: is_in_sync(replica))
        await asyncio.gather(*map(start, self.sentinels))

    async def _find_primary(self, _):
        sentinel = next(it for it in self.sentinels if it.running)
        return self._at((await command(sentinel, "SENTINEL", "GET-MASTER-ADDR-BY-NAME", self.name))[1])

    async def fail_over(self):
        """As an operator does. Returns the new primary."""
        old = await self.primary()
        await _settled(lambda: command(self.sentinels[0], "SENTINEL", "FAILOVER", self.name))

        async def promoted():
            return (new := await self.primary()) is not old and new

        return await _settled(promoted)


class RedisCluster(_RedisGroup):
    """Three primaries, each with a replica."""

    def __init__(self, binaries, folder):
        self._buses = [free_port() for _ in range(6)]
        options = [*_REPLICATING, "cluster-enabled yes", f"cluster-node-timeout {FAILURE_MS}"]
        self.nodes = [
            RedisServer(binaries, folder / f"redis-{number}", options=[*options, f"cluster-port {bus}"])
            for number, bus in enumerate(self._buses)
        ]
        self.url = f"redis+cluster://{','.join(f'{HOST}:{node.port}' for node in self.nodes)}"

    async def _form(self):
        await asyncio.gather(*map(start, self.nodes))
        for number, slots in enumerate([(0, 5460), (5461, 10922), (10923, 16383)]):
            await command(self.nodes[number], "CLUSTER", "ADDSLOTSRANGE", *slots)
        for number, node in enumerate(self.nodes):
            await command(node, "CLUSTER", "SET-CONFIG-EPOCH", number + 1)
        for number, node in enumerate(self.nodes):
            for other, bus in zip(self.nodes[:number], self._buses, strict=False):
                await command(node, "CLUSTER", "MEET", HOST, other.port, bus)
        for primary, replica in zip(self.nodes[:3], self.nodes[3:], strict=True):
            words = ("CLUSTER", "REPLICATE", await command(primary, "CLUSTER", "MYID"))
            await _settled(lambda replica=replica, words=words: command(replica, *words))

        async def is_formed():
            for node in self.nodes:
                is_up = "cluster_state:ok" in await command(node, "CLUSTER", "INFO")
                if not is_up or (await command(node, "CLUSTER", "NODES")).count("slave") < 3:
                    return False
            return all([await is_in_sync(replica) for replica in self.nodes[3:]])

        await _settled(is_formed)

    async def _find_primary(self, key):
        slots, slot = await command(self.running[0], "CLUSTER", "SLOTS"), key_slot(key.encode())
        return next((self._at(owner[1]) for first, last, owner, *_ in slots if first <= slot <= last), None)


class ClusterFleet(Fleet):
    """A fleet whose NATS may be a `NatsCluster`. To look into a Redis group, use `command` on its `primary()`."""

    @asynccontextmanager
    async def jetstream(self):
        connection = await (self.nats.connect() if isinstance(self.nats, NatsCluster) else nats.connect(self.nats.url))
        try:
            yield connection.jetstream()
        finally:
            await connection.close()
