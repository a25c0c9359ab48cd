"""Seeded random walks, in which every answer and every status must be the reference model's."""

import random
from itertools import count

import pytest

from sidecar.messaging.queues.service import Queues
from tests.harness.waiting import eventually
from tests.messaging.queues.flow.model import MAX_ATTEMPTS, Item, Queue
from tests.messaging.queues.flow.steps import expire, put_budget

STEPS = 300


class Walk:
    def __init__(self, seed, sidecars):
        self.chance = random.Random(seed)
        self.sidecars = sidecars
        self.queue = Queue()
        self.numbers = count()

    @property
    def sidecar(self):
        return self.chance.choice(self.sidecars)

    def pick(self, items):
        return self.chance.choice(items) if items else None

    async def publish(self):
        subject, priority = self.pick(["a", "a", "b", "c", None]), self.pick([0, 5, 5, 9])
        item = Item(f"e{next(self.numbers)}", subject, priority, notbefore=self.chance.random() < 0.01)
        event = {"id": item.id, "subject": subject, "priority": priority, "notbefore": "1h" if item.notbefore else None}
        reply = await self.sidecar.post("/v1/events", {"type": "job.ready", **event})
        assert reply.status == (429 if self.queue.is_full else 202)
        if reply.status == 202:
            self.queue.add(item)

    async def next(self):
        most = self.pick([1, 2, 5])
        expected, deliveries = self.queue.claim(most), await self.sidecar.next(max=most)
        assert [(it["event"]["id"], it["attempt"]) for it in deliveries] == [(i.id, i.attempts + 1) for i in expected]
        for item, delivery in zip(expected, deliveries, strict=True):
            item.delivery = delivery

    async def ack(self):
        if item := self.pick([item for item in self.queue.items if item.delivery]):
            await self.sidecar.ack(item.delivery)
            self.queue.ack(item)

    async def nack(self):
        if item := self.pick(self.queue.claimed):
            outcome = self.pick(["retry", "retry", "busy", "dead"])
            await self.sidecar.nack(item.delivery, outcome=outcome, delay=0)
            self.queue.fail(item, outcome)

    async def expire(self):
        if item := self.pick(self.queue.claimed):
            await expire(self.sidecar, item.delivery)
            self.queue.fail(item, "expired")

    async def extend(self):
        if item := self.pick([item for item in self.queue.items if item.delivery and not item.claimed]):
            reply = await self.sidecar.settle("extend", item.delivery)
            assert reply.status == (200 if self.queue.resume(item) else 409)
            # The attempt that had been counted as lost goes on.
            item.attempts -= item.claimed

    async def retry_dead(self):
        if self.queue.dead:
            (await self.sidecar.post(f"/v1/dead/{(await self.sidecar.dead())[0]['id']}/retry")).ok()
            self.queue.add(self.queue.dead.pop(0))

    async def pause(self):
        self.queue.paused = self.chance.random() < 0.2
        (await self.sidecar.post(f"/v1/subscriptions/work/{'pause' if self.queue.paused else 'resume'}")).ok()

    async def change_settings(self):
        queue, budget = self.queue, None
        queue.order = self.pick(["none", "none", "subject", "subject", "strict"])
        queue.max_in_flight, queue.max_backlog = self.pick([1, 3, 1000, 1000]), self.pick([None, None, 6])
        queue.threshold, queue.requests = self.pick([None, None, 2]), self.pick([None, None, 3])
        if not queue.threshold:
            queue.failures, queue.is_open = 0, False
        if queue.requests:
            budget = f"quota{next(self.numbers)}"
            await put_budget(self.sidecar, queue.requests, name=budget)
        await self.sidecar.subscribe(
            order=queue.order,
            max_in_flight=queue.max_in_flight,
            max_backlog=queue.max_backlog,
            max_attempts=MAX_ATTEMPTS,
            budget=budget,
            breaker=queue.threshold and {"failures": queue.threshold, "cooldown": "1h"},
        )
        for sidecar in self.sidecars:
            await sidecar.daemon.services[Queues].subscriptions.definitions.reload()


WEIGHTS = {
    Walk.publish: 5,
    Walk.next: 7,
    Walk.ack: 4,
    Walk.nack: 2,
    Walk.expire: 2,
    Walk.extend: 2,
    Walk.retry_dead: 1,
    Walk.pause: 1,
    Walk.change_settings: 3,
}


@pytest.fixture
async def outbox_is_empty(fleet):
    async with fleet.redis_client() as redis:

        async def is_empty():
            return not await redis.exists(fleet.key("outbox"))

        yield is_empty


@pytest.mark.parametrize("seed", range(6))
async def test_the_queue_does_what_the_model_does(sidecar, other, outbox_is_empty, seed):
    walk = Walk(seed, [sidecar, other])
    steps = [Walk.change_settings, *walk.chance.choices(list(WEIGHTS), list(WEIGHTS.values()), k=STEPS)]
    for step in steps:
        print(step.__name__, walk.queue.order, walk.queue.items)
        await step(walk)
        # An announcement on its way is a gap in the log, which would hold up the next ordered event for a moment.
        await eventually(outbox_is_empty, interval=0.005)
        expected, status = walk.queue.status(), await walk.sidecar.status()
        assert {name: status[name] for name in expected} == expected
