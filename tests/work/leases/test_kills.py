"""Sidecars that die, leave or lose their way to Redis, for leases, once and budgets alike."""

import asyncio

import pytest

from tests.harness.faults import insist
from tests.harness.relay import Relay, script
from tests.harness.waiting import eventually
from tests.work.leases.calls import acquire, path
from tests.work.leases.contests import all_taken, each_kind, prepared


async def test_the_lines_move_on_when_a_sidecar_dies_with_many_waiters(fleet, sidecar, other):
    doomed = await fleet.spawn()
    grants = await all_taken(fleet, sidecar)
    lost = [waiter for contest in grants for waiter in await contest.line_up(doomed, 40)]
    survivors = [(await contest.line_up(other))[0] for contest in grants]

    doomed.kill()
    await asyncio.gather(*lost, return_exceptions=True)
    for contest, grant in grants.items():
        await contest.give_back(sidecar, grant)
    await fleet.advance("3s")  # the time that the first in each line has to come

    for contest, survivor in zip(grants, survivors, strict=True):
        (await survivor).ok()
        assert await contest.waiting() == 0


async def test_what_a_dead_sidecar_held_or_blocked_comes_free(fleet, other):
    doomed = await fleet.spawn()
    await other.subscribe(ack_timeout=3)
    await other.publish()
    await other.put("/v1/budgets/slow", {"limits": {"requests": {"rate": 10, "per": "30d"}}})
    (await other.post("/v1/budgets/slow/take")).ok()
    await acquire(doomed, "plain", ttl=1)
    await acquire(doomed, "tied", delivery=(await doomed.take())["id"])
    large = asyncio.create_task(doomed.post("/v1/budgets/slow/take", {"cost": {"requests": 10}, "wait": 300}))
    await insist(lambda: other.post("/v1/budgets/slow/take", {"cost": {}}), despite=(200,))
    async with doomed.stream(path("held", "hold")) as stream:
        await stream.next()

        doomed.kill()

    await asyncio.gather(large, return_exceptions=True)
    small = other.post("/v1/budgets/slow/take", {"wait": 50})
    taking = asyncio.create_task(asyncio.wait_for(small, 40))
    acquiring = asyncio.gather(*(acquire(other, name, wait=40) for name in ("plain", "tied", "held")))
    async with fleet.redis_client() as redis:

        async def are_in_line():
            return [await redis.zcard(fleet.key(f"line:{it}")) for it in ("lease:held", "budget:slow")] == [1, 2]

        await eventually(are_in_line)
    await fleet.advance("10s")  # the hold ends, and the first in the budget's line is called
    await acquiring
    await fleet.advance("3s")  # it has not come
    (await taking).ok()


async def test_a_shutdown_ends_the_waits_and_empties_the_lines(fleet, sidecar):
    leaving = await fleet.spawn()
    grants = await all_taken(fleet, sidecar)
    waiters = [waiter for contest in grants for waiter in await contest.line_up(leaving, 5)]

    leaving.terminate()

    for waiter in waiters:
        (await waiter).problem(503, "draining")
    assert await leaving.exit_code() == 0
    assert [await contest.waiting() for contest in grants] == [0, 0, 0]


@each_kind
@pytest.mark.parametrize("mishap", ["reply lost", "caller leaves"])
async def test_a_grant_that_its_caller_never_hears_of_is_undone(fleet, other, kind, mishap):
    contest = await prepared(kind, fleet, other)
    async with Relay(fleet.redis) as relay:
        wired = await fleet.start(redis_url=relay.url)
        trap = relay.trap(script(contest.script), b"")
        asking = asyncio.create_task(contest.ask(wired))
        await trap.sprung()

        if mishap == "reply lost":
            relay.cut()
            (await asking).problem(503, "backend_unavailable")
        else:
            asking.cancel()
            await asyncio.wait([asking])
            (await wired.get("/livez")).ok()  # by now it has seen the connection close
            trap.release()

        (await contest.ask(other, wait=30)).ok()


@each_kind
async def test_a_lost_grant_that_a_repeat_has_collected_stands(fleet, kind):
    replica, key = await fleet.start(), {"Idempotency-Key": "k"}
    contest = await prepared(kind, fleet, replica)
    async with Relay(fleet.redis) as relay:
        wired = await fleet.start(redis_url=relay.url)
        trap = relay.trap(script(contest.script), b"")
        asking = asyncio.create_task(contest.ask(wired, key))
        await trap.sprung()
        relay.block()
        (await asking).problem(503)
        grant = (await contest.ask(replica, key)).ok()
        undoing = relay.trap(script(f"abandon_{contest.kind.replace('budget', 'take')}"), b"")

        relay.unblock()
        await undoing.sprung()
        undoing.release()

        assert (await contest.ask(replica)).status == contest.refusal
        assert (await contest.ask(replica, key)).ok() == grant
