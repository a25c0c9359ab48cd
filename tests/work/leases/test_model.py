"""Seeded random walks, checked step by step against a plain model."""

import asyncio
import random

import pytest

from tests.work.leases.calls import acquire, line_up, path, release, renew, show, until_waiting


class Walk:
    def __init__(self, sidecars, chance):
        self.sidecars, self.chance = sidecars, chance
        self.permits = None
        self.holders, self.line, self.ended = [], [], [{"token": "never granted"}]
        self.highest_fence = 0

    @property
    def anyone(self):
        return self.chance.choice(self.sidecars)

    def admit(self, grants):
        assert all(grant["fence"] > self.highest_fence for grant in grants)
        self.holders += grants
        self.highest_fence = max((grant["fence"] for grant in grants), default=self.highest_fence)

    async def end(self, *grants):
        self.ended += grants
        self.holders = [grant for grant in self.holders if grant not in grants]
        room = self.permits - len(self.holders) if self.permits else 0
        served, self.line = self.line[:room], self.line[room:]
        self.admit(await asyncio.wait_for(asyncio.gather(*served), 20))
        self.permits = self.permits if self.holders else None

    async def arrive(self):
        permits = self.permits if self.permits and self.chance.random() < 0.9 else self.chance.randint(1, 3)
        if self.permits not in (None, permits):
            (await self.anyone.post(path(), {"permits": permits})).problem(400)
        elif len(self.holders) < permits:
            self.permits = permits
            self.admit([await acquire(self.anyone, permits=permits)])
        else:
            (await self.anyone.post(path(), {"permits": permits})).problem(409, "lease_held")
            self.line.append(await line_up(self.anyone, permits=permits))

    async def leave(self):
        if self.line:
            self.line.pop(self.chance.randrange(len(self.line))).cancel()
            await until_waiting(self.anyone, len(self.line))

    async def release(self):
        grant = self.chance.choice([*self.holders, self.ended[-1]])
        assert await release(self.anyone, grant) == (grant in self.holders)
        await self.end(grant)

    async def renew(self):
        grant = self.chance.choice([*self.holders, self.chance.choice(self.ended)])
        assert (await renew(self.anyone, grant)).status == (200 if grant in self.holders else 409)

    async def expire(self):
        if self.holders:
            grant = self.chance.choice(self.holders)
            (await renew(self.anyone, grant, ttl="1ms")).ok()
            await asyncio.sleep(0.003)
            await self.end(grant)

    async def break_open(self):
        assert (await self.anyone.delete(path())).ok()["broken"] == len(self.holders)
        await self.end(*self.holders)

    async def step(self):
        steps = [self.arrive, self.leave, self.release, self.renew, self.expire, self.break_open]
        await self.chance.choices(steps, [9, 1, 4, 2, 2, 1])[0]()
        state = await show(self.anyone)
        assert {it["fence"] for it in state["holders"]} == {grant["fence"] for grant in self.holders}
        assert (state["permits"], state["waiting"]) == (self.permits, len(self.line))


@pytest.mark.parametrize("seed", range(4))
async def test_a_lease_behaves_like_its_model(sidecar, other, seed):
    walk = Walk([sidecar, other], random.Random(seed))

    for _ in range(150):
        await walk.step()

    for waiter in walk.line:
        waiter.cancel()
