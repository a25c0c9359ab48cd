import asyncio
import time

import pytest

from tests.harness.waiting import eventually
from tests.messaging.queues.flow.steps import ids, publish, put_budget, waiting_take, work_off

QUOTA = "/v1/budgets/quota"


async def waiting_taker(sidecar, requests, priority=5):
    body = {"cost": {"requests": requests}, "wait": 30, "priority": priority}
    taking = asyncio.create_task(sidecar.post(f"{QUOTA}/take", body))

    async def is_in_line():
        return (await sidecar.get(QUOTA)).ok()["waiting"]

    await eventually(is_in_line)
    return taking


async def test_a_crowd_never_gets_more_than_the_burst_and_the_refill(crowd):
    times = []

    async def handle(_):
        times.append(time.time())
        return "ack"

    await put_budget(crowd.sidecar, burst=5, rate=40, per=1)
    async with crowd.working(handle, budget="quota"):
        began = time.time()
        await crowd.sidecar.publish_many(30)
        await crowd.sidecar.until_status(backlog=0, in_flight=0)
    assert len(times) == 30
    assert all(count <= 5 + 40 * (moment - began + 0.002) for count, moment in enumerate(times, 1))


async def test_each_dispatch_takes_one_request_from_what_subscriptions_and_callers_share(sidecar, other):
    await put_budget(sidecar, burst=6)
    for name in ("work", "more"):
        await sidecar.subscribe(name, budget="quota")
    assert await sidecar.next() == []
    await sidecar.publish_many(3)
    await sidecar.nack((await sidecar.next(max=10))[0], delay=0)
    await sidecar.take()
    assert (await other.get(QUOTA)).ok()["remaining"] == {"requests": 2}

    (await other.post(f"{QUOTA}/take")).ok()
    assert ids(await other.next("more", max=10)) == ["e0"]
    assert (await other.status("more"))["held_by"] == "budget"
    (await other.post(f"{QUOTA}/take")).problem(429, "budget_exhausted")


async def test_a_refund_wakes_a_waiting_caller(sidecar, other):
    await put_budget(sidecar, burst=1)
    await sidecar.subscribe(budget="quota")
    ticket = (await sidecar.post(f"{QUOTA}/take")).ok()["ticket"]
    await sidecar.publish()
    taking = await waiting_take(other)

    (await sidecar.post(f"{QUOTA}/settle", {"ticket": ticket, "cost": {"requests": 0}})).ok()
    await taking


async def test_a_caller_that_waits_for_the_budget_does_not_poll(fleet, wires, sidecar):
    wired = await fleet.start(tick="1h", **wires.urls)
    await put_budget(sidecar, burst=1)
    await sidecar.subscribe(budget="quota")
    await sidecar.publish_many(2)
    await sidecar.take()
    claims, submit = [], wired.daemon.kernel.scripts.submit

    def counted(script, *args):
        claims.append(script.name == "claim")
        return submit(script, *args)

    wired.daemon.kernel.scripts.submit = counted
    assert await wired.next(wait=1) == []
    assert 1 <= sum(claims) <= 2


async def test_nothing_is_dispatched_until_a_pause_is_over(sidecar, other):
    await put_budget(sidecar, burst=10)
    await sidecar.subscribe(budget="quota")
    began = time.time()
    (await sidecar.post(f"{QUOTA}/pause", {"for": 0.5})).ok()
    await sidecar.publish()

    await other.take()
    assert time.time() - began > 0.499


async def test_only_an_event_of_higher_priority_goes_before_a_waiting_taker(sidecar, other):
    await put_budget(sidecar, burst=5)
    await sidecar.subscribe(budget="quota")
    (await sidecar.post(f"{QUOTA}/take")).ok()
    taker = await waiting_taker(other, requests=5)
    await publish(sidecar, {"id": "low", "priority": 0}, {"id": "same"}, {"id": "high", "priority": 6})

    assert ids(await sidecar.next(max=10)) == ["high"]
    assert (await sidecar.status())["held_by"] == "budget"
    taking = await waiting_take(sidecar)
    taker.cancel()
    assert ids([await taking]) == ["same"]


async def test_dispatch_goes_on_once_the_waiting_taker_is_served(sidecar, other):
    await put_budget(sidecar, burst=2)
    await sidecar.subscribe(budget="quota")
    (await sidecar.post(f"{QUOTA}/take")).ok()
    taker = await waiting_taker(other, requests=2)
    await sidecar.publish()
    taking = await waiting_take(sidecar)

    await put_budget(sidecar, burst=2, rate=20, per=1)
    (await taker).ok()
    await taking


async def test_a_budget_that_is_deleted_or_has_no_requests_dispatches_nothing_until_it_is_back(sidecar, other):
    await put_budget(sidecar, burst=5)
    await sidecar.subscribe(budget="quota")
    (await sidecar.delete(QUOTA)).ok()
    await sidecar.publish()
    assert await sidecar.next() == []
    await sidecar.subscribe(budget="quota", max_attempts=3)

    (await sidecar.put(QUOTA, {"limits": {"tokens": {"rate": 5, "per": 1}}})).ok()
    assert await sidecar.next() == []
    assert (await sidecar.status())["held_by"] == "budget"
    taking = await waiting_take(other)
    await put_budget(sidecar, burst=5)
    await taking


async def test_dropping_the_setting_wakes_a_waiting_caller(sidecar, other):
    await put_budget(sidecar, burst=1)
    await sidecar.subscribe(budget="quota")
    await sidecar.publish_many(2)
    await sidecar.take()
    taking = await waiting_take(other)

    await sidecar.subscribe()
    await taking


async def test_a_declared_subscription_can_use_a_declared_budget(fleet):
    sidecar = await fleet.start(
        subscriptions__work__types="job.>",
        subscriptions__work__budget="quota",
        subscriptions__work__order="subject",
        subscriptions__work__breaker__failures=2,
        budgets__quota__limits__requests__rate=2,
        budgets__quota__limits__requests__per="1d",
    )
    await sidecar.publish_many(3)
    assert ids(await sidecar.next(max=10)) == ["e0", "e1"]


@pytest.mark.parametrize("burst", [1, 5])
async def test_takers_of_lower_priority_neither_starve_events_nor_wait_for_absent_agents(sidecar, other, burst):
    await put_budget(sidecar, burst=burst, rate=20, per=1)
    await sidecar.subscribe(budget="quota")
    grants = []

    async def keep_taking():
        while True:
            grants.append((await other.post(f"{QUOTA}/take", {"wait": 30, "priority": 0})).ok())

    async with asyncio.TaskGroup() as group:
        takers = [group.create_task(keep_taking()) for _ in range(3)]
        await eventually(lambda: len(grants) > burst)
        await sidecar.publish_many(5)
        await eventually(lambda: len(grants) > burst + 10)
        await work_off(sidecar, 5)
        for taker in takers:
            taker.cancel()
