"""What waiting for a lease, a once key and a budget have in common."""

import asyncio
from collections import Counter

from tests.harness.waiting import eventually
from tests.work.leases.contests import all_taken, each_kind, prepared

KEY = {"Idempotency-Key": "k"}


def count_scripts(monkeypatch, *sidecars):
    counts = Counter()
    for sidecar in sidecars:
        scripts = sidecar.daemon.kernel.scripts

        def counting(script, *rest, submit=scripts.submit):
            counts[script.name] += 1
            return submit(script, *rest)

        monkeypatch.setattr(scripts, "submit", counting)
    return counts


@each_kind
async def test_waiting_costs_nothing_and_a_hand_over_wakes_one_caller(fleet, monkeypatch, kind):
    sidecar, other = [await fleet.start(tick=60) for _ in range(2)]
    contest = await prepared(kind, fleet, sidecar)
    grant = (await contest.ask(sidecar)).ok()
    waiters = await contest.line_up(other) + await contest.line_up(other, 20) + await contest.line_up(sidecar, 20)
    counts = count_scripts(monkeypatch, sidecar, other)

    assert (await contest.ask(other, wait=0.7)).status == contest.refusal
    await contest.give_back(sidecar, grant)
    (await waiters[0]).ok()

    assert counts[contest.script] <= 5  # the refused caller's two or three, the hand-over and a budget's roll call
    assert counts.total() < 20
    for waiter in waiters:
        waiter.cancel()


async def test_a_tick_costs_one_call_for_each_line_however_long(fleet, monkeypatch):
    sidecar = await fleet.start(tick=60)
    grants = await all_taken(fleet, sidecar)
    waiters = [waiter for contest in grants for waiter in await contest.line_up(sidecar, 10)]
    counts = count_scripts(monkeypatch, sidecar)

    await sidecar.daemon.kernel.ticker.run_once()

    await eventually(lambda: all(counts[contest.script] for contest in grants))
    assert max(counts[contest.script] for contest in grants) <= 2
    for waiter in waiters:
        waiter.cancel()


@each_kind
async def test_a_caller_that_leaves_is_passed_over(fleet, sidecar, other, kind):
    contest = await prepared(kind, fleet, sidecar)
    grant = (await contest.ask(sidecar)).ok()
    leaving, staying = await contest.line_up(other) + await contest.line_up(sidecar)

    leaving.cancel()
    await contest.until_waiting(1)
    await contest.give_back(sidecar, grant)

    (await staying).ok()


@each_kind
async def test_a_repeat_that_waits_beside_its_original_gets_the_same_grant(fleet, other, kind):
    sidecar, replica = [await fleet.start(tick=60) for _ in range(2)]
    contest = await prepared(kind, fleet, sidecar)
    grant = (await contest.ask(other)).ok()
    (original,) = await contest.line_up(sidecar, headers=KEY)
    (stranger,) = await contest.line_up(other, headers=KEY)
    (repeat,) = await contest.line_up(replica, headers=KEY)

    await contest.give_back(other, grant)

    assert (await original).ok() == (await asyncio.wait_for(repeat, 20)).ok()
    await contest.until_waiting(1)
    await contest.give_back(other, original.result().json)
    assert (await stranger).ok() != original.result().json


async def test_waiters_whose_signals_are_all_lost_keep_their_order(fleet, sidecar, monkeypatch):
    deaf = await fleet.start("deaf", tick=60)
    grants = await all_taken(fleet, sidecar)
    lines = {contest: [(await contest.line_up(deaf))[0] for _ in range(3)] for contest in grants}
    with monkeypatch.context() as patch:
        patch.setattr(deaf.daemon.kernel.signals, "_handle", lambda signals: None)
        for contest, grant in grants.items():
            await contest.give_back(sidecar, grant)
        for contest in grants:
            await contest.until_waiting(0)
        grants = {contest: (await contest.ask(sidecar)).ok() for contest in grants}

    await deaf.daemon.kernel.ticker.run_once()

    for contest, grant in grants.items():
        await contest.until_waiting(3)
        for waiter in lines[contest]:
            await contest.give_back(sidecar, grant)
            grant = (await waiter).ok()


async def test_nothing_is_left_in_redis_when_all_is_idle(fleet, sidecar, other):
    for contest, grant in (await all_taken(fleet, sidecar)).items():
        served, leaving = await contest.line_up(other) + await contest.line_up(other)
        await contest.give_back(sidecar, grant)
        handed_over = (await served).ok()
        assert (await contest.ask(sidecar, wait="10ms")).status == contest.refusal
        leaving.cancel()
        await contest.until_waiting(0)
        await contest.give_back(sidecar, handed_over)
    (await sidecar.post("/v1/leases/forgotten", {"ttl": "50ms"})).ok()
    (await sidecar.post("/v1/once/forgotten", {"ttl": "50ms", "keep": "50ms"})).ok()
    (await sidecar.delete("/v1/budgets/it")).ok()
    kinds = {"holders", "expiry", "leases", "line", "tickets", "once", "once_open", "buckets", "timers"}

    async with fleet.redis_client() as redis:

        async def is_clean():
            keys = [key.decode().removeprefix(fleet.key("")) async for key in redis.scan_iter(fleet.key("*"), 1000)]
            return not kinds & {key.partition(":")[0] for key in keys}

        await eventually(is_clean, 30)
        async for ticket in redis.scan_iter(fleet.key("taken:*"), 1000):
            assert 0 < await redis.ttl(ticket) <= 3600
