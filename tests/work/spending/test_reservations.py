"""Calls side by side do not pass a cap, whichever sidecars they go through and whichever of those die."""

import asyncio
import random
from collections import Counter
from contextlib import suppress

import aiohttp
import pytest

from sidecar.core import timing
from tests.harness.waiting import eventually
from tests.work.archive.moves import keys
from tests.work.runs.graphs import show, submit, task
from tests.work.spending.calls import ask, begin_a_day, cap_run, cap_tenant, tenant, until_spent, usage
from tests.work.steps.calls import step

RUN = {"Run": "r"}


async def until_waiting(fleet):
    await eventually(lambda: keys(fleet, "cap_waited:*"))


async def kill(fleet, victim, calls, survivors=0):
    """Kill a sidecar amid these calls, and move the clock until only the other sidecars' reservations are left."""
    victim.kill()
    for call in calls:
        with suppress(aiohttp.ClientError):
            await call
    due = fleet.key("reservations_due")
    async with fleet.redis_client() as redis:

        async def are_renewed():
            return await redis.zcount(due, (await fleet.now() + 6) * 1000, "+inf") >= survivors

        async def have_run_out():
            await fleet.advance("4s")
            await eventually(are_renewed)
            return await redis.zcard(due) == survivors

        await eventually(have_run_out)


async def test_calls_wait_for_each_other_across_sidecars(fleet, sidecar, model):
    other = await fleet.start("other", tick="1h", **model.settings)
    await submit(sidecar, {"a": task()}, max_cost=1)
    first = await model.hold(sidecar, RUN, "first", 100, 10)
    (await ask(other, RUN, 1)).problem(429, "cost_cap_busy")
    many = [asyncio.create_task(ask((sidecar, other)[n % 2], RUN, 40, 2, wait=40)) for n in range(40)]
    await until_waiting(fleet)
    assert len(model.seen) == 1 and not (await show(sidecar))["capped"]

    # The 26th is the last whose estimate fits beside what is spent.
    model.gates["first"].set()
    (await first).ok()
    assert Counter(it.status for it in await asyncio.gather(*many)) == {200: 26, 402: 14}
    await until_spent(sidecar, 0.62)

    # A higher cap lets a waiting call through at once, and a caller who leaves holds nothing.
    await cap_run(sidecar, 1.01)
    second = await model.hold(sidecar, RUN, "second", 39)
    leaving, waiting = (asyncio.create_task(ask(other, RUN, 30, wait=40)) for _ in range(2))
    (await ask(other, RUN, 1, wait=0.2)).problem(429)
    leaving.cancel()
    (await ask(other, RUN, 1, wait=0.1)).problem(429)
    await cap_run(sidecar, 2)
    (await waiting).ok()
    model.gates["second"].set()
    (await second).ok()
    await until_spent(sidecar, 1.31)
    assert await keys(fleet, "reserv*") == []

    # A sidecar that stops does not keep a call waiting.
    third = await model.hold(sidecar, RUN, "third", 69)
    await fleet.write("DEL", *map(fleet.key, await keys(fleet, "cap_waited:*")))
    waiting = asyncio.create_task(ask(other, RUN, 1, wait=40))
    await until_waiting(fleet)
    await other.daemon.drain()
    (await waiting).problem(503, "draining")
    model.gates["third"].set()
    (await third).ok()


async def test_only_a_dead_sidecars_call_is_charged_as_estimated(fleet, sidecar, model, monkeypatch):
    monkeypatch.setattr(timing, "HOLD_RENEW_SECONDS", 0.05)
    victim = await fleet.spawn("victim", **model.settings)
    await submit(sidecar, {"a": task()}, max_cost=1)
    long = await model.hold(sidecar, RUN, "long", 50, 1)
    await kill(fleet, victim, [await model.hold(victim, RUN, "cut", 30, 1)], survivors=1)
    await until_spent(sidecar, 0.3)
    assert [it["usd"] for it in await eventually(lambda: fleet.audit("usage.estimated"))] == [0.3]

    # One that could not renew for a while, but is alive, has the estimate replaced by the truth.
    monkeypatch.setattr(timing, "HOLD_RENEW_SECONDS", 3600)

    async def has_run_out():
        await fleet.advance("10s")
        return (await show(sidecar))["usage"]["usd"] == 0.8

    await eventually(has_run_out)
    (await ask(sidecar, RUN, 30)).problem(402)
    model.gates["long"].set()
    (await long).ok()
    run = await until_spent(sidecar, 0.31)
    assert (run["usage"]["calls"], run["capped"]) == (2, False)
    assert [(it["usd"], it["calls"]) for it in await usage(sidecar)] == [(0.31, 2)]


@pytest.mark.parametrize("seed", [1, 2])
async def test_random_calls_raises_and_kills_agree_with_plain_arithmetic(fleet, sidecar, model, seed):
    chance = random.Random(seed)
    await begin_a_day(fleet)
    victim = await fleet.spawn("victim", **model.settings)
    caps, spent, open_calls = {"r": 150, "child": 60, "other": 100, "acme": 200}, Counter(), {}
    over = {"r": ("r", "acme"), "child": ("child", "r", "acme"), "other": ("other", "acme")}
    await cap_tenant(sidecar, "acme", caps["acme"] / 100, "day")
    await submit(sidecar, {"a": task()}, tenant="acme", max_cost=caps["r"] / 100)
    child = {"id": "child", "tasks": {"a": {"manual": True}}, "max_cost": caps["child"] / 100}
    await step(sidecar, await sidecar.take(), "s", run=child)
    await submit(sidecar, {"a": {"manual": True}}, "other", tenant="acme", max_cost=caps["other"] / 100)

    async def agrees():
        found = {it: (await show(sidecar, it))["usage"]["usd"] for it in over}
        found["acme"] = (await tenant(sidecar, "acme"))["spent"]
        return found == {it: spent[it] / 100 for it in caps}

    async def end(name):
        call, _, run, _, cents = open_calls.pop(name)
        model.gates[name].set()
        (await call).ok()
        spent.update(dict.fromkeys(over[run], cents))
        await eventually(agrees)

    def expected(run, estimate):
        if any(spent[it] + estimate > caps[it] for it in over[run]):
            return 402
        held = {it: sum(call[3] for call in open_calls.values() if it in over[call[2]]) for it in over[run]}
        return 429 if any(spent[it] + held[it] + estimate > caps[it] for it in over[run]) else 200

    outcomes = Counter()
    for number in range(1, 101):
        roll, run, estimate = chance.random(), chance.choice(list(over)), chance.randint(1, 45)
        if number == 50:
            cut = {name: it for name, it in open_calls.items() if it[1] is victim}
            for name in open_calls.keys() - cut.keys():
                await end(name)
            await kill(fleet, victim, [it[0] for it in cut.values()])
            for _, _, run, estimate, _ in cut.values():
                spent.update(dict.fromkeys(over[run], estimate))
            open_calls, victim, outcomes["cut"] = {}, sidecar, len(cut)
            await eventually(agrees)
        elif roll < 0.25 and open_calls and number not in range(40, 50):
            await end(chance.choice(list(open_calls)))
        elif roll < 0.4:
            name = chance.choice(list(caps))
            caps[name] += estimate * 2
            usd = caps[name] / 100
            await (cap_tenant(sidecar, name, usd, "day") if name == "acme" else cap_run(sidecar, usd, name))
        else:
            through, status = chance.choice([sidecar, victim]), expected(run, estimate)
            outcomes[status] += 1
            if status == 200:
                cents = chance.randint(estimate // 2, estimate)
                call = await model.hold(through, {"Run": run}, f"c{number}", estimate, cents)
                open_calls[f"c{number}"] = (call, through, run, estimate, cents)
            else:
                (await ask(through, {"Run": run}, estimate)).problem(status)
    for name in list(open_calls):
        await end(name)

    assert all(outcomes[it] for it in (200, 402, 429, "cut")), outcomes
    assert [it["usd"] for it in await usage(sidecar)] == [spent["acme"] / 100]
    assert await keys(fleet, "reserv*") == []
