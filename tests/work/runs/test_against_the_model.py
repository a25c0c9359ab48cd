"""Seeded random graphs with `when`, races and undos, which are worked, retried and forked beside a plain model."""

import asyncio
import itertools
import random
from collections import Counter

import aiohttp

from tests.harness.waiting import eventually
from tests.work.runs.graphs import fork, show, submit
from tests.work.runs.model import Run, random_tasks


class Story:
    """One graph's life. Each call goes to any of the sidecars, and is repeated if that one is killed."""

    def __init__(self, seed, sidecars, happened):
        self.rng, self.sidecars, self.happened = random.Random(seed), sidecars, happened
        self.queue, self.numbers = f"q{seed}", itertools.count()
        self.steady, self.held = sidecars[0], {}

    def new_name(self):
        return f"{self.queue}-{next(self.numbers)}"

    def tasks(self, count, earlier=()):
        tasks = random_tasks(self.rng, f"{self.new_name()}.", count, earlier)
        for task in tasks.values():
            task["to"] = self.queue
            if self.has_undos and self.rng.random() < 0.4:
                task["undo"] = {"to": self.queue}
        return tasks

    async def post(self, path, body):
        headers = {"Idempotency-Key": self.new_name()}
        try:
            reply = await self.rng.choice(self.sidecars).post(path, body, headers=headers)
            if reply.status != 503:
                return reply
        except aiohttp.ClientError:
            self.happened["repeat"] += 1
        return await self.steady.post(path, body, headers=headers)

    async def delivery(self, run_id, name):
        async def has_it():
            if (run_id, name) not in self.held:
                for it in await self.steady.next(self.queue, max=100, wait=1):
                    self.held[it["event"]["run"], it["event"]["task"]] = it
            return self.held.pop((run_id, name), None)

        return await eventually(has_it, timeout=30, interval=0)

    async def compare(self, run):
        async def agrees():
            view = await show(self.steady, run.id)
            states = {name: it["state"].replace("running", "ready") for name, it in view["tasks"].items()}
            assert (states, view["state"]) == (run.states, run.state()), (self.queue, run.tasks)
            assert sum(view["counts"].values()) == len(states)
            assert view["counts"]["done"] == len(run.done)
            return view

        # What a killed sidecar left on the run's work list takes a timer.
        for _ in range(100):
            try:
                return await agrees()
            except AssertionError:
                await asyncio.sleep(0.1)
        return await agrees()

    async def work(self, run):
        while (view := await self.compare(run))["state"] == "running":
            if run.named("failed") and self.rng.random() < 0.1:
                await self.retry(run)
                continue
            name = self.rng.choice(run.named("ready"))
            delivery, task = await self.delivery(run.id, name), run.tasks[name]
            done, lost = run.inputs[name]
            assert delivery["results"] == {need: need for need in delivery["results"]}
            assert done >= set(delivery["results"])
            assert len(delivery["results"]) >= min(len(done), run.quorum(name))
            assert set(delivery.get("errors", ())) == (lost if "when" in task else set())
            if self.rng.random() < 0.2:
                (await self.post(f"/v1/deliveries/{delivery['id']}/nack", {"outcome": "dead"})).ok()
                run.end(name, "failed")
                continue
            added = self.tasks(2, list(run.tasks)) if self.rng.random() < 0.12 else {}
            (await self.post(f"/v1/deliveries/{delivery['id']}/ack", {"result": name, "tasks": added})).ok()
            run.add(added, name)
            run.end(name, "done")
        self.happened.update([view["state"], *run.states.values()])
        return view

    async def retry(self, run):
        some = self.rng.sample(run.named("failed"), 1) if self.rng.random() < 0.5 else None
        (await self.post(f"/v1/runs/{run.id}/retry", {"tasks": some})).ok()
        run.retry(some or run.named("failed"))
        self.happened["retry"] += 1

    async def undo(self, run, undo_id):
        order = run.to_undo()
        for number, name in enumerate(order):
            delivery = await self.delivery(undo_id, name)
            view = await show(self.steady, undo_id)
            assert (view["counts"]["done"], view["counts"]["waiting"]) == (number, len(order) - number - 1)
            assert delivery["results"] == {name: name}
            (await self.post(f"/v1/deliveries/{delivery['id']}/ack", {})).ok()
            self.happened["undo"] += 1
        assert (await show(self.steady, undo_id, wait=20))["state"] == "done"

    async def tell(self):
        await self.steady.subscribe(self.queue, [], ack_timeout="10m")
        self.has_undos = self.rng.random() < 0.5
        run = Run(self.new_name(), self.tasks(10))
        await submit(self.steady, run.tasks, run.id)
        for _ in range(3):
            view = await self.work(run)
            assert bool(view["undo"]) == bool(run.to_undo())
            if view["undo"]:
                await self.undo(run, view["undo"])
            elif view["state"] == "failed" and run.named("failed") and self.rng.random() < 0.7:
                await self.retry(run)
                continue
            starts, id = self.rng.sample(list(run.tasks), self.rng.choice([0, 1, 2])), self.new_name()
            await fork(self.steady, starts, id, run.id)
            run = run.fork(id, starts + run.to_undo())
            self.happened["fork"] += 1
        await self.compare(run)


async def test_runs_do_as_the_model_does_although_a_sidecar_is_killed(fleet):
    steady, doomed = await fleet.start(tick=0.3), await fleet.spawn(tick=0.3)
    happened = Counter()

    async def kill_twice():
        for forks in (3, 15):
            await eventually(lambda forks=forks: happened["fork"] >= forks, timeout=60, interval=0.002)
            doomed.kill()
            await eventually(lambda: happened["repeat"])
            doomed.launch()
            await doomed.until_ready()

    async with asyncio.TaskGroup() as group:
        group.create_task(kill_twice())
        for seed in range(30):
            group.create_task(Story(seed, [steady, doomed], happened).tell())

    assert set(happened) == {"done", "failed", "skipped", "cancelled", "retry", "undo", "fork", "repeat"}
