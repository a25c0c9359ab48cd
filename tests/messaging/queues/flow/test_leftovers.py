"""Flow control leaves nothing in Redis that outlives its use."""

import pytest

from tests.messaging.queues.flow.steps import publish, put_budget, work_off

SETTINGS = {"order": "subject", "debounce": 0.01, "max_backlog": 4, "budget": "quota", "breaker": {"failures": 9}}
KINDS = {"pointers", "unsettled", "ready", "delayed", "claimed", "claims"}
KINDS |= {"staged", "staging", "lanes", "bursts", "breaker", "starved", "saturated"}


async def leftovers(fleet):
    async with fleet.redis_client() as redis:
        keys = [key.decode() async for key in redis.scan_iter(fleet.key("*"), count=10_000)]
    return KINDS & {key.removeprefix(fleet.key("")).partition(":")[0] for key in keys}


@pytest.fixture
async def claimed(fleet, sidecar):
    """A delivery of a subscription that has something in most of its keys."""
    await put_budget(sidecar, burst=2)
    await sidecar.subscribe(**SETTINGS | {"order": "none"})
    await publish(sidecar, *({"type": f"job.{n}", "subject": "abc"[n % 3]} for n in range(6)))
    await sidecar.nack(await sidecar.take(), delay=0)
    delivery = await sidecar.take()
    await sidecar.subscribe(**SETTINGS)
    await sidecar.until_status(held_by="budget")
    assert await leftovers(fleet) >= {"lanes", "bursts", "breaker", "starved", "saturated"}
    return delivery


async def test_a_drained_subscription_leaves_nothing(fleet, sidecar, claimed):
    await put_budget(sidecar, burst=1, rate=50, per=1)
    await sidecar.ack(claimed)
    await work_off(sidecar, 5)
    assert await leftovers(fleet) == set()


async def test_a_deleted_subscription_leaves_nothing_and_its_successor_starts_afresh(fleet, sidecar, claimed):
    (await sidecar.delete("/v1/subscriptions/work")).ok()
    assert await leftovers(fleet) == set()

    await sidecar.subscribe(order="subject")
    await work_off(sidecar, 6)


async def test_settings_that_are_dropped_leave_nothing(fleet, sidecar, claimed):
    await sidecar.subscribe()
    await sidecar.ack(claimed)
    await work_off(sidecar, 5)
    assert await leftovers(fleet) == set()
