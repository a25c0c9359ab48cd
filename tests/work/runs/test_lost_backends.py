from tests.harness.faults import flush_redis, recover, wipe
from tests.work.runs.graphs import REVIEW, complete, show, submit, take_all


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
