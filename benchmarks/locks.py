"""The two locks of the hand-over scenario, behind one interface."""

from collections.abc import Awaitable, Callable, Sequence
from typing import Protocol

from redis.asyncio import Redis

from benchmarks.agents.over_http import WAIT_SECONDS, Client
from benchmarks.errors import BenchmarkError

TTL_SECONDS = 30

_PATH = "/v1/leases/contended"

Release = Callable[[], Awaitable[None]]


class Lock(Protocol):
    async def acquire(self, caller: int) -> Release: ...


class SidecarLock:
    """Callers alternate between the sidecars."""

    def __init__(self, clients: Sequence[Client]) -> None:
        self._clients = clients

    async def acquire(self, caller: int) -> Release:
        client = self._clients[caller % len(self._clients)]
        grant = await client.call("POST", _PATH, {"ttl": TTL_SECONDS, "wait": WAIT_SECONDS})

        async def release() -> None:
            if not (await client.call("POST", f"{_PATH}/release", {"token": grant["token"]}))["released"]:
                raise BenchmarkError("A holder had lost its lease.")

        return release


class PollingLock:
    """redis-py's `Lock`, with its default sleep."""

    def __init__(self, redis: Redis) -> None:
        self._redis = redis

    async def acquire(self, caller: int) -> Release:
        lock = self._redis.lock("contended", timeout=TTL_SECONDS, thread_local=False)
        await lock.acquire()
        return lock.release
