"""Recoveries that are interrupted, or run at the same time."""

import asyncio

import aiohttp
import pytest

from tests.harness.faults import (
    back_in_service,
    flush_redis,
    recover,
    remaining,
    unavailable,
    until_flushed,
    wipe,
)


async def lose(backend, fleet, sidecar):
    """Returns the ids that a recovery must queue."""
    await sidecar.subscribe()
    await sidecar.publish_many(4)
    _held, acked, doomed = await sidecar.next(max=3)
    await sidecar.ack(acked)
    await sidecar.nack(doomed, outcome="dead")
    await until_flushed(fleet)
    await (flush_redis(fleet) if backend == "redis" else wipe(fleet.nats))
    await sidecar.until_closed("sidecar recover")
    return ["e0", "e3"] if backend == "redis" else []


async def assert_recovered(sidecar, unfinished):
    await sidecar.publish(id="new")
    assert await remaining(sidecar) == [*unfinished, "new"]
    assert [letter["event"]["id"] for letter in await sidecar.dead()] == ["e2"]


@pytest.mark.parametrize(
    "backend, step",
    [
        ("redis", "after begin_recovery"),
        ("redis", "after restore_record"),
        ("redis", "after rewind_queue"),
        ("redis", "before finish_recovery"),
        ("nats", "after begin_recovery"),
        ("nats", "before finish_recovery"),
    ],
)
async def test_a_recovery_whose_sidecar_is_killed_is_resumed_by_another(fleet, wires, sidecar, backend, step):
    doomed = await fleet.spawn(tick=0.2, **wires.urls)
    unfinished = await lose(backend, fleet, sidecar)
    await doomed.until_closed("sidecar recover")
    trap = wires.trap(step)
    recovering = asyncio.create_task(doomed.post("/v1/recovery"))
    await trap.sprung()
    doomed.kill()
    with pytest.raises(aiohttp.ClientError):
        await recovering

    await sidecar.until_closed("not yet finished")
    await unavailable(sidecar.post("/v1/subscriptions/work/next"))
    assert backend in (await recover(sidecar))["cause"].lower()
    await assert_recovered(sidecar, unfinished)


@pytest.mark.parametrize("step", ["before begin_recovery", "after begin_recovery", "before finish_recovery"])
@pytest.mark.parametrize("backend", ["redis", "nats"])
async def test_a_recovery_that_is_overtaken_gives_way_and_undoes_nothing(fleet, wires, sidecar, backend, step):
    slow = await fleet.start(tick=0.2, **wires.urls)
    unfinished = await lose(backend, fleet, sidecar)
    await slow.until_closed("sidecar recover")
    trap = wires.trap(step)
    recovering = asyncio.create_task(slow.post("/v1/recovery"))
    await trap.sprung()
    (await sidecar.post("/v1/recovery")).ok()

    trap.release()
    assert (await recovering).status in (409, 503)
    await back_in_service(slow, sidecar)
    assert (await slow.get("/v1/recovery")).ok()["needed"] is False
    await assert_recovered(slow, unfinished)


@pytest.mark.parametrize("backend", ["redis", "nats"])
async def test_of_recoveries_at_once_one_finishes(fleet, sidecar, other, backend):
    unfinished = await lose(backend, fleet, sidecar)
    await other.until_closed("sidecar recover")

    replies = await asyncio.gather(*(each.post("/v1/recovery") for each in (sidecar, other, sidecar, other)))
    assert {reply.status for reply in replies} <= {200, 409}, replies
    await back_in_service(sidecar, other)
    await assert_recovered(other, unfinished)
    await until_flushed(fleet)
    assert len(await fleet.audit("namespace.recovered")) == 1
