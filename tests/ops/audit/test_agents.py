"""A record's `agent` is who did it, and its `holder` whose work that ended."""

import pytest

from sidecar.work.runs import store
from tests.harness.faults import until_audited
from tests.work.runs.graphs import submit, task


@pytest.fixture
async def worker(fleet):
    worker = await fleet.start("worker")
    await worker.subscribe()
    return worker


@pytest.fixture
async def operator(fleet):
    return await fleet.start("operator")


async def who(fleet, action, count=1):
    return {(it["agent"], it.get("holder")) for it in await until_audited(fleet, action, count)}


async def test_a_cancel_is_the_operators_with_all_that_it_ends(fleet, worker, operator):
    await submit(worker, {"a": task()})
    (await worker.post("/v1/leases/l", {"delivery": (await worker.take())["id"]})).ok()

    (await operator.post("/v1/runs/r/cancel")).ok()

    for action in ("delivery.cancelled", "lease.released", "task.cancelled"):
        assert await who(fleet, action) == {("operator", "worker")}, action
    assert await who(fleet, "run.cancelled") == {("operator", None)}


async def test_so_is_a_cancel_that_another_sidecar_finishes(fleet, worker, operator):
    await submit(worker, {f"t{number}": {"manual": True} for number in range(500)})
    # Only its first script, as when its sidecar dies.
    await operator.daemon.kernel.scripts.call(store.CANCEL, {"id": "r"})
    await operator.stop()
    await fleet.advance("5s")

    assert await who(fleet, "task.cancelled", 500) == {("operator", None)}
    assert await who(fleet, "run.cancelled") == {("operator", None)}


async def test_a_break_is_the_operators(fleet, worker, operator):
    (await worker.post("/v1/leases/l")).ok()

    (await operator.delete("/v1/leases/l")).ok()

    assert await who(fleet, "lease.broken") == {("operator", "worker")}
    assert await who(fleet, "lease.granted") == {("worker", None)}


async def test_a_task_that_is_resolved_by_hand_says_so(fleet, worker, operator):
    await submit(worker, {"a": task(), "b": task("a")})
    await worker.take()

    (await operator.post("/v1/runs/r/tasks/a/resolve")).ok()
    await worker.ack(await worker.take())

    found = [(it["agent"], it.get("holder"), it.get("resolved")) for it in await until_audited(fleet, "task.done", 2)]
    assert found == [("operator", "worker", True), ("worker", None, None)]


async def test_a_task_that_another_agent_settles_is_that_agents(fleet, worker, operator):
    await submit(worker, {"a": task(), "b": task()})

    await operator.ack(await worker.take())
    await operator.nack(await worker.take(), outcome="dead")

    for action in ("delivery.acked", "task.done", "delivery.nacked", "delivery.dead", "task.failed"):
        assert await who(fleet, action) == {("operator", "worker")}, action


async def test_what_runs_out_is_its_holders_whichever_sidecar_notices(fleet, worker, operator):
    await worker.subscribe(max_attempts=1, ack_timeout="1m")
    await worker.publish()
    (await worker.post("/v1/leases/l", {"delivery": (await worker.take())["id"], "ttl": "1h"})).ok()
    await submit(worker, {"a": {"manual": True}}, deadline="1m")
    await worker.stop()

    await fleet.advance("2m")

    for action in ("delivery.expired", "delivery.dead", "lease.released", "task.cancelled", "run.failed"):
        assert await who(fleet, action) == {("worker", None)}, action


async def test_a_pause_that_was_asked_for_says_so(fleet, operator):
    (await operator.put("/v1/budgets/b", {"limits": {"requests": {"rate": 1, "per": 1}}})).ok()
    (await operator.post("/v1/budgets/b/pause", {"for": "90s"})).ok()

    (record,) = await until_audited(fleet, "budget.paused")
    assert (record["reason"], record["for"], record.get("provider")) == ("requested", 90, None)
