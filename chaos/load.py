"""Makes the work: events, runs, flows, jobs and artifacts, no faster than the agents and the faults can follow."""

import asyncio
import hashlib
import itertools
import random
from functools import partial
from typing import Any

from chaos import protocols, spending, workload
from chaos.api import Api
from chaos.erasing import Erasures
from chaos.provider import FATES, Provider
from chaos.talks import talk

MIX = {"plain": 63, "emitting": 16, "ordered": 14, "called": 4, "debounced": 3}
PUBLISHERS, MOST_BACKLOG = 3, 600
# One of each for so many handoffs.
JOB_EVERY, RUN_EVERY, ARTIFACT_EVERY, MISFIT_EVERY = 60, 150, 150, 100
FLOW_EVERY, SAGA_EVERY = 100, 150
BURST_EVERY, SPENDING_EVERY = 300, 600
LONE_EVERY, TALK_EVERY, ASK_EVERY = 50, 250, 300
# Each erasure reads the whole log, so a long run cannot have them in proportion.
ERASURE_EVERY, MOST_ERASURES = 2500, 16
PRIORITISED, DELAYED = 0.1, 0.03
BALLAST_BYTES = 160_000
REPUBLISH_EVERY = 10  # batches; not by chance, which could leave a short run with none


class Load:
    def __init__(
        self, api: Api, public: Api, provider: Provider, erasures: Erasures, chance: random.Random, bulk: int
    ) -> None:
        self.made = 0  # handoffs that the accepted work will take
        self.allowed = 0  # raised by the faults, so that the last of them still meets traffic
        self.moved = asyncio.Event()  # set by each publish or other piece of work that ends, and by an erasure's phases
        self.runs: list[str] = []  # that were accepted
        self._api = api
        self._public = public  # at the sidecars' public listeners
        self._provider = provider
        self._erasures = erasures
        self._chance = chance
        self._bulk = bulk
        self._numbers = itertools.count()
        self._batches = itertools.count()
        self._planned = 0
        self._worked_off = 0

    async def run(self, handoffs: int) -> None:
        erasure_every = min(handoffs, max(ERASURE_EVERY * self._bulk, handoffs // MOST_ERASURES))
        async with asyncio.TaskGroup() as self._group:
            following = self._group.create_task(self._follow_backlog())
            publishers = [self._group.create_task(self._publish_until(handoffs)) for _ in range(PUBLISHERS)]
            for every, make in (
                (JOB_EVERY, self._job),
                (RUN_EVERY, self._run),
                (FLOW_EVERY, self._flow),
                (SAGA_EVERY, self._saga),
                (ARTIFACT_EVERY, self._artifact),
                (MISFIT_EVERY, self._misfit),
                (BURST_EVERY, self._burst),
                (SPENDING_EVERY, partial(spending.spend, self._api)),
                (LONE_EVERY, lambda _: self._publish([self._event("lone")])),
                (TALK_EVERY, lambda number: talk(self._api, f"talk-{number}")),
                (ASK_EVERY, partial(protocols.ask_by_mcp, self._api)),
                (ASK_EVERY, partial(protocols.ask_by_a2a, self._public)),
            ):
                self._group.create_task(self._now_and_then(make, every * self._bulk, handoffs))
            erase = partial(self._erasures.erase_one, self.moved)
            self._group.create_task(self._now_and_then(erase, erasure_every, handoffs))
            await asyncio.wait(publishers)
            following.cancel()

    async def _follow_backlog(self) -> None:
        while True:
            made, listing = self.made, await self._api.get("/v1/subscriptions")
            self._worked_off = made - sum(it["backlog"] + it["in_flight"] for it in listing["subscriptions"])
            await asyncio.sleep(0.25)

    async def _now_and_then(self, make: Any, every: int, handoffs: int) -> None:
        for number in range(handoffs // every):
            await self.reaches(number * every)
            self._group.create_task(make(number)).add_done_callback(lambda _: self.moved.set())

    async def reaches(self, handoffs: int) -> None:
        while self.made < handoffs:  # noqa: ASYNC110
            await asyncio.sleep(0.03)

    async def _publish_until(self, handoffs: int) -> None:
        while self._planned < handoffs:
            if self._planned < min(self.allowed, self._worked_off + MOST_BACKLOG):
                size = self._chance.choice((1, 10, 40 * self._bulk, 40 * self._bulk))
                kinds = self._chance.choices(list(MIX), list(MIX.values()), k=size)
                events = [self._event(kind) for kind in kinds]
                # A debounced event may never be handed over.
                count = sum((kind != "debounced") + (kind in workload.WITH_EFFECTS) for kind in kinds)
                self._planned += count
                await self._publish(events)
                self.made += count
                if next(self._batches) % REPUBLISH_EVERY == 0:
                    self._group.create_task(self._publish(events, after=self._chance.uniform(0, 2)))
            await asyncio.sleep(self._chance.uniform(0.02, 0.2))

    async def publish_extra(self) -> None:
        """For a fault that must meet deliveries, however long it has waited for its turn."""
        await self._publish([self._event(kind) for kind in self._chance.choices(list(MIX), list(MIX.values()), k=40)])

    async def write_ballast(self) -> None:
        """Fills the journal and not Redis, so that snapshots are frequent. Each record takes several pieces."""
        for number in itertools.count():
            path, body = f"/v1/state/{workload.BALLAST}/key", {"value": f"{number:08}" * (BALLAST_BYTES // 8)}
            await self._api.call("ballast", path, body, method="PUT", keep=lambda _: None)
            await asyncio.sleep(0.25)

    def _event(self, kind: str) -> dict[str, Any]:
        number = next(self._numbers)
        event = {"type": f"chaos.{kind}", "id": f"{kind}-{number}", "data": number}
        if subjects := workload.SUBJECTS.get(kind):
            event["subject"] = f"s{self._chance.randrange(subjects)}"
        if self._chance.random() < PRIORITISED:
            event["priority"] = self._chance.randrange(10)
        if self._chance.random() < DELAYED:
            event["notbefore"] = "500ms"
        return event

    async def _publish(self, events: list[dict[str, Any]], after: float = 0) -> None:
        await asyncio.sleep(after)
        await self._api.publish(events)
        self.moved.set()

    async def _burst(self, _: int) -> None:
        """One tenant has far more ready than it may have out."""
        tenants = [*["large"] * 3 * workload.TENANT_LIMIT, *self._chance.choices(("small", "tiny"), k=5)]
        await self._publish([self._event("fair") | {"tenant": it, "subject": it} for it in tenants])

    async def _misfit(self, number: int) -> None:
        event = {"type": "chaos.called", "id": f"misfit-{number}", "data": 0.5}
        await self._api.call("misfit", "/v1/events", event, args={"id": event["id"]})

    async def _job(self, number: int) -> None:
        id = f"job-{number}"
        self._group.create_task(self._provider.run_job(id, list(FATES)[number % len(FATES)]))
        if number % 3:
            await self._api.call("register", "/v1/jobs", workload.job(id), args={"id": id}, keep=lambda _: None)
        else:
            await self._publish([{"type": "chaos.parking", "id": id}])

    async def _run(self, number: int) -> None:
        await self._submit("submit", {"id": f"run-{number}", "tasks": workload.TASKS})

    async def _submit(self, op: str, run: dict[str, Any]) -> None:
        if (await self._api.call(op, "/v1/runs", run, args={"id": run["id"]}, keep=lambda _: None)).ok:
            self.runs.append(run["id"])

    async def _flow(self, number: int) -> None:
        """Two signals come before their steps. One that is logged before the flow's own event must match none."""
        name = f"flow-{number}"
        too_soon, *early = ({"type": "chaos.plain", "id": f"{name}.{it}", "subject": name} for it in range(3))
        if number % 2:
            await self._submit("submit_flow", {"id": name, "tasks": {"flow": {"to": "flows", "subject": name}}})
            await self._publish(early)
        else:
            await self._publish([too_soon, {"type": "chaos.flows", "id": name, "subject": name}, *early])

    async def _saga(self, number: int) -> None:
        id, fails = f"saga-{number}", number % 2 == 0
        await self._submit("submit_saga", workload.saga(id, fails))
        if not fails:
            await asyncio.sleep(self._chance.uniform(0, 1))
            await self._api.call("cancel", f"/v1/runs/{id}/cancel", args={"id": id}, keep=lambda _: None)

    async def _artifact(self, _: int) -> None:
        content = self._chance.randbytes(self._chance.choice((100, 20_000, 300_000)))
        args = {"digest": hashlib.sha256(content).hexdigest()}
        reply = await self._api.call("upload", "/v1/artifacts", content, args=args, keep=lambda reply: reply["uri"])
        if reply.ok:
            await self._publish([self._event("plain") | {"artifacts": [reply.body["uri"]]}])
