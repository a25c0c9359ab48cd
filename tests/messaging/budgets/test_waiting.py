import asyncio

from tests.messaging.budgets.calls import ask, define, line_up, path, settle, take


async def test_waiters_are_served_by_priority_and_then_by_arrival(sidecar, other):
    await define(sidecar, requests=1)
    ticket = await take(sidecar, requests=1)
    priorities = [5, 0, 9, 5, 1, 9, 0, 5]
    waiters = [await line_up((sidecar, other)[n % 2], priority=priority) for n, priority in enumerate(priorities)]

    for number in sorted(range(8), key=lambda number: -priorities[number]):
        await settle(sidecar, ticket, requests=0)
        ticket = (await waiters[number]).ok()["ticket"]


async def test_only_a_higher_priority_passes_a_large_take(sidecar, other):
    await define(sidecar, tokens=100)
    ticket = await take(sidecar, tokens=50)
    large = await line_up(sidecar, cost={"tokens": 90})

    (await ask(other, cost={"tokens": 1}, wait="50ms")).problem(429)
    (await ask(other, cost={"tokens": 1}, priority=6)).ok()
    await settle(other, ticket, tokens=0)

    assert (await large).ok()["remaining"] == {"tokens": 9}


async def test_a_stream_of_small_takes_does_not_starve_a_large_one(sidecar, other):
    await define(sidecar, per="500ms", tokens=50)
    await take(sidecar, tokens=50)
    large = asyncio.create_task(ask(sidecar, cost={"tokens": 50}, wait=30))

    async def nibble():
        while not large.done():
            (await ask(other, cost={"tokens": 1}, wait=30)).ok()

    await asyncio.gather(*(nibble() for _ in range(10)))

    (await large).ok()


async def test_small_takes_go_on_when_the_large_one_gives_up(sidecar, other):
    await define(sidecar, tokens=100)
    await take(sidecar, tokens=50)
    large = await line_up(sidecar, cost={"tokens": 90})
    small = [await line_up(other, cost={"tokens": 1}) for _ in range(3)]

    large.cancel()

    assert [(await it).ok()["remaining"]["tokens"] for it in small] == [49, 48, 47]


async def test_waiters_follow_a_change_of_the_limits(sidecar, other):
    await define(sidecar, tokens=100)
    await take(sidecar, tokens=100)
    too_large, fitting = [await line_up(other, cost={"tokens": tokens}) for tokens in (90, 10)]

    await define(sidecar, per="100ms", tokens=50)

    assert "'cost.tokens'" in (await too_large).problem(400)
    (await fitting).ok()


async def test_waiters_learn_that_the_budget_is_deleted(sidecar, other):
    await define(sidecar, requests=1)
    await take(sidecar, requests=1)
    waiters = [await line_up(other) for _ in range(3)]

    (await sidecar.delete(path())).ok()

    for waiter in waiters:
        (await asyncio.wait_for(waiter, 20)).problem(404)


async def refused_long_before_its_wait_ends(sidecar, **cost):
    (await asyncio.wait_for(ask(sidecar, cost=cost, wait=300), 30)).problem(429, "budget_exhausted")


async def test_a_wait_is_refused_at_once_unless_the_refill_or_a_refund_could_make_room(sidecar, other):
    await define(sidecar, per="30d", tokens=130)
    await settle(sidecar, await take(sidecar, tokens=100))
    ticket = await take(sidecar, tokens=30)

    await refused_long_before_its_wait_ends(other, tokens=31)
    waiter = await line_up(other, cost={"tokens": 30})
    await settle(sidecar, ticket, tokens=0)

    (await waiter).ok()


async def test_waiters_are_refused_as_soon_as_the_last_refund_falls_short(sidecar, other):
    await define(sidecar, per="30d", tokens=130)
    ticket = await take(sidecar, tokens=130)
    waiters = [await line_up(other, cost={"tokens": tokens}) for tokens in (*[50] * 6, 10)]

    await settle(sidecar, ticket, tokens=120)

    replies = await asyncio.wait_for(asyncio.gather(*waiters), 30)
    assert [reply.status for reply in replies] == [*[429] * 6, 200]


async def test_a_ticket_that_has_expired_is_not_waited_for(fleet, sidecar):
    await define(sidecar, tokens=130)
    await take(sidecar, tokens=130)

    await fleet.advance("71m")

    await refused_long_before_its_wait_ends(sidecar, tokens=50)
