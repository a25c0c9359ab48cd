"""Seeded random graphs, worked by concurrent agents that fail, repeat themselves and lose their sidecars."""

import asyncio
import random
from collections import Counter

import aiohttp
import pytest

from tests.harness.faults import back_in_service, back_up, insist, restore
from tests.harness.waiting import eventually
from tests.work.runs.graphs import show


class Model:
    """A graph, which of its tasks are doomed to fail, and what must come of that."""

    def __init__(self, rng, size):
        self.tasks = {}
        for number in range(size):
            name, earlier = f"t{number}", list(self.tasks)
            needs = rng.sample(earlier, min(len(earlier), rng.choice([0, 1, 1, 2, 3, 5])))
            self.tasks[name] = {"to": rng.choice("ab"), "needs": needs}
            if len(needs) > 1 and rng.random() < 0.3:
                self.tasks[name]["quorum"] = rng.randint(1, len(needs))
        # The last few are added by an ack, of a task that is sure to be done.
        self.late = {name: self.tasks[name] for name in list(self.tasks)[-size // 5 :]}
        self.doomed = {name for name in self.tasks if name != "t0" and rng.random() < 0.1}

    def quorum(self, name):
        return self.tasks[name].get("quorum", len(self.tasks[name]["needs"]))

    def states(self):
        states = {}
        for name, task in self.tasks.items():
            can_start = sum(states[need] == "done" for need in task["needs"]) >= self.quorum(name)
            states[name] = "skipped" if not can_start else "failed" if name in self.doomed else "done"
        return states

    def verdict(self):
        needed = {need for task in self.tasks.values() for need in task["needs"]}
        return (
            "done" if all(state == "done" for name, state in self.states().items() if name not in needed) else "failed"
        )


class Agents:
    def __init__(self, rng, models):
        self.rng, self.models = rng, models
        self.seen = []

    async def work(self, sidecars, queue):
        while True:
            try:
                reply = await self.rng.choice(sidecars).post(f"/v1/subscriptions/{queue}/next", wait=1, ttl=1.5)
                for delivery in reply.json.get("deliveries", []):
                    await self.handle(sidecars, delivery)
                if reply.status != 200:
                    await asyncio.sleep(0.05)
            except aiohttp.ClientError:
                await asyncio.sleep(0.05)

    async def handle(self, sidecars, delivery):
        self.seen.append(delivery)
        model, name, luck = self.models[delivery["event"]["run"]], delivery["event"]["task"], self.rng.random()
        ack = {
            "result": name,
            "emit": [{"type": "finished", "subject": name}],
            "tasks": model.late if name == "t0" else None,
        }
        if luck < 0.03:
            return  # as if the agent had died
        if luck < 0.2:
            calls = [("nack", {"delay": 0})]
        elif name in model.doomed:
            calls = [("nack", {"outcome": "dead"})]
        else:
            calls = [("ack", ack)] * self.rng.choice([1, 1, 3])
        replies = await asyncio.gather(
            *(self.rng.choice(sidecars).settle(verb, delivery, body) for verb, body in calls)
        )
        assert {reply.status for reply in replies} <= {200, 409, 503}


async def start_runs(seed, sidecars, count=4, size=30):
    rng = random.Random(seed)
    models = {f"r{number}": Model(rng, size) for number in range(count)}
    for queue in "ab":
        await sidecars[0].subscribe(queue, [], max_attempts=1000)
    for id, model in models.items():
        tasks = {name: task for name, task in model.tasks.items() if name not in model.late}
        (await sidecars[0].post("/v1/runs", {"id": id, "tasks": tasks})).ok(201)
    return Agents(rng, models)


async def assert_as_modelled(sidecar, agents):
    for id, model in agents.models.items():
        run = (await insist(lambda id=id: sidecar.get(f"/v1/runs/{id}", wait=50), timeout=60)).ok()
        assert {name: task["state"] for name, task in run["tasks"].items()} == model.states()
        assert run["state"] == model.verdict()
        assert +Counter(run["counts"]) == Counter(model.states().values())
        done = sorted(name for name, state in model.states().items() if state == "done")

        async def has_each_once(id=id, done=done):
            return sorted(event["subject"] for event in await sidecar.events(types="finished", run=id)) == done

        await eventually(has_each_once)
    for delivery in agents.seen:
        model, name = agents.models[delivery["event"]["run"]], delivery["event"]["task"]
        assert len(delivery["results"]) >= model.quorum(name)
        assert delivery["results"] == {need: need for need in model.tasks[name]["needs"] if need in delivery["results"]}


async def assert_clocks_agree(sidecar, agents):
    runs = {id: await show(sidecar, id) for id in agents.models}
    for delivery in agents.seen:
        tasks = runs[delivery["event"]["run"]]["tasks"]
        merged = {entry for need in delivery["results"] for entry in tasks[need]["clock"].split(",")}
        assert set(filter(None, delivery["event"]["clock"].split(","))) == merged
        assert all(f"{need}:1" in merged for need in delivery["results"])


@pytest.fixture
async def workers():
    tasks = []
    yield tasks
    for task in tasks:
        task.cancel()
    ends = await asyncio.gather(*tasks, return_exceptions=True)
    assert [end for end in ends if not isinstance(end, asyncio.CancelledError)] == []


@pytest.mark.parametrize("seed", [1, 2, 3])
async def test_runs_end_as_modelled_although_sidecars_are_killed(fleet, workers, seed):
    steady, doomed = await fleet.start(tick=0.3), await fleet.spawn(tick=0.3)
    agents = await start_runs(seed, [steady])
    workers += [asyncio.create_task(agents.work([steady, doomed], queue)) for queue in "ab" * 4]

    for seen in (15, 50):
        await eventually(lambda seen=seen: len(agents.seen) >= seen, timeout=60, interval=0.002)
        doomed.kill()
        doomed.launch()
        await doomed.until_ready()

    await assert_as_modelled(steady, agents)
    await assert_clocks_agree(steady, agents)
    for id in agents.models:
        ends = Counter(event["task"] for event in await steady.events(types="sidecar.task.*", run=id))
        assert set(ends.values()) == {1}


async def test_a_retry_brings_every_run_to_its_end(fleet, workers):
    sidecars = [await fleet.start() for _ in range(2)]
    agents = await start_runs(4, sidecars)
    workers += [asyncio.create_task(agents.work(sidecars, queue)) for queue in "ab" * 4]
    await assert_as_modelled(sidecars[0], agents)
    failed = [id for id, model in agents.models.items() if model.verdict() == "failed"]
    assert failed

    for id in failed:
        agents.models[id].doomed.clear()
        (await sidecars[1].post(f"/v1/runs/{id}/retry")).ok()

    await assert_as_modelled(sidecars[0], agents)


async def test_runs_end_although_redis_is_rolled_back_in_the_middle(own_fleet, workers):
    sidecars = [await own_fleet.start(tick=0.3) for _ in range(2)]
    agents = await start_runs(5, sidecars)
    workers += [asyncio.create_task(agents.work(sidecars, queue)) for queue in "ab" * 4]
    await eventually(lambda: len(agents.seen) >= 15, interval=0.002)
    copy = await back_up(own_fleet.redis)
    seen = len(agents.seen)
    await eventually(lambda: len(agents.seen) >= seen + 30, interval=0.002)

    await restore(own_fleet.redis, copy)

    await back_in_service(*sidecars)
    await assert_as_modelled(sidecars[0], agents)
