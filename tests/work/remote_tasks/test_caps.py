"""A remote task spends under its run's cap at home."""

import asyncio

from tests.cli.running import Cli
from tests.harness.faults import insist
from tests.harness.waiting import eventually
from tests.work.remote_tasks.shorthands import remote, until_task
from tests.work.runs.graphs import show, submit, take_all, task
from tests.work.spending.calls import Model, ask, cap_run, cap_tenant, refused, tenant, tool, until_spent, usage


async def test_calls_in_two_regions_share_one_cap_which_pauses_and_resumes_remote_tasks(world):
    async with Model() as model:
        fra, sin = await world.start("fra", "sin", **model.settings)
        await asyncio.gather(fra.subscribe(), sin.subscribe())
        await cap_tenant(fra, "acme", 0.5)
        await submit(fra, {"here": task(), "there": remote(max_attempts=1)}, tenant="acme")
        here, there = await fra.take(), await sin.take()

        world.cut("fra", "sin")
        (await ask(sin, there, 60, 10)).ok()
        world.heal()
        await until_spent(fra, 0.1)

        await cap_run(fra, 1)
        await world.settle()
        held = await model.hold(sin, there, "open", 70, 60)
        (await ask(fra, here, 30)).problem(429, "cost_cap_busy")
        (await ask(sin, there, 30)).problem(429, "cost_cap_busy")
        world.cut("fra", "sin")
        (await ask(sin, there, 1)).problem(503)
        model.gates["open"].set()
        (await held).ok()
        await world["fra"].advance("3d")
        await until_spent(fra, 0.8)  # as estimated, for now
        world.heal()
        await until_spent(fra, 0.7)

        assert (await insist(lambda: ask(sin, there, 31))).problem(402, "cost_cap_reached")
        assert (await refused(sin, there, 31))["run"] == "r"
        assert (await show(fra))["capped"]
        await sin.nack(there)
        assert await sin.next() == []
        await sin.until_status(capped=1)
        await cap_run(fra, 2)
        there = await sin.take()
        (await ask(sin, there, 31)).ok()
        await tool(sin, there, 0.04)
        await sin.ack(there)

        done = await until_task(fra, "there", state="done", attempt=1)
        assert (done["usage"]["usd"], done["usage"]["calls"]) == (1.05, 3)
        assert ((await tenant(fra, "acme"))["spent"], (await tenant(sin, "acme"))["spent"]) == (0, 1.05)
        assert [it["usd"] for it in await usage(sin)] == [1.05]


async def test_a_killed_sidecars_call_is_charged_at_home_and_a_cap_reached_there_holds_remote_work(world):
    async with Model() as model:
        fra, sin = await world.start("fra", "sin", **model.settings)
        await asyncio.gather(fra.subscribe(), sin.subscribe())
        doomed = await world["sin"].spawn("plain", **model.settings)
        await submit(fra, {"here": task(), "there": remote()}, max_cost=1)
        here, there = await fra.take(), (await take_all(doomed, 1))["there"]
        held = await model.hold(doomed, there, "open", 70)
        doomed.kill()
        await asyncio.gather(held, return_exceptions=True)
        model.gates["open"].set()

        async def is_charged():
            await world["sin"].advance("1m")
            return (await show(fra))["usage"]["usd"] == 0.7

        await eventually(is_charged)
        await refused(fra, here, 31)
        await world.settle()
        await world["sin"].advance("1h")
        assert await sin.next() == []
        await cap_run(fra, 1.01)
        (await ask(sin, await sin.take(), 31)).ok()
        await until_spent(fra, 1.01)


async def test_a_reservation_whose_reply_is_lost_costs_nothing_and_frees_the_cap(world):
    async with Model() as model:
        fra, sin = await world.start("fra", "sin", **model.settings)
        await sin.subscribe()
        await submit(fra, {"there": remote()}, max_cost=1)
        there = await sin.take()

        async def reserved():
            async with world["fra"].redis_client() as redis:
                return await redis.hlen(world["fra"].key("reservations"))

        world.links["sin", "fra"].is_deaf = True
        asking = asyncio.create_task(ask(sin, there, 90))
        await eventually(reserved)
        world.cut("fra", "sin")
        (await asking).problem(503)
        world.links["sin", "fra"].is_deaf = False
        await world["fra"].advance("1h")
        await until_spent(fra, 0.9)  # as estimated, for now

        world.heal()
        await until_spent(fra, 0)
        (await insist(lambda: ask(sin, there, 100))).ok()
        await until_spent(fra, 1)


async def test_the_call_that_sets_a_cap_names_the_regions_where_it_is_not_yet_in_force(world, tmp_path):
    async with Model() as model:
        fra, sin = await world.start("fra", "sin", **model.settings)
        await sin.subscribe()
        await submit(fra, {"there": remote()})
        there = await sin.take()
        await world.settle()

        world.links["fra", "sin"].block()
        assert (await cap_run(fra, 1))["regions_pending"] == ["sin"]
        cli = Cli(tmp_path)
        try:
            assert "not be in force in sin" in (await cli.run("run", "cap", "r", "1", "--url", fra.url)).err
        finally:
            await cli.close()

        world.heal()

        async def is_in_force():
            return "regions_pending" not in await cap_run(fra, 1)

        await eventually(is_in_force)
        await refused(sin, there, 101)
