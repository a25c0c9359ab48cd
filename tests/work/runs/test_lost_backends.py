import pytest

from tests.harness.faults import (
    back_in_service,
    back_up,
    flush_redis,
    recover,
    restore,
    until_audited,
    until_flushed,
    wipe,
)
from tests.harness.waiting import eventually
from tests.work.runs.graphs import REVIEW, announcements, complete, show, submit, take_all, task


async def test_after_nats_is_lost_a_run_goes_on_where_it_was(own_fleet):
    sidecar = await own_fleet.start(tick=0.3)
    await sidecar.subscribe(types=[])
    await submit(sidecar, REVIEW)
    await complete(sidecar, "draft")
    held = await sidecar.take()

    await wipe(own_fleet.nats)
    await recover(sidecar)

    (await sidecar.settle("ack", held)).problem(409, "delivery_lost")
    assert (await complete(sidecar, "facts", "style"))["style"]["results"] == {"draft": "draft"}
    await complete(sidecar, "merge")
    assert (await show(sidecar))["state"] == "done"


async def test_after_redis_is_lost_a_run_is_gone_with_its_tasks_and_can_be_submitted_again(own_fleet):
    sidecar = await own_fleet.start(tick=0.3)
    await sidecar.subscribe(types=[])
    await submit(sidecar, REVIEW)

    await flush_redis(own_fleet)
    report = await recover(sidecar)

    assert any("Runs" in line for line in report["gone"])
    (await sidecar.get("/v1/runs/r")).problem(404)
    await submit(sidecar, REVIEW)
    await sidecar.until_status(backfilling=False)
    assert list(await take_all(sidecar, 1)) == ["draft"]


async def work_a_run(sidecar, **fields):
    """Its task adds another, and both emit. Returns the ids of their events and of their emits."""
    await submit(sidecar, {"first": task()}, **fields)
    ids = []
    for name, added in (("first", {"added": task("first")}), ("added", {})):
        delivery = (await take_all(sidecar, 1))[name]
        ack = await sidecar.ack(delivery, emit=[{"type": "result.made"}], tasks=added)
        ids += [delivery["event"]["id"], *ack["emitted"]]
    assert (await show(sidecar))["state"] == "done"
    return ids


async def count_effects(sidecar):
    return len(await sidecar.events(types="result.>")), len(await announcements(sidecar))


@pytest.mark.parametrize("loss", ["everything", "the last writes"])
async def test_a_lost_run_that_is_submitted_again_emits_and_announces_nothing_twice(own_fleet, loss):
    sidecar = await own_fleet.start(tick=0.3)
    await sidecar.subscribe(types=[])
    copy = await back_up(own_fleet.redis)
    await back_in_service(sidecar)
    ids = await work_a_run(sidecar)

    if loss == "everything":
        await flush_redis(own_fleet)
        await recover(sidecar)
    else:
        await restore(own_fleet.redis, copy)
        await back_in_service(sidecar)

    assert await work_a_run(sidecar) == ids
    assert await count_effects(sidecar) == (2, 3)


async def test_a_lost_runs_manual_task_is_announced_again(own_fleet):
    sidecar = await own_fleet.start(tick=0.3)
    await sidecar.subscribe(types=["sidecar.task.ready"])
    await submit(sidecar, {"approve": {"manual": True}})
    first = await sidecar.take()
    await sidecar.ack(first)
    await until_audited(own_fleet, "delivery.acked")

    await flush_redis(own_fleet)
    await recover(sidecar)
    await submit(sidecar, {"approve": {"manual": True}})

    assert (await sidecar.take())["event"]["id"] != first["event"]["id"]


async def test_a_run_keeps_its_ids_through_two_losses_however_long_it_had_been_running(own_fleet):
    sidecar = await own_fleet.start(tick=0.3, run_retention="1h")
    await sidecar.subscribe(types=[])
    ids = set()
    for hours in (2, 4, 6):
        await own_fleet.advance(f"{hours}h")
        await submit(sidecar, REVIEW)
        ids.add((await take_all(sidecar, 1))["draft"]["event"]["id"])
        await until_flushed(own_fleet)
        await flush_redis(own_fleet)
        await recover(sidecar)

    assert len(ids) == 1


@pytest.mark.parametrize("after_a_loss", [False, True])
async def test_an_id_that_is_used_again_after_its_run_has_expired_is_a_new_run(own_fleet, after_a_loss):
    sidecar = await own_fleet.start(tick=0.3, run_retention="1h")
    await sidecar.subscribe(types=[])
    if after_a_loss:
        await flush_redis(own_fleet)
        await recover(sidecar)
    ids = await work_a_run(sidecar)

    async def has_expired():
        return (await sidecar.get("/v1/runs/r")).status == 404

    await own_fleet.advance("61m")
    await eventually(has_expired)

    assert set(await work_a_run(sidecar)).isdisjoint(ids)
    assert await count_effects(sidecar) == (4, 6)


async def test_the_id_of_a_lost_run_with_another_body_is_a_new_run(own_fleet):
    sidecar = await own_fleet.start(tick=0.3)
    await sidecar.subscribe(types=[])
    ids = await work_a_run(sidecar, input=1)
    await flush_redis(own_fleet)
    await recover(sidecar)

    assert set(await work_a_run(sidecar, input=2)).isdisjoint(ids)
    assert await count_effects(sidecar) == (4, 6)
