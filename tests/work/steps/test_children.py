"""Steps that end with a run or a job."""

import json

import pytest

from tests.harness.client import segment
from tests.harness.waiting import eventually
from tests.work.jobs import calls as jobs
from tests.work.jobs.provider import standing_in
from tests.work.runs.graphs import show, submit, task
from tests.work.steps.calls import (
    again,
    call,
    done,
    history,
    one,
    start,
    states,
    step,
    suspend,
    suspended,
    until_nothing_is_kept,
)

CRITIC = {"to": "critic", "data": "draft"}


async def a_task(sidecar, tasks=None, **settings):
    await sidecar.subscribe(**settings)
    await sidecar.subscribe("critic", types=[])
    await submit(sidecar, tasks or {"a": task()})
    return await sidecar.take()


async def state_of(sidecar, run, wait=10):
    return (await show(sidecar, run, wait=wait))["state"]


@pytest.mark.parametrize("result", [None, {"score": 3}, "x" * 100_000], ids=["null", "small", "large"])
async def test_an_ask_ends_with_its_tasks_result(fleet, sidecar, other, result):
    await sidecar.subscribe("critic", types=[])
    await suspend(sidecar, await one(sidecar), "review, 1: é", ask=CRITIC)
    asked = await other.take("critic")
    assert (asked["event"]["data"], asked["event"]["run"]) == (
        "draft",
        (await suspended(other))[0]["waiting_for"]["run"],
    )
    await other.ack(asked, result=result)
    delivery = await sidecar.take()
    assert await step(sidecar, delivery, "review, 1: é", ask=CRITIC) == done(result, replayed=True)
    assert await sidecar.next("critic") == []
    await sidecar.ack(delivery)
    await until_nothing_is_kept(fleet)


@pytest.mark.parametrize("body", [{"ask": CRITIC}, {"run": {"id": "named", "tasks": {"t": CRITIC}}}], ids=list)
async def test_a_retry_asks_again_for_a_failed_child_under_a_new_id(sidecar, body):
    await suspend(sidecar, await a_task(sidecar), "review", **body)
    first = await sidecar.take("critic")
    assert (await show(sidecar, first["event"]["run"]))["parent"] == {"run": "r", "task": "a", "step": "review"}
    await sidecar.nack(first, outcome="dead", error="No ink.")
    delivery = await sidecar.take()
    failed = delivery["steps"]["review"]
    assert (failed["state"], "No ink." in failed["error"]) == ("failed", True)
    await sidecar.nack(delivery, outcome="dead")

    (await sidecar.post("/v1/runs/r/retry")).ok()
    await suspend(sidecar, await sidecar.take(), "review", **body)
    second = await sidecar.take("critic")
    assert (await history(sidecar))["review"]["run"] == second["event"]["run"] != first["event"]["run"]


@pytest.mark.parametrize(
    ("resolution", "ended"),
    [
        ({"result": "yes"}, {"state": "done", "result": "yes", "error": None}),
        ({"outcome": "failed", "error": "Too dear."}, {"state": "failed", "result": None, "error": "Too dear."}),
    ],
)
async def test_an_approval_is_listed_and_ends_as_it_is_resolved(sidecar, resolution, ended):
    await suspend(sidecar, await one(sidecar), "sign off", approval={"cents": 5})
    (approval,) = (await sidecar.get("/v1/approvals")).ok()["approvals"]
    assert approval["data"] == {"cents": 5}
    (await sidecar.post(f"/v1/runs/{approval['run']}/tasks/{segment(approval['task'])}/resolve", resolution)).ok()
    assert (await sidecar.take())["steps"] == {"sign off": ended}


async def test_a_run_gives_the_results_of_the_tasks_that_no_other_needs(sidecar):
    tasks = {"x": CRITIC, "y": CRITIC | {"needs": ["x"]}, "z": CRITIC}
    await suspend(sidecar, await a_task(sidecar), "child", run={"id": "c", "tasks": tasks})
    for _ in tasks:
        delivery = await sidecar.take("critic")
        await sidecar.ack(delivery, result=delivery["event"]["task"])
    result = (await sidecar.take())["steps"]["child"]["result"]
    assert result == {"id": "c", "state": "done", "results": {"y": "y", "z": "z"}}


async def test_an_existing_run_is_waited_for_and_is_no_child(sidecar):
    delivery = await a_task(sidecar)
    await submit(sidecar, {"t": CRITIC}, "other")
    (await call(sidecar, delivery, "s", run={"id": "none"})).problem(404)
    assert "cycle" in (await call(sidecar, delivery, "s", run={"id": "r"})).problem(400)
    (await call(sidecar, delivery, "s", run={"id": "other", "tasks": {"t": task()}})).problem(409, "run_conflict")
    assert (await step(sidecar, delivery, "impatient", run={"id": "other"}, timeout=0.01, wait=5))[
        "state"
    ] == "timed_out"
    await suspend(sidecar, delivery, "s", run={"id": "other"})
    await sidecar.ack(await sidecar.take("critic"), result=7)
    delivery, result = await sidecar.take(), {"id": "other", "state": "done", "results": {"t": 7}}
    assert delivery["steps"]["s"]["result"] == result
    assert await step(sidecar, delivery, "ended already", run={"id": "other"}) == done(result)


@pytest.mark.parametrize("ending", ["ack", "cancel", "forget", "resolve", "delete"])
async def test_open_children_are_cancelled_unless_they_are_detached(sidecar, ending):
    delivery = await (one if ending == "delete" else a_task)(sidecar)
    await start(sidecar, delivery, "tied", run={"id": "tied", "tasks": {"t": CRITIC}})
    await start(sidecar, delivery, "free", run={"id": "free", "tasks": {"t": CRITIC}}, detach=True)
    if ending == "ack":
        await sidecar.ack(delivery)
    elif ending == "forget":
        await sidecar.nack(delivery, forget_steps=["tied", "free"])
    else:
        await suspend(sidecar, delivery, "tied")
        ends = {"cancel": "/v1/runs/r/cancel", "resolve": "/v1/runs/r/tasks/a/resolve"}
        (await (sidecar.post(ends[ending]) if ending in ends else sidecar.delete("/v1/subscriptions/work"))).ok()
    assert (await state_of(sidecar, "tied"), await state_of(sidecar, "free", 0.1)) == ("cancelled", "running")
    assert await suspended(sidecar) == await suspended(sidecar, run="r") == []


async def test_a_timeout_cancels_the_child(fleet, sidecar):
    await suspend(sidecar, await a_task(sidecar), "slow", ask=CRITIC, timeout="1m")
    asked = await sidecar.take("critic")
    await fleet.advance("1m")
    assert states(await sidecar.take()) == {"slow": "timed_out"}
    assert await state_of(sidecar, asked["event"]["run"]) == "cancelled"


async def test_a_cancelled_child_fails_its_step(sidecar):
    await suspend(sidecar, await a_task(sidecar), "child", run={"id": "c", "tasks": {"t": CRITIC}})
    (await sidecar.post("/v1/runs/c/cancel")).ok()
    ended = (await sidecar.take())["steps"]["child"]
    assert (ended["state"], ended["result"]["state"]) == ("failed", "cancelled")


async def test_an_ask_and_a_wait_for_its_run_each_get_their_own_result(sidecar):
    delivery = await a_task(sidecar)
    await start(sidecar, delivery, "ask", ask=CRITIC)
    asked = await sidecar.take("critic")
    await start(sidecar, delivery, "run", run={"id": (child := asked["event"]["run"])})
    await suspend(sidecar, delivery, "both", all=["ask", "run"])
    await sidecar.ack(asked, result=7)
    results = {name: it["result"] for name, it in (await sidecar.take())["steps"].items()}
    assert results == {"ask": 7, "run": {"id": child, "state": "done", "results": {"ask": 7}}, "both": None}


@pytest.mark.parametrize("order", ["strict", "subject"])
async def test_only_its_descendants_pass_suspended_work_in_an_order(sidecar, order):
    async def only(what):
        (delivery,) = await sidecar.next(max=9, wait=10)
        assert (delivery["event"]["data"], await sidecar.next(wait=0.1)) == (what, [])
        return delivery

    def ask(data, to="work"):
        return {"to": to, "subject": "s", "data": data}

    await sidecar.subscribe(order=order)
    await sidecar.subscribe("critic", types=[])
    for data in ("parent", "stranger"):
        await sidecar.publish(subject="s", data=data)
    parent = await only("parent")
    await start(sidecar, parent, "1", ask=ask("child"))
    await start(sidecar, parent, "2", ask=ask("sibling"))
    assert await sidecar.next(wait=0.2) == []
    await suspend(sidecar, parent, "both", all=["1", "2"])
    await suspend(sidecar, await only("child"), "elsewhere", ask=ask("", "critic"))
    await suspend(sidecar, await sidecar.take("critic"), "back", ask=ask("great-grandchild"))
    await sidecar.ack(await only("great-grandchild"))
    await sidecar.ack(await sidecar.take("critic"))
    for data in ("child", "sibling", "parent", "stranger"):
        await sidecar.ack(await only(data))


@pytest.mark.parametrize("child_is", ["ready", "acked", "nacked", "suspended"])
async def test_woken_work_never_runs_beside_its_descendant_in_an_order(fleet, sidecar, child_is):
    parent = await one(sidecar, order="strict")
    await start(sidecar, parent, "child", ask={"to": "work"}, detach=True)
    await suspend(sidecar, parent, "nap", sleep="1m")
    await sidecar.until_status(backlog=1)
    child = None if child_is == "ready" else await sidecar.take()
    await fleet.advance("1m")
    await sidecar.until_status(suspended=0)
    if child:
        assert await sidecar.next(wait=0.1) == []
    if child_is == "suspended":
        await suspend(sidecar, child, "nap", sleep=0.01)
    elif child:
        await (sidecar.ack(child) if child_is == "acked" else sidecar.nack(child, delay=0))
    (woken,) = await sidecar.next(max=9, wait=10)
    assert (woken["event"]["id"], await sidecar.next(wait=0.1)) == (parent["event"]["id"], [])
    await sidecar.ack(woken)
    assert len(await sidecar.work_off()) == (child_is != "acked")


@pytest.mark.parametrize("webhook_first", [False, True])
@pytest.mark.parametrize(("news", "state"), [("batch.completed", "done"), ("batch.failed", "failed")])
async def test_a_job_step_ends_with_the_job_events_data(fleet, webhook_first, news, state):
    async with standing_in() as provider:
        sidecar = await jobs.start(fleet, provider)
        delivery, job = await a_task(sidecar), {"provider": "openai", "id": "j"}
        if webhook_first:
            await jobs.hook(sidecar, jobs.ended("j", news))
            await jobs.all_read(sidecar)
        else:
            await suspend(sidecar, delivery, "embed", job=job)
            assert (await show(sidecar))["tasks"]["a"]["waiting_for"]["job"] == job
            await jobs.hook(sidecar, jobs.ended("j", news))
            delivery = await sidecar.take()
        ended = await step(sidecar, delivery, "embed", job=job)
        (event,) = await eventually(lambda: jobs.announced(sidecar))
        assert (ended["state"], ended["result"], event["task"]) == (state, event["data"], "a")


async def test_an_ack_with_a_job_cancels_open_steps_and_keeps_the_others_for_a_retry(fleet):
    async with standing_in() as provider:
        sidecar = await jobs.start(fleet, provider)
        delivery = await one(sidecar)
        await step(sidecar, delivery, "paid", result=1)
        await start(sidecar, delivery, "nap", sleep="1h")
        await sidecar.ack(delivery, job={"provider": "openai", "id": "j", "deadline": 0.05, "on_timeout": "retry"})
        assert states(await sidecar.take()) == {"paid": "done", "nap": "cancelled"}


@pytest.mark.parametrize(
    ("body", "right"),
    [
        ({"event": {"type": "secret.>"}}, "read"),
        ({"ask": {"to": "bank"}}, "tasks"),
        ({"run": {"tasks": {"t": {"to": "bank"}}}}, "tasks"),
        ({"job": {"provider": "openai", "id": "j"}}, "providers"),
    ],
)
async def test_a_step_needs_the_rights_of_what_it_does(fleet, body, right):
    policies = {"worker": {"subscriptions": ["work"], "read": ["job.>"], "publish": ["job.>"]}, "stranger": {}}
    worker, stranger = [await fleet.start(name, policies=json.dumps(policies)) for name in policies]
    delivery = await one(worker)
    assert right in (await call(worker, delivery, "s", **body)).problem(403)
    assert "subscriptions" in (await call(stranger, delivery, "s", result=1)).problem(403)
    await start(worker, delivery, "s", event={"type": "job.done"})
    assert states(await again(worker, delivery)) == {"s": "waiting"}
