import asyncio

import pytest

from tests.work.leases.calls import acquire, line_up, path, release, show


async def test_waiters_are_served_in_arrival_order_across_sidecars(fleet, sidecar, other):
    sidecars = [sidecar, other, await fleet.start("third")]
    grant = await acquire(sidecar)
    waiters = [await line_up(sidecars[number * number % 5 % 3]) for number in range(15)]

    for waiter in waiters:
        await release(sidecar, grant)
        (await other.post(path())).problem(409, "lease_held")  # nobody slips in during the hand-over
        previous, grant = grant, await waiter
        assert grant["fence"] > previous["fence"]


async def test_a_waiter_whose_time_is_up_is_refused_and_leaves_the_line(sidecar, other):
    await acquire(sidecar)

    (await other.post(path(), {"wait": "100ms"})).problem(409, "lease_held")

    assert (await show(sidecar))["waiting"] == 0


@pytest.mark.parametrize("permits", [1, 4])
async def test_there_are_never_more_holders_than_permits(fleet, sidecar, other, permits):
    sidecars = [sidecar, other, await fleet.start("third")]
    inside, fences = set(), []

    async def work(caller):
        for _ in range(5):
            grant = await acquire(caller, permits=permits, wait=50)
            inside.add(grant["token"])
            fences.append(grant["fence"])
            assert len((await show(caller))["holders"]) <= permits
            assert len(inside) <= permits
            inside.remove(grant["token"])
            assert await release(caller, grant)

    await asyncio.gather(*(work(sidecars[number % 3]) for number in range(30)))

    assert len(set(fences)) == 150
    assert permits > 1 or fences == sorted(fences)


async def test_of_callers_that_do_not_wait_exactly_as_many_as_permits_succeed(sidecar, other):
    replies = await asyncio.gather(*(it.post(path(), {"permits": 7, "ttl": "5m"}) for it in [sidecar, other] * 30))

    assert sorted(reply.status for reply in replies) == [200] * 7 + [409] * 53
