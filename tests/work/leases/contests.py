"""Leases, once and budgets share one kind of line. Each is wrapped here as a thing that one caller can have."""

import asyncio

import pytest

from tests.harness.waiting import eventually


class Contest:
    def __init__(self, fleet):
        self.fleet = fleet

    async def prepare(self, sidecar):
        pass

    async def ask(self, sidecar, headers=None, **terms):
        return await sidecar.post(self.path, self.terms | terms, headers=headers)

    async def give_back(self, sidecar, grant):
        return await sidecar.post(f"{self.path}/release", {"token": grant["token"]})

    async def waiting(self):
        async with self.fleet.redis_client() as redis:
            return await redis.zcard(self.fleet.key(f"line:{self.kind}:it"))

    async def until_waiting(self, count):
        async def matches():
            return await self.waiting() == count

        await eventually(matches, 30)

    async def line_up(self, sidecar, count=1, **options):
        """Tasks for callers that are now in the line."""
        before = await self.waiting()
        tasks = [asyncio.create_task(self.ask(sidecar, wait=55, **options)) for _ in range(count)]
        await self.until_waiting(before + count)
        return tasks


class Lease(Contest):
    kind, script, path, terms, refusal = "lease", "acquire_lease", "/v1/leases/it", {"ttl": "5m"}, 409


class Once(Contest):
    kind, script, path, terms, refusal = "once", "claim_once", "/v1/once/it", {}, 409


class Budget(Contest):
    kind, script, path, terms, refusal = "budget", "take_budget", "/v1/budgets/it/take", {}, 429

    async def prepare(self, sidecar):
        (await sidecar.put("/v1/budgets/it", {"limits": {"requests": {"rate": 1, "per": "30d"}}})).ok()

    async def give_back(self, sidecar, grant):
        return await sidecar.post("/v1/budgets/it/settle", {"ticket": grant["ticket"], "cost": {"requests": 0}})


KINDS = [Lease, Once, Budget]
each_kind = pytest.mark.parametrize("kind", KINDS)


async def prepared(kind, fleet, sidecar):
    contest = kind(fleet)
    await contest.prepare(sidecar)
    return contest


async def all_taken(fleet, sidecar):
    """One contest of each kind, with the grant that `sidecar` has of it."""
    contests = [await prepared(kind, fleet, sidecar) for kind in KINDS]
    return {contest: (await contest.ask(sidecar)).ok() for contest in contests}
