"""Seeded random walks, checked step by step against a plain model. Only refunds refill these buckets."""

import asyncio
import random

import pytest

from tests.messaging.budgets.calls import ask, define, line_up, path, settle, show, until_waiting


class Walk:
    def __init__(self, sidecars, chance):
        self.sidecars, self.chance = sidecars, chance
        self.bursts = {"requests": 10, "tokens": 20}
        self.levels = dict(self.bursts)
        self.is_paused = False
        self.line = []  # (priority, cost, task), the next to be served first
        self.open, self.settled = {}, []

    @property
    def anyone(self):
        return self.chance.choice(self.sidecars)

    def some_cost(self):
        return {dimension: self.chance.randint(0, 6) for dimension in self.bursts if self.chance.random() < 0.8}

    def can_afford(self, cost):
        return not self.is_paused and all(not amount or amount <= self.levels[it] for it, amount in cost.items())

    def may_have_room(self, cost):
        refunds = {it: sum(taken.get(it, 0) for taken in self.open.values()) for it in cost}
        return all(not amount or amount <= self.levels[it] + refunds[it] for it, amount in cost.items())

    def charge(self, cost):
        self.levels = {it: min(self.bursts[it], level - cost.get(it, 0)) for it, level in self.levels.items()}

    def grant(self, cost, reply):
        self.charge(cost)
        assert reply.ok()["remaining"] == self.levels
        self.open[reply.json["ticket"]] = cost

    async def take(self):
        cost, priority = self.some_cost(), self.chance.choice([0, 5, 5, 9])
        reply = await ask(self.anyone, cost=cost, priority=priority)
        if self.can_afford(cost) and (not self.line or priority > self.line[0][0]):
            self.grant(cost, reply)
            return
        reply.problem(429, "budget_exhausted")
        if not self.may_have_room(cost):
            (await ask(self.anyone, cost=cost, priority=priority, wait=300)).problem(429)
        elif len(self.line) < 5:
            self.line.append((priority, cost, await line_up(self.anyone, cost=cost, priority=priority)))
            self.line.sort(key=lambda waiter: -waiter[0])

    async def settle(self):
        if self.open:
            ticket = self.chance.choice(list(self.open))
            taken = self.open.pop(ticket)
            used = self.some_cost() if self.chance.random() < 0.2 else dict.fromkeys(taken, 0)
            self.charge({it: amount - taken.get(it, 0) for it, amount in used.items()})
            assert (await settle(self.anyone, ticket, **used)).ok() == {"duplicate": False, "remaining": self.levels}
            self.settled.append(ticket)

    async def settle_again(self):
        if self.settled:
            assert (await settle(self.anyone, self.chance.choice(self.settled), **self.some_cost())).ok()["duplicate"]

    async def leave(self):
        if self.line:
            self.line.pop(self.chance.randrange(len(self.line)))[2].cancel()

    async def pause_or_resume(self):
        self.is_paused = self.chance.random() < 0.3
        verb, body = ("pause", {"for": "1h"}) if self.is_paused else ("resume", {})
        (await self.anyone.post(path(verb=verb), body)).ok()

    async def redefine(self):
        self.bursts = {dimension: self.chance.randint(8, 30) for dimension in self.bursts}
        self.charge({})
        await define(self.anyone, **self.bursts)

    async def start_afresh(self):
        """Or what has been spent for good would soon be everything."""
        await self.anyone.delete(path())
        for _, _, task in self.line:
            (await task).problem(404)
        self.line, self.open, self.levels, self.is_paused = [], {}, dict(self.bursts), False
        await define(self.anyone, **self.bursts)

    async def step(self):
        steps = [self.take, self.settle, self.settle_again, self.leave, self.pause_or_resume, self.redefine]
        await self.chance.choices(steps, [9, 7, 1, 1, 2, 1])[0]()
        while self.line and (self.can_afford(self.line[0][1]) or not self.may_have_room(self.line[0][1])):
            _, cost, task = self.line.pop(0)
            if self.can_afford(cost):
                self.grant(cost, await asyncio.wait_for(task, 20))
            else:
                (await asyncio.wait_for(task, 20)).problem(429)
        await until_waiting(self.anyone, len(self.line))
        assert (await show(self.anyone))["remaining"] == self.levels


@pytest.mark.parametrize("seed", range(4))
async def test_a_budget_behaves_like_its_model(sidecar, other, seed):
    walk = Walk([sidecar, other], random.Random(seed))
    await walk.start_afresh()

    for _ in range(4):
        for _ in range(40):
            await walk.step()
        await walk.start_afresh()
