import asyncio

import pytest

from tests.harness.faults import logged
from tests.messaging.queues.flow.steps import announced

JOB = {"type": "job.ready"}
SIGNALS = "sidecar.subscription.*"


async def refused(sidecar, body=JOB):
    reply = await sidecar.post("/v1/events", body)
    assert "work" in reply.problem(429, "backlog_full")
    assert reply.json["subscription"] == "work"
    assert int(reply.headers["Retry-After"]) >= 1


async def test_a_full_backlog_refuses_its_types_at_every_sidecar_until_one_is_claimed(fleet, sidecar, other):
    await sidecar.subscribe("roomy", max_backlog=100)
    await sidecar.subscribe(max_backlog=2)
    for _ in range(2):
        await other.publish()

    for publisher in (sidecar, other, await fleet.start("fresh", tick="1h")):
        await refused(publisher)
        await publisher.publish("other.thing")
    await sidecar.take()
    await other.publish()
    await refused(other)


async def test_a_batch_is_accepted_or_refused_whole(sidecar):
    await sidecar.subscribe(max_backlog=2)
    accepted = await sidecar.publish_many(3)

    await refused(sidecar, [{"type": "other.thing"}, JOB])
    assert await logged(sidecar) == accepted


async def test_concurrent_publishers_overshoot_by_less_than_their_number(sidecar, other):
    await sidecar.subscribe(max_backlog=20)

    async def publish_until_refused(publisher):
        while (await publisher.post("/v1/events", JOB)).status == 202:
            pass

    await asyncio.gather(*map(publish_until_refused, [sidecar, other] * 5))
    assert 20 <= (await sidecar.status())["backlog"] < 30
    assert await announced(sidecar, SIGNALS, 1) == ["saturated"]


async def test_emits_and_retried_dead_letters_are_never_refused(sidecar):
    await sidecar.subscribe(max_backlog=1)
    await sidecar.publish_many(3)
    first, second = await sidecar.next(max=2)
    await refused(sidecar)

    await sidecar.ack(first, emit=[JOB, JOB])
    await sidecar.nack(second, outcome="dead")
    (await sidecar.post("/v1/dead/retry", {"subscription": "work"})).ok()
    assert (await sidecar.status())["backlog"] == 4


async def test_without_redis_the_last_known_state_applies(fleet, wires):
    wired = await fleet.start(**wires.urls)
    await wired.subscribe(max_backlog=1)
    await wired.subscribe("roomy", ["other.>"], max_backlog=100)
    await wired.publish()
    await refused(wired)

    wires.redis.block()
    await refused(wired)
    await wired.until_closed("Redis")
    await refused(wired)
    await wired.publish("other.thing")


async def test_saturation_is_announced_once_and_recovery_only_well_below_the_limit(sidecar):
    await sidecar.subscribe(max_backlog=10)
    await sidecar.publish_many(10)
    for _ in range(3):
        await sidecar.take()
        await sidecar.publish()
    assert await announced(sidecar, SIGNALS, 1) == ["saturated"]

    await sidecar.next(max=2)
    assert await announced(sidecar, SIGNALS, 2) == ["saturated", "recovered"]
    assert [(event["subject"], event["data"]) for event in await sidecar.events(types=SIGNALS)] == [
        ("work", {"subscription": "work", "backlog": backlog, "max_backlog": 10}) for backlog in (10, 8)
    ]


@pytest.mark.parametrize("relief", [100, None])
async def test_a_new_limit_applies_at_once_and_is_announced(sidecar, relief):
    await sidecar.subscribe()
    await sidecar.publish_many(3)
    await sidecar.subscribe(max_backlog=3)
    await refused(sidecar)
    await announced(sidecar, SIGNALS, 1)

    await sidecar.subscribe(max_backlog=relief)
    await sidecar.publish()
    assert await announced(sidecar, SIGNALS, 2) == ["saturated", "recovered"]


async def test_only_a_subscription_that_would_receive_its_own_signals_has_none(sidecar):
    for name, pattern in {"all": "sidecar.>", "own": "sidecar.subscription.*", "work": "sidecar.state.*"}.items():
        await sidecar.subscribe(name, ["job.>", pattern], max_backlog=1)
    await sidecar.publish()

    await announced(sidecar, SIGNALS, 1)
    assert [event["subject"] for event in await sidecar.events(types=SIGNALS)] == ["work"]
