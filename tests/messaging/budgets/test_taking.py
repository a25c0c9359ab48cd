import asyncio
import time

from tests.messaging.budgets.calls import ask, define, line_up, path, remaining, settle, show, take


async def test_a_take_gets_every_dimension_or_none(sidecar, other):
    await define(sidecar, requests=5, tokens=100)
    assert (await ask(other)).ok()["remaining"] == {"requests": 4, "tokens": 100}
    await take(sidecar, requests=1, tokens=70)

    refusal = await ask(other, cost={"requests": 1, "tokens": 31})

    refusal.problem(429, "budget_exhausted")
    assert refusal.json["remaining"] == await remaining(sidecar) == {"requests": 3, "tokens": 30}


async def test_a_settlement_refunds_or_charges_the_difference_once(sidecar, other):
    await define(sidecar, requests=5, tokens=100, images=10)
    ticket = await take(sidecar, requests=1, tokens=70)

    replies = await asyncio.gather(*(settle(it, ticket, tokens=20, images=3) for it in [sidecar, other] * 5))

    assert sorted(reply.ok()["duplicate"] for reply in replies) == [False] + [True] * 9
    assert await remaining(other) == {"requests": 4, "tokens": 80, "images": 7}


async def test_a_ticket_settles_only_its_own_budget(sidecar):
    for name in ("llm", "search"):
        await define(sidecar, name, requests=5)
    ticket = await take(sidecar, "search", requests=1)

    for foreign in (ticket, "guess"):
        assert "'ticket'" in (await settle(sidecar, foreign, requests=0)).problem(404)


async def test_a_debt_must_be_refilled_before_the_next_take(sidecar):
    await define(sidecar, per="100h", tokens=100)

    assert (await settle(sidecar, await take(sidecar, tokens=10), tokens=250)).ok()["remaining"] == {"tokens": -150}

    refusal = await ask(sidecar, cost={"tokens": 1})
    assert 151 * 3600 - 60 < int(refusal.headers["Retry-After"]) <= 151 * 3600


async def test_retry_after_counts_the_slowest_dimension_and_those_ahead(sidecar):
    await define(sidecar, per="10h", requests=10, tokens=100)
    await take(sidecar, requests=10, tokens=100)

    async def hours(**terms):
        return round(int((await ask(sidecar, **terms)).headers["Retry-After"]) / 3600)

    assert await hours(cost={"requests": 1, "tokens": 30}) == 3
    ahead = await line_up(sidecar, cost={"requests": 4})
    assert [await hours(), await hours(priority=6)] == [5, 1]
    ahead.cancel()


async def test_fractions_add_up(sidecar):
    await define(sidecar, dollars=1)

    for _ in range(10):
        await take(sidecar, dollars=0.1)

    assert await remaining(sidecar) == {"dollars": 0}
    (await ask(sidecar, cost={"dollars": 0.001})).problem(429)


async def test_a_pause_stops_the_whole_fleet_and_a_shorter_one_does_not_end_it(sidecar, other):
    await define(sidecar, requests=5)
    until = (await sidecar.post(path(verb="pause"), {"for": "1h"})).ok()["paused_until"]

    assert (await other.post(path(verb="pause"), {"for": 0})).ok()["paused_until"] == until
    assert 3500 < int((await ask(other, priority=9)).headers["Retry-After"]) <= 3600
    waiter = await line_up(other)
    (await sidecar.post(path(verb="resume"))).ok()
    (await waiter).ok()


async def test_a_conditional_resume_ends_only_the_pause_that_was_seen(sidecar, other):
    def resume(pause_id):
        return sidecar.post(f"{path(verb='resume')}?if_pause_id={pause_id}")

    await define(sidecar, requests=5)
    seen = (await sidecar.post(path(verb="pause"), {"for": "1h"})).ok()
    again = (await other.post(path(verb="pause"), {"for": "1m"})).ok()

    assert "paused again" in (await resume(seen["pause_id"])).problem(412, "pause_changed")
    assert "'if_pause_id'" in (await resume("")).problem(400)
    assert (await show(other))["paused_until"] == seen["paused_until"]
    resumed = (await resume(again["pause_id"])).ok()
    assert (resumed["paused_until"], resumed["paused_by"], resumed["pause_id"]) == (None, [], None)
    assert "ended already" in (await resume(again["pause_id"])).problem(412, "pause_changed")


async def test_a_pause_ends_by_itself(sidecar, other):
    await define(sidecar, requests=5)
    await sidecar.post(path(verb="pause"), {"for": "300ms"})

    (await ask(other, wait=30)).ok()

    assert (await show(other))["paused_until"] is None


async def test_no_more_is_granted_than_the_burst_and_the_refill(fleet, sidecar, other):
    sidecars = [sidecar, other, await fleet.start("third")]
    began, granted = time.monotonic(), 0
    await sidecar.put(path(), {"limits": {"tokens": {"rate": 200, "per": 1, "burst": 20}}})

    async def spend(caller, number):
        nonlocal granted
        cost = 1 + number % 5
        while granted < 300:
            reply = await ask(caller, cost={"tokens": cost}, wait=number % 4 * 0.1, priority=number % 3)
            assert reply.status in (200, 429)
            granted += cost if reply.status == 200 else 0
            assert granted <= 20 + 200 * (time.monotonic() - began + 0.001)

    await asyncio.gather(*(spend(sidecars[number % 3], number) for number in range(24)))


async def test_an_idle_bucket_fills_only_to_its_burst(sidecar):
    await sidecar.put(path(), {"limits": {"requests": {"rate": 1e9, "per": 1, "burst": 3}}})
    ticket = await take(sidecar, requests=3)
    (await ask(sidecar, cost={"requests": 1}, wait=10)).ok()

    assert (await settle(sidecar, ticket, requests=0)).ok()["remaining"] == {"requests": 3}


async def test_a_repeated_write_gets_the_first_answer_and_changes_nothing(fleet, sidecar):
    replica = await fleet.start("first")

    async def twice(method, verb="", body=None):
        headers = {"Idempotency-Key": "k"}
        first, second = [await it.call(method, path(verb=verb), body, headers) for it in (sidecar, replica)]
        assert (first.status, first.ok()) == (second.status, second.ok())
        return first.json

    await twice("PUT", body={"limits": {"requests": {"rate": 5, "per": "30d"}}})
    ticket = (await twice("POST", "take"))["ticket"]
    await twice("POST", "settle", {"ticket": ticket, "cost": {"requests": 2}})
    assert await remaining(sidecar) == {"requests": 3}
    await twice("POST", "resume")
    await twice("POST", "pause", {"for": "1h"})
    await twice("POST", "resume")
    (await ask(sidecar)).problem(429)
    await twice("DELETE")
