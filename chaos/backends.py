"""NATS and Redis, set up so that they keep what they acknowledge: the promise depends on that."""

from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path

from redis.asyncio import Redis

from chaos.workload import NAMESPACE
from sidecar.core.namespace import Namespace
from sidecar.local.binaries import find_binaries
from sidecar.local.servers import NatsServer, RedisServer, Server


class Backends:
    """One server of each."""

    description = "one NATS server, and one Redis with appendfsync always"

    def __init__(self, folder: Path, stack: ExitStack) -> None:
        binaries = find_binaries()
        self.nats: Sequence[Server] = [NatsServer(binaries, folder / "nats")]
        self.redis: Sequence[Server] = [RedisServer(binaries, folder / "redis", options=["appendfsync always"])]
        for server in (*self.nats, *self.redis):
            stack.callback(server.kill)
            server.start()

    async def owed(self, log_end: int) -> list[str]:
        """What is still on its way between the two, which the API does not show."""
        prefix = Namespace(NAMESPACE).key_prefix
        async with Redis.from_url(self.redis[0].url) as redis, redis.pipeline() as commands:
            commands.hget(prefix + "meta", "watermark").exists(prefix + "outbox").exists(prefix + "audit")
            watermark, outbox, audit = await commands.execute()
        owed = {"events to admit": int(watermark or 0) < log_end, "emits to log": outbox, "records to log": audit}
        return [f"there are {what}" for what, is_owed in owed.items() if is_owed]
