"""How long one script holds Redis in the worst cases of tenants, erasure and the search for deadlocks.

The method is that of `scripts`, with these cases:

- An erasure: A backlog of 10,000 that was made fair, 500 deliveries out, 1,000 runs, and one of 10,000 tasks that name
  500 artifacts.
- A listing, a claim and an ack: 1,000 tenants, each with a cap and with work in 10 fair subscriptions.
- A search for a deadlock: A semaphore with 1,000 holders, who all wait for a lock whose holder asks for the semaphore.
"""

import asyncio

from benchmarks.agents.over_http import Refused
from benchmarks.driver import Driver, publish_all
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab, allow_files
from benchmarks.options import Options
from benchmarks.results import Result
from benchmarks.scenarios.erasure import erase
from benchmarks.scenarios.scripts import BATCH, PERMITS, TASKS, Work, longest

TENANTS, QUEUES = 1000, 10
BACKLOG, RUNS, ARTIFACTS = 10_000, 1000, 500


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    allow_files(options.sized(PERMITS) + 256)
    driver = Driver(lab)
    return longest(lab, options, driver, _Work(driver, options), "script of tenants")


class _Work(Work):
    def __init__(self, driver: Driver, options: Options) -> None:
        super().__init__(driver)
        self._tenants, self._holders = options.sized(TENANTS), options.sized(PERMITS, 2)
        self._backlog, self._runs = options.sized(BACKLOG, BATCH), options.sized(RUNS)
        self._tasks, self._artifacts = options.sized(TASKS), options.sized(ARTIFACTS)
        self.phases = {
            f"give a tenant a backlog of {self._backlog:,}, and make it fair": self._queue_up,
            f"give it {self._runs:,} runs, and one of {self._tasks:,} tasks with artifacts": self._submit_runs,
            "erase it": self._erase,
            f"define {self._tenants:,} tenants, with work in {QUEUES} subscriptions": self._define_tenants,
            "list them": self._list_tenants,
            "claim and ack for 500 of them at a time": self._serve_tenants,
            f"look for a deadlock among {self._holders:,} holders who all wait": self._seek_deadlock,
        }

    async def _queue_up(self) -> None:
        settings = {"types": [f"{self._name}.main"], "max_in_flight": 10**6}
        await self._call("PUT", self._queue(), settings)
        await publish_all(self._client, [{"type": f"{self._name}.main", "tenant": self._name}] * self._backlog)
        await self._call("PUT", self._queue(), settings | {"fair": {}, "ageing": "1m"})
        await self._take(self._queue(), BATCH, "&ttl=10m")

    async def _submit_runs(self) -> None:
        """The large run's last task stays open, so that it is in Redis with all of its results."""
        await self._call("PUT", self._queue("run"), {"max_in_flight": 10**6})
        uris = [(await self._call("POST", "/v1/artifacts", [self._name, it]))["uri"] for it in range(self._artifacts)]
        tasks = {f"part-{it}": {"to": f"{self._name}-run"} for it in range(self._tasks)}
        await self._call("POST", "/v1/runs", {"tenant": self._name, "tasks": tasks})
        for first in range(1, self._tasks, len(uris)):
            taken = await self._take(self._queue("run"), min(len(uris), self._tasks - first))
            acks = [{"id": it["id"], "result": 1, "artifacts": [uri]} for it, uri in zip(taken, uris, strict=False)]
            await self._call("POST", "/v1/acks", acks)
        small = {"tenant": self._name, "tasks": {"only": tasks["part-0"]}}
        await self._all([("POST", "/v1/runs", small)] * self._runs)

    async def _erase(self) -> None:
        await erase(self._client, self._name, events=self._backlog, runs=self._runs + 1, artifacts=self._artifacts)

    async def _define_tenants(self) -> None:
        names = [f"{self._name}-{it}" for it in range(self._tenants)]
        settings = {"types": [f"{self._name}.all"], "start": "new", "max_in_flight": 10**6}
        settings |= {"fair": {"max_in_flight": 1}, "ageing": "1m"}
        await self._all(("PUT", self._queue(it), settings) for it in range(QUEUES))
        await self._all(("PUT", f"/v1/tenants/{it}", {"max_cost": {"usd": 5, "per": "day"}}) for it in names)
        await publish_all(self._client, [{"type": f"{self._name}.all", "tenant": it} for it in names])

    async def _list_tenants(self) -> None:
        await self._read_pages("/v1/tenants")

    async def _serve_tenants(self) -> None:
        taken = await self._take(self._queue(0), min(BATCH, self._tenants))
        await self._call("POST", "/v1/acks", [{"id": it["id"]} for it in taken])

    async def _seek_deadlock(self) -> None:
        """Every holder of a semaphore waits for a lock, whose holder then asks for the semaphore."""
        last, *others = (it.rpartition("/")[2] for it in await self._begin_work("holding", self._holders + 1))
        pool, lock = f"/v1/leases/{self._name}-pool", f"/v1/leases/{self._name}-lock"
        terms = {"ttl": "5m", "detect_deadlock": True}
        await self._call("POST", lock, terms | {"delivery": last})
        await self._all(("POST", pool, terms | {"permits": self._holders, "delivery": it}) for it in others)
        calls = (self._call("POST", lock, terms | {"wait": 120, "delivery": it}) for it in others)
        waiters = asyncio.gather(*calls, return_exceptions=True)
        await self._until(lock, lambda state: state["waiting"] == self._holders)
        try:
            await self._call("POST", pool, terms | {"permits": self._holders, "delivery": last, "wait": 0.1})
        except Refused as refusal:
            if refusal.status != 409:
                raise
        else:
            raise BenchmarkError("A full semaphore gave one more permit.")
        await self._call("DELETE", self._queue("holding"))
        await waiters
