"""For scenarios whose callers run in the benchmark's own process: an event loop that lasts across slices."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine, Iterable, Sequence
from typing import Any, TypeVar

import aiohttp
import redis
import uvloop

from benchmarks.agents.over_http import Caller, Client
from benchmarks.daemons import Daemon
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab

# Beyond its own length, for any one step.
PATIENCE_SECONDS = 180
# The API's limit, for events, deliveries and acks in one call.
MOST_AT_ONCE = 500

T = TypeVar("T")
Request = tuple[str, str, object]


class Driver:
    def __init__(self, lab: Lab) -> None:
        self._lab = lab
        self._runner = lab.cleanup.enter_context(asyncio.Runner(loop_factory=uvloop.new_event_loop))

    def run(self, step: Coroutine[Any, Any, T], seconds: float = 0) -> T:
        try:
            result = self._runner.run(asyncio.wait_for(step, seconds + PATIENCE_SECONDS))
        except TimeoutError:
            raise BenchmarkError(f"A step did not end in {seconds + PATIENCE_SECONDS:.0f} s.") from None
        except (aiohttp.ClientError, redis.RedisError) as error:
            raise BenchmarkError(f"A call failed: {error!r}") from None
        self._lab.check_running()
        return result

    def at_end(self, close: Callable[[], Awaitable[None]]) -> None:
        self._lab.cleanup.callback(lambda: self._runner.get_loop().run_until_complete(close()))

    def start_sidecars(self, agents: Sequence[str], **settings: Any) -> list[Client]:
        """A ready sidecar for each agent, and a keep-alive client of each."""
        daemons = [Daemon(self._lab, agent, self._lab.nats.url, self._lab.redis.url, **settings) for agent in agents]
        for daemon in daemons:
            daemon.wait_until_ready()
        return self.connect(daemons)

    def connect(self, daemons: Sequence[Daemon]) -> list[Client]:
        async def connect() -> list[Client]:
            return [Client(daemon.url) for daemon in daemons]

        clients = self.run(connect())
        for client in clients:
            self.at_end(client.close)
        return clients


async def take(client: Client, queue: str, number: int, options: str = "") -> list[Any]:
    """That many deliveries of the subscription at this path."""
    taken: list[Any] = []
    while len(taken) < number:
        path = f"{queue}/next?wait=30&max={min(MOST_AT_ONCE, number - len(taken))}{options}"
        if not (deliveries := (await client.call("POST", path))["deliveries"]):
            raise BenchmarkError(f"{queue} gave {len(taken):,} of {number:,} deliveries.")
        taken += deliveries
    return taken


async def call_all(client: Caller, requests: Iterable[Request], callers: int) -> None:
    remaining = iter(requests)

    async def call() -> None:
        for request in remaining:
            await client.call(*request)

    await asyncio.gather(*(call() for _ in range(callers)))


async def publish_all(client: Client, events: Sequence[object]) -> None:
    batches = (events[first : first + MOST_AT_ONCE] for first in range(0, len(events), MOST_AT_ONCE))
    await call_all(client, (("POST", "/v1/events", batch) for batch in batches), 2)
