"""One NATS and one Redis, which keep what they acknowledge unless a fault takes it from them."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import AsyncExitStack, ExitStack, suppress
from pathlib import Path
from typing import ParamSpec, TypeVar

import msgspec
import nats
from nats.errors import Error as NatsError
from redis.asyncio import Redis
from redis.exceptions import RedisError

from chaos.clocks import release_shared_memory
from chaos.processes import Victim
from chaos.workload import NAMESPACE
from sidecar.cli.local.binaries import find_binaries
from sidecar.cli.local.servers import NatsServer, RedisServer, Server
from sidecar.core.namespace import Namespace
from tests.harness.relay import Relay
from tests.harness.traces import search

PREFIX = Namespace(NAMESPACE).key_prefix
# Replaying the usual 64 MB would turn each kill into a long outage, in which the other faults meet no traffic.
SHORT_AOF = "auto-aof-rewrite-min-size 8mb"

P = ParamSpec("P")
T = TypeVar("T")


def _insisting(read: Callable[P, Awaitable[T]]) -> Callable[P, Awaitable[T]]:
    """Again and again, until no fault or stalled process gets in its way. The run's own deadlines end that."""

    async def insist(*args: P.args, **options: P.kwargs) -> T:
        task = asyncio.current_task()
        while task and not task.cancelling():  # Redis's client can swallow a cancellation
            with suppress(NatsError, RedisError, OSError):
                return await read(*args, **options)
            await asyncio.sleep(0.5)
        raise asyncio.CancelledError

    return insist


async def _ignore(_: Exception) -> None:
    """NATS's client would log each fault that it meets."""


class Backends:
    description = "one NATS server and one Redis"
    is_clustered = False

    def __init__(self, folder: Path, processes: ExitStack, durability: str) -> None:
        self.durability = durability
        # `redis` has the namespace. The witnesses only vote on its primary, and tell the sidecars which it is.
        self.nats, self.redis, self.witnesses = self._create(folder)
        for server in (*self.nats, *self.redis, *self.witnesses):
            processes.callback(server.kill)
            processes.callback(release_shared_memory, server)

    def _create(self, folder: Path) -> tuple[Sequence[Server], Sequence[Server], Sequence[Server]]:
        binaries = find_binaries()
        # Either way Redis writes before it replies, which is enough for a kill. The journal needs no wait for the disk.
        syncing = "appendfsync always" if self.durability == "redis" else "appendfsync no"
        redis = RedisServer(binaries, folder / "redis", options=[syncing, SHORT_AOF])
        return [NatsServer(binaries, folder / "nats")], [redis], []

    async def start(self, connections: AsyncExitStack) -> None:
        await asyncio.gather(*(asyncio.to_thread(server.start) for server in (*self.nats, *self.redis)))

    def settings(self, redis: list[Relay], witnesses: list[Relay]) -> dict[str, str]:
        """For a sidecar that has these relays, one for each server."""
        return {"redis_url": redis[0].url}

    def keep_role(self, killed: Victim) -> None:
        """Called before a killed process is started again."""

    def failovers(self) -> dict[str, int]:
        return {}

    @_insisting
    async def owed(self, log_end: int) -> list[str]:
        """What is still on its way between the two, which the API does not show."""
        async with Redis.from_url((await self._primary()).url) as redis, redis.pipeline() as commands:
            commands.hget(PREFIX + "meta", "watermark")
            commands.exists(PREFIX + "outbox")
            commands.exists(PREFIX + "reservations")
            watermark, outbox, reserved = await commands.execute()
        owed = {"events to admit": int(watermark or 0) < log_end, "emits to log": outbox, "reservations": reserved}
        return [f"there are {what}" for what, is_owed in owed.items() if is_owed]

    @_insisting
    async def owes_records(self) -> bool:
        """To the audit trail, which is nearly always so while agents are calling."""
        async with Redis.from_url((await self._primary()).url) as redis:
            return bool(await redis.exists(PREFIX + "audit"))

    @_insisting
    async def archived(self) -> int:
        """How many copies of runs the archive has got. The API shows a run alike wherever it is."""
        async with Redis.from_url((await self._primary()).url) as redis, redis.pipeline() as commands:
            commands.hget(PREFIX + "meta", "archive_top")
            return int((await commands.execute())[0] or 0)

    @_insisting
    async def places_of(self, markers: list[str], only: str | None = None) -> dict[str, list[str]]:
        async with (
            Redis.from_url((await self._primary()).url) as redis,
            await nats.connect([it.url for it in self.nats], allow_reconnect=False, error_cb=_ignore) as connection,
        ):
            found = await search(redis, connection.jetstream(), Namespace(NAMESPACE), markers, only)
        return {marker: sorted(places) for marker, places in found.items()}

    async def last_snapshot(self) -> int | None:
        """Where in the journal it begins."""
        async with Redis.from_url((await self._primary()).url, socket_timeout=1) as redis:
            state = await redis.get(PREFIX + "journal")
        return msgspec.msgpack.decode(state).get("base", {}).get("position") if state else None

    async def steady_primary(self) -> Server:
        """Once no failover is under way."""
        return await self._primary()

    async def _primary(self) -> Server:
        return self.redis[0]
