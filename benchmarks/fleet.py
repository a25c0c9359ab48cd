"""Many sidecars on one namespace, each with an agent that waits for work."""

import asyncio
import random
import time
from collections.abc import Sequence
from functools import partial
from itertools import count

from benchmarks.agents.over_http import WAIT_SECONDS, Client, Refused
from benchmarks.daemons import Daemon
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.ledger import Arrival, check_exactly_once
from benchmarks.probes import is_ok
from benchmarks.workload import FIRST_NUMBER, payload
from sidecar.cli.local.ports import HOST, free_port

# Subscriptions: one with a single agent, and one that all the others share.
PAIR, POOL = "pair", "pool"
HOSTS = 4

_STARTING_AT_ONCE = 4
_PATIENCE_SECONDS = 90


def start_processes(lab: Lab, number: int) -> list[int]:
    """The ports of that many ready `sidecar serve` processes."""
    daemons: list[Daemon] = []
    for index in range(number):
        daemons.append(Daemon(lab, f"agent-{index}", lab.nats.url, lab.redis.url))
        if index >= _STARTING_AT_ONCE:
            daemons[index - _STARTING_AT_ONCE].wait_until_ready()
    for daemon in daemons[-_STARTING_AT_ONCE:]:
        daemon.wait_until_ready()
    return [daemon.port for daemon in daemons]


def start_instances(lab: Lab, number: int, processes: int = HOSTS, nats_url: str | None = None) -> list[int]:
    """Likewise, but as instances in a few processes."""
    unique: set[int] = set()
    while len(unique) < number:  # only the latest ports stay reserved, so one can come twice
        unique.add(free_port())
    ports, urls = list(unique), (nats_url or lab.nats.url, lab.redis.url)
    env = {"SIDECAR_DURABILITY": lab.durability}
    hosts = [
        lab.spawn(f"sidecars-{it}", ["benchmarks.host", *urls, *map(str, ports[it::processes])], env)
        for it in range(processes)
    ]
    for index, port in enumerate(ports):
        hosts[index % processes].wait_until(partial(is_ok, port, "/readyz"))
    return ports


class Fleet:
    """The first sidecar publishes, the second works on `PAIR`, and the rest on `POOL`."""

    def __init__(self) -> None:
        self._ports: list[int] = []
        self._clients: list[Client] = []
        self._agents: list[asyncio.Task[None]] = []
        self._numbers = count(FIRST_NUMBER)
        self._acked: list[Arrival] = []

    def __len__(self) -> int:
        return len(self._ports)

    async def add(self, ports: Sequence[int]) -> None:
        for port in ports:
            client = Client(f"http://{HOST}:{port}")
            self._ports.append(port)
            self._clients.append(client)
            if len(self) == 1:
                for name in (PAIR, POOL):
                    await client.call("PUT", f"/v1/subscriptions/{name}", {"types": [f"bench.{name}"]})
            else:
                self._agents.append(asyncio.create_task(self._work(client, PAIR if len(self) == 2 else POOL)))
                await client.call("GET", "/livez")  # so that the agents do not all start in one instant

    async def close(self) -> None:
        for agent in self._agents:
            agent.cancel()
        await asyncio.gather(*self._agents, return_exceptions=True)
        await asyncio.gather(*(client.close() for client in self._clients))

    async def hand_over(self, subscription: str, events: int, pause: float) -> None:
        """Publish at a steady pace, and return once each event has been acked exactly once."""
        numbers = [next(self._numbers) for _ in range(events)]
        start = time.monotonic()
        for index, number in enumerate(numbers):
            await asyncio.sleep(start + index * pause - time.monotonic())
            await self._clients[0].call(
                "POST", "/v1/events", {"type": f"bench.{subscription}", "data": payload(number)}
            )
        while len(self._acked) < events and time.monotonic() < start + _PATIENCE_SECONDS:
            self._check_agents()
            await asyncio.sleep(0.01)
        acked, self._acked = self._acked, []
        check_exactly_once(range(numbers[0], numbers[-1] + 1), acked)

    def wait_until_ready(self) -> float:
        """When a pass over all sidecars ended, after which another pass found each one ready. It blocks."""
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while True:
            for port in self._ports:
                while not is_ok(port, "/readyz"):
                    if time.monotonic() > deadline:
                        raise BenchmarkError(f"The fleet was not ready again in {_PATIENCE_SECONDS} s.")
                    time.sleep(0.02)
            moment = time.monotonic()
            if all(is_ok(port, "/readyz") for port in self._ports):
                return moment

    def _check_agents(self) -> None:
        for agent in self._agents:
            if agent.done():
                raise BenchmarkError(f"An agent stopped: {agent.exception()!r}")

    async def _work(self, client: Client, subscription: str) -> None:
        while True:
            try:
                reply = await client.call("POST", f"/v1/subscriptions/{subscription}/next?wait={WAIT_SECONDS}")
                for delivery in reply["deliveries"]:
                    await client.call("POST", f"/v1/deliveries/{delivery['id']}/ack")
                    self._acked.append(Arrival(delivery["event"]["data"]["n"], 0))
            except Refused as refusal:
                if refusal.status != 503:
                    raise
                await asyncio.sleep(random.uniform(0.5, 1.5))
