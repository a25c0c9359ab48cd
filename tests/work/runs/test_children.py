"""Child runs, which steps start."""

from tests.harness.waiting import eventually
from tests.work.runs.graphs import fail, listed, show, submit, task


async def call_child(sidecar, delivery, id, tasks=None, labels=None, **options):
    run = {"id": id, "tasks": tasks or {"a": task()}, "labels": labels}
    return await sidecar.post(f"/v1/deliveries/{delivery['id']}/steps/{id}", {"run": run, **options})


async def start_child(sidecar, *args, **options):
    (await call_child(sidecar, *args, **options)).ok(202)


async def test_a_child_inherits_labels_and_trace_and_is_found_by_its_parent(sidecar):
    parent = await submit(sidecar, {"plan": task()}, labels={"env": "prod", "kind": "root"})
    plan = await sidecar.take()
    too_many = {str(number): "" for number in range(15)}
    assert "'labels'" in (await call_child(sidecar, plan, "c", labels=too_many)).problem(400)

    await start_child(sidecar, plan, "c", labels={"kind": "leaf"})

    child = await show(sidecar, "c")
    assert (child["labels"], child["trace_id"]) == ({"env": "prod", "kind": "leaf"}, parent["trace_id"])
    assert child["parent"] == {"run": "r", "task": "plan", "step": "c"}
    assert (await listed(sidecar, parent="r"), await listed(sidecar, "env:prod")) == (["c"], ["c", "r"])


async def test_a_cancel_reaches_all_32_levels_although_its_sidecar_is_killed(fleet, sidecar):
    doomed = await fleet.spawn()
    await submit(sidecar, {"a": task()})
    for depth in range(32):
        await start_child(sidecar, await sidecar.take(), f"c{depth}")
    deepest = await sidecar.take()
    assert "32 deep" in (await call_child(sidecar, deepest, "deeper")).problem(400)

    (await doomed.post("/v1/runs/r/cancel")).ok()
    doomed.kill()

    assert (await show(sidecar, "c31", wait=30))["state"] == "cancelled"
    assert len(await listed(sidecar, state="cancelled")) == 33
    (await sidecar.settle("ack", deepest)).problem(409, "delivery_lost")


async def test_a_deadline_passes_through_a_failed_child_but_spares_detached_ones_and_undos(fleet, sidecar):
    await sidecar.subscribe(types=[], ack_timeout="1d")
    await submit(sidecar, {"a": task()}, deadline="1h")
    root = await sidecar.take()
    await start_child(sidecar, root, "free", {"a": {"manual": True}}, suspend=False, detach=True)
    await start_child(sidecar, root, "middle", suspend=False)
    middle = await sidecar.take()
    await start_child(sidecar, middle, "leaf", {"a": task(undo={"to": "work"}), "b": {"manual": True}}, suspend=False)
    await sidecar.ack(await sidecar.take(), result=1)
    await fail(sidecar, middle)
    assert [(await show(sidecar, id))["state"] for id in ("middle", "leaf")] == ["failed", "running"]

    await fleet.advance("1h")

    leaf = await show(sidecar, "leaf", wait=10)
    assert (leaf["state"], (await sidecar.take())["results"]) == ("cancelled", {"a": 1})
    (await sidecar.post("/v1/runs/r/cancel")).ok()
    assert await listed(sidecar, state="running") == [leaf["undo"], "free"]


async def test_a_cancel_reaches_more_children_than_one_script_has_time_for(sidecar):
    await submit(sidecar, {"a": task()})
    root = await sidecar.take()
    for number in range(200):
        await start_child(sidecar, root, f"c{number}", {"a": {"manual": True}}, suspend=False)
    await fail(sidecar, root)

    assert (await sidecar.post("/v1/runs/r/cancel")).ok()["state"] == "failed"

    async def are_all_cancelled():
        return len(await listed(sidecar, parent="r", state="cancelled")) == 200

    await eventually(are_all_cancelled)
