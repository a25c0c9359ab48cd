"""Agents in a row, each with its own sidecar, who wait for work or poll for it."""

import asyncio
import random
import time
from collections.abc import Sequence

from benchmarks.agents.over_http import WAIT_SECONDS, Client
from benchmarks.errors import BenchmarkError
from benchmarks.workload import FIRST_NUMBER, payload
from sidecar.cli.local.ports import HOST

AGENTS = 10


def poll_phases(agents: int) -> list[float]:
    """As shares of the period. The gaps between neighbours cover it evenly, so no run is lucky or unlucky."""
    gaps = [(index + 0.5) / (agents - 1) for index in range(agents - 1)]
    random.Random(0).shuffle(gaps)
    return [sum(gaps[:index]) % 1 for index in range(agents)]


class Pipeline:
    def __init__(self, ports: Sequence[int], period: float | None) -> None:
        """With no `period`, the agents use long polls."""
        self._ports = ports
        self._period = period
        self._clients: list[Client] = []
        self._agents: list[asyncio.Task[None]] = []
        # For each item: when it was sent, and then when each agent had it.
        self.moments: dict[int, list[float]] = {}

    async def start(self) -> None:
        self._clients = [Client(f"http://{HOST}:{port}") for port in self._ports]
        for step, client in enumerate(self._clients):
            await client.call("PUT", f"/v1/subscriptions/step{step}", {"types": [f"step.s{step}"]})
        self._agents = [asyncio.create_task(self._work(*it)) for it in enumerate(poll_phases(len(self._ports)))]

    async def close(self) -> None:
        for agent in self._agents:
            agent.cancel()
        await asyncio.gather(*self._agents, return_exceptions=True)
        await asyncio.gather(*(client.close() for client in self._clients))

    async def carry(self, entries: Sequence[float]) -> None:
        """Send an item at each of these monotonic times, and return once the last agent has them all."""
        for number, moment in enumerate(entries, FIRST_NUMBER):
            await asyncio.sleep(moment - time.monotonic())
            self.moments[number] = [time.monotonic()]
            await self._clients[0].call("POST", "/v1/events", _event(0, number))
        while any(len(moments) <= len(self._ports) for moments in self.moments.values()):
            if stopped := [agent for agent in self._agents if agent.done()]:
                raise BenchmarkError(f"An agent stopped: {stopped[0].exception()!r}")
            await asyncio.sleep(0.05)

    async def _work(self, step: int, phase: float) -> None:
        client, period = self._clients[step], self._period
        take = f"/v1/subscriptions/step{step}/next?wait={0 if period else WAIT_SECONDS}"
        while True:
            if period:
                await asyncio.sleep(period / 50)  # a timer that fires early must not poll twice in one period
                await asyncio.sleep((phase * period - time.monotonic()) % period)
            # A poller too asks again at once for as long as it gets work.
            while deliveries := (await client.call("POST", take))["deliveries"]:
                number = deliveries[0]["event"]["data"]["n"]
                if len(self.moments[number]) != step + 1:
                    raise BenchmarkError(f"Item {number} reached agent {step} out of turn.")
                self.moments[number].append(time.monotonic())
                body = {"emit": [_event(step + 1, number)]} if step + 1 < len(self._ports) else None
                await client.call("POST", f"/v1/deliveries/{deliveries[0]['id']}/ack", body)


def _event(step: int, number: int) -> dict[str, object]:
    return {"type": f"step.s{step}", "data": payload(number)}
