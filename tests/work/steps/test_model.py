"""Random histories of one piece of work, held against a plain model of its steps."""

import random
from dataclasses import dataclass

import pytest

from tests.harness.waiting import eventually
from tests.work.runs.graphs import submit, task
from tests.work.steps.calls import STARTED, SUSPENDED, call, states, step, until_nothing_is_kept

NAMES = "abcdef"


@dataclass
class Step:
    kind: str
    about: object = None  # an event's type, or a group's members
    state: str = "waiting"
    result: object = None
    due: int | None = None
    rank: int = 0


class Model:
    """At most one event step is open at a time, and times differ, so that nothing in it is a race."""

    def __init__(self):
        self.steps, self.events, self.now, self.ends = {}, [], 0, 0

    def open(self, *kinds):
        return {name: it for name, it in self.steps.items() if it.state == "waiting" and it.kind in kinds}

    def end(self, name, state="done", result=None):
        self.ends += 1
        it = self.steps[name]
        it.state, it.result, it.rank = state, result, self.ends
        for group_name, group in reversed(self.open("all", "any").items()):
            if name in group.about and group.state == "waiting":
                self.decide(group_name)

    def decide(self, name):
        it = self.steps[name]
        if it.kind == "event":
            had = [other.result for other in self.steps.values() if other.kind == "event"]
            if free := [id for id, kind in self.events if kind == it.about and id not in had]:
                self.end(name, result=free[0])
        elif it.kind in ("all", "any"):
            ended = sorted((self.steps[member].rank, member) for member in it.about if self.steps[member].rank)
            if it.kind == "any" and ended:
                self.end(name, result=ended[0][1])
            elif len(ended) == len(it.about):
                self.end(name)

    def advance(self):
        """To the next time that is due. Returns how far that is."""
        due, name = min((it.due, name) for name, it in self.open("sleep", "event", "all", "any").items() if it.due)
        self.end(name, "done" if self.steps[name].kind == "sleep" else "timed_out")
        step, self.now = due - self.now, due
        return step

    def forget(self, name):
        if self.steps.pop(name, None):
            for group_name, group in self.open("all", "any").items():
                if name in group.about:
                    self.forget(group_name)


class History:
    def __init__(self, fleet, sidecar, seed):
        self.fleet, self.sidecar, self.chance, self.model = fleet, sidecar, random.Random(seed), Model()
        self.delivery, self.attempt, self.waits_for = None, 1, None
        self.times = set()

    async def take(self):
        self.delivery, self.waits_for = await self.sidecar.take(), None
        assert self.delivery["attempt"] == self.attempt
        assert states(self.delivery) == {name: it.state for name, it in self.model.steps.items()}

    def some_time(self):
        due = self.chance.choice(sorted(set(range(self.model.now + 100, self.model.now + 20_000, 100)) - self.times))
        self.times.add(due)
        return due

    def new_step(self, name):
        chance, model = self.chance, self.model
        kinds = ["result", "sleep", *["event"] * 2 * (not model.open("event")), *["all", "any"] * bool(model.steps)]
        it = Step(chance.choice(kinds))
        if it.kind == "sleep" or (it.kind != "result" and chance.random() < 0.4):
            it.due = self.some_time()
        body = {"timeout": it.due and it.due - model.now}
        if it.kind == "result":
            body = {"result": chance.choice([None, chance.random(), "x" * 9000])}
        elif it.kind == "sleep":
            body = {"sleep": body["timeout"]}
        elif it.kind == "event":
            it.about = chance.choice("xy")
            body["event"] = {"type": it.about}
        else:
            body[it.kind] = it.about = chance.sample(list(model.steps), chance.randint(1, min(3, len(model.steps))))
        model.steps[name] = it
        model.end(name, result=body["result"]) if it.kind == "result" else model.decide(name)
        return body

    async def take_step(self):
        name, suspend = self.chance.choice(NAMES), self.chance.random() < 0.3
        replayed = name in self.model.steps
        body = {"result": "ignored"} if replayed else self.new_step(name)
        reply, it = await step(self.sidecar, self.delivery, name, suspend=suspend, **body), self.model.steps[name]
        if it.state == "waiting":
            assert reply == (SUSPENDED if suspend else STARTED)
            self.waits_for = name if suspend else None
        else:
            result = reply["result"]["id"] if it.kind == "event" and it.state == "done" else reply["result"]
            assert (reply["state"], result, reply["replayed"]) == (it.state, it.result, replayed)

    async def nack(self):
        names = self.chance.sample(NAMES, self.chance.randint(0, 3))
        forget = self.chance.choice(["last", "none", "all"])
        await self.sidecar.nack(self.delivery, delay=0, forget_steps=names, forget=forget)
        for name in NAMES if forget == "all" else names:
            self.model.forget(name)
        self.attempt += 1
        await self.take()

    async def die(self):
        await self.sidecar.nack(self.delivery, outcome="dead")
        (await self.sidecar.post("/v1/dead/retry", {"subscription": "work"})).ok()
        self.model.steps = {name: it for name, it in self.model.steps.items() if it.state == "done"}
        self.attempt = 1
        await self.take()

    async def publish(self):
        self.model.events.append((f"e{len(self.model.events)}", self.chance.choice("xy")))
        await self.sidecar.publish(self.model.events[-1][1], id=self.model.events[-1][0])
        for name in self.model.open("event"):
            self.model.decide(name)

    async def pass_time(self):
        if any(it.due for it in self.model.open("sleep", "event", "all", "any").values()):
            await self.fleet.advance(self.model.advance())

    async def is_settled(self):
        """Whether the sidecar has caught up with the model."""
        async with self.fleet.redis_client() as redis:
            due = await redis.zcount(self.fleet.key("steps_due"), "-inf", await self.fleet.now() * 1000)
            return not (due or await redis.exists(*map(self.fleet.key, ("looks", "wait_news", "steps_to_clear"))))

    async def go_on(self):
        own = [] if self.waits_for else [*[self.take_step] * 8, self.nack, self.nack, self.die]
        await self.chance.choice([self.publish, self.pass_time, *own])()
        await eventually(self.is_settled, interval=0.005)
        if self.waits_for and self.model.steps[self.waits_for].state != "waiting":
            old = self.delivery
            await self.take()
            (await call(self.sidecar, old, "stale", result=1)).problem(409, "delivery_lost")
        else:
            status = await self.sidecar.status()
            assert (status["suspended"], status["in_flight"]) == ((1, 0) if self.waits_for else (0, 1))


@pytest.mark.parametrize("seed", range(6))
async def test_steps_behave_as_the_model_does(fleet, sidecar, seed):
    await sidecar.subscribe(ack_timeout="300d", max_attempts=1000, order=["none", "strict"][seed // 3])
    await (submit(sidecar, {"a": task()}) if seed % 2 else sidecar.publish())
    history = History(fleet, sidecar, seed)
    await history.take()
    for _ in range(120):
        await history.go_on()
    if seed % 2:
        (await sidecar.post("/v1/runs/r/cancel")).ok()
        await fleet.advance("31d")
    else:
        (await sidecar.delete("/v1/subscriptions/work")).ok()
    await until_nothing_is_kept(fleet)
