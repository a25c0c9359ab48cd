"""Redis comes back with a slower clock: `fleet.advance` is lost with its data."""

import pytest

from tests.harness.faults import (
    back_in_service,
    back_up,
    cut_power,
    flush_redis,
    hold_back_the_trail,
    insist,
    recover,
    remaining,
    restore,
    until_flushed,
)


async def fence_of(sidecar, lease):
    return (await insist(lambda: sidecar.post(f"/v1/leases/{lease}"))).ok()["fence"]


async def recover_from_an_hour_ahead(fleet, sidecar):
    await fleet.advance("1h")
    await fence_of(sidecar, "ahead")
    await flush_redis(fleet)
    await recover(sidecar)


@pytest.mark.parametrize("loss", ["everything", "the last writes"])
async def test_with_no_sidecar_left_fences_exceed_even_those_that_the_trail_lacks(fleet, loss):
    sidecar = await fleet.spawn(tick="1h")  # a tick's checkpoint has a fence too
    copy = await back_up(fleet.redis)
    await back_in_service(sidecar)
    await fleet.advance("1h")
    await hold_back_the_trail(fleet, 1800)
    await sidecar.subscribe()
    await fleet.advance("1h")  # so the block of that record is stored long after its fence
    await hold_back_the_trail(fleet, 1800)
    lost = await fence_of(sidecar, "unaudited")
    sidecar.kill()

    if loss == "everything":
        await flush_redis(fleet)
        sidecar = await fleet.start(ready=False)
        await recover(sidecar)
    else:
        sidecar = await cut_power(fleet, copy)

    assert await fence_of(sidecar, "next") > lost


async def test_a_sidecar_that_saw_a_fence_keeps_all_above_it_after_a_recovery(fleet, sidecar, other):
    await fleet.advance("1h")
    lost = await fence_of(sidecar, "lost")
    await flush_redis(fleet)

    await recover(other, sidecar)

    assert await fence_of(other, "next") > lost


async def test_while_nats_is_away_a_survivor_keeps_fences_above_those_of_a_sidecar_that_died(fleet):
    survivor, victim = await fleet.start(), await fleet.spawn()
    copy = await back_up(fleet.redis)
    await back_in_service(survivor, victim)
    await fleet.advance("1h")
    fleet.nats.kill()
    await survivor.until_closed("NATS")
    await fence_of(survivor, "seen")
    lost = await fence_of(victim, "unseen")
    victim.kill()

    await restore(fleet.redis, copy)

    assert await fence_of(survivor, "next") > lost


async def test_the_outbox_is_swept_while_fences_are_ahead_of_the_clock(fleet, wires):
    sidecar = await fleet.start()
    await recover_from_an_hour_ahead(fleet, sidecar)
    wired = await fleet.start(**wires.urls)
    await sidecar.subscribe()
    await sidecar.subscribe("results", ["result.>"])
    await sidecar.publish()
    delivery = await wired.take()
    wires.nats.block()
    await wired.until_closed("NATS")
    (await wired.settle("ack", delivery, {"emit": [{"type": "result.made"}]})).problem(503)

    await fleet.advance("3s")

    await sidecar.until_status("results", backlog=1)


async def test_acks_count_in_a_recovery_although_their_subscription_seems_younger(fleet):
    sidecar = await fleet.start()
    await recover_from_an_hour_ahead(fleet, sidecar)
    await sidecar.subscribe()
    await sidecar.publish(id="acked")
    await sidecar.ack(await sidecar.take())
    await sidecar.publish(id="open")
    await until_flushed(fleet)

    await flush_redis(fleet)
    await recover(sidecar)

    assert await remaining(sidecar) == ["open"]


async def test_fences_exceed_those_that_have_counted_up_from_the_last_join(fleet):
    await (await fleet.start()).stop()
    await hold_back_the_trail(fleet, 1800)
    await fleet.write("HSET", fleet.key("meta"), "fence", int((await fleet.now() + 3600) * 1e6))
    sidecar = await fleet.spawn()
    lost = [await fence_of(sidecar, f"lost-{number}") for number in range(20)]
    sidecar.kill()

    await flush_redis(fleet)
    sidecar = await fleet.start(ready=False)
    await recover(sidecar)

    assert await fence_of(sidecar, "next") > max(lost)
