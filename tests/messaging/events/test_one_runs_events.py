"""`?run=` costs what the run has, and never changes the answer."""

import gzip

import pytest

from sidecar.ops.audit.service import AuditService
from tests.harness.faults import flush_redis, reconfigure_stream, recover, until_flushed
from tests.ops.audit.trails import add_block, replace_trail

ALL = ">,sidecar.>"
RUN = "a/é"  # Redis and the sidecar write it differently in JSON


async def fetched_for(sidecar, run, **query):
    """How many entries of the log it takes to read the run's events, which must be those that the whole log has."""
    expected = [it for it in await sidecar.events(types=ALL, **query) if it.get("run") == run]
    stream, queries = sidecar.daemon.kernel.log.stream, []
    get = stream._get
    stream._get = lambda some: queries.extend(some) or get(some)
    assert await sidecar.events(types=ALL, run=run, **query) == expected
    del stream._get
    return len(queries)


async def amid_others(sidecar, prefix, run=RUN):
    await sidecar.publish_many(200, prefix=f"{prefix}-before")
    await sidecar.publish(id=prefix, run=run)
    await sidecar.publish_many(200, prefix=f"{prefix}-after", run="other")


async def submit(sidecar, tasks):
    (await sidecar.post("/v1/runs", {"id": RUN, "tasks": tasks})).ok()


async def test_only_the_runs_events_are_fetched_wherever_their_records_are(fleet, sidecar):
    await amid_others(sidecar, "indexed")
    for number in range(17):
        await add_block(fleet, sidecar, f"block-{number}")
    await sidecar.daemon.services[AuditService].indexer.run_once()
    await amid_others(sidecar, "in-the-trail")
    await add_block(fleet, sidecar, "last")
    await amid_others(sidecar, "in-redis")

    assert await fetched_for(sidecar, "new") <= 1
    assert await fetched_for(sidecar, RUN) <= 4
    assert await fetched_for(sidecar, RUN, after=300) <= 3
    await fetched_for(sidecar, "other")


@pytest.mark.parametrize("is_flushed", [True, False])
async def test_tasks_are_found_whether_or_not_they_were_dispatched(fleet, sidecar, is_flushed):
    await sidecar.subscribe("tasks", types=[])
    await sidecar.publish_many(300, prefix="before")
    await submit(sidecar, {"taken": {"to": "tasks"}, "queued": {"to": "tasks"}, "asked": {"manual": True}})
    await sidecar.publish_many(300, prefix="between")
    await sidecar.take("tasks")
    await sidecar.publish_many(300, prefix="after")
    if is_flushed:
        await until_flushed(fleet)

    assert [it["type"] for it in await sidecar.events(run=RUN)] == ["task", "task"]
    assert await fetched_for(sidecar, RUN) < (100 if is_flushed else 400)
    await fetched_for(sidecar, RUN, after=400)


async def test_a_task_that_is_queued_when_its_subscription_appears_is_found(fleet, sidecar):
    await submit(sidecar, {"late": {"to": "tasks"}})
    await amid_others(sidecar, "first")
    await until_flushed(fleet)
    await sidecar.subscribe("tasks", types=[])
    await sidecar.until_status("tasks", backlog=1)
    await amid_others(sidecar, "second")

    await fetched_for(sidecar, RUN)
    assert "late" in [it.get("task") for it in await sidecar.events(run=RUN)]


async def test_events_that_nobody_has_admitted_are_found(fleet, sidecar):
    await amid_others(sidecar, "admitted")
    sidecar.daemon.kernel.intake.on_logged.clear()
    await sidecar.publish(id="unadmitted", run=RUN)

    assert [it["id"] for it in await sidecar.events(run=RUN)] == ["admitted", "unadmitted"]


async def test_events_whose_records_have_expired_are_found(fleet, sidecar):
    for prefix in ("expired", "kept"):
        await amid_others(sidecar, prefix)
        await add_block(fleet, sidecar, f"{prefix}-block")
    await reconfigure_stream(fleet, "audit", max_msgs=1)

    assert [it["id"] for it in await sidecar.events(run=RUN)] == ["expired", "kept"]


async def test_events_whose_records_nats_has_lost_are_found(fleet, sidecar):
    await add_block(fleet, sidecar, "kept")
    await amid_others(sidecar, "lost")
    await until_flushed(fleet)
    await sidecar.stop()
    await replace_trail(fleet, [gzip.compress((await fleet.audit_blocks())[0])])
    sidecar = await fleet.start()

    for number in range(3):
        assert [it["id"] for it in await sidecar.events(run=RUN)] == ["lost"]
        await add_block(fleet, sidecar, f"over-{number}")


async def test_events_whose_records_were_lost_with_redis_are_found(own_fleet):
    sidecar = await own_fleet.start(tick=0.2)
    await add_block(own_fleet, sidecar, "first")
    await flush_redis(own_fleet)
    await sidecar.until_closed("recover")
    await amid_others(sidecar, "unrecorded")
    assert [it["id"] for it in await sidecar.events(run=RUN)] == ["unrecorded"]

    await recover(sidecar)
    await amid_others(sidecar, "recorded")
    assert [it["id"] for it in await sidecar.events(run=RUN)] == ["unrecorded", "recorded"]
    await until_flushed(own_fleet)
    assert [it["id"] for it in await sidecar.events(run=RUN)] == ["unrecorded", "recorded"]
