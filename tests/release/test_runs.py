"""Runs that a release began, or works on."""

from tests.work.runs.graphs import complete, fork, submit, task

TASKS = {"a": task(data={"x": 1.50}, priority=3, subject="s"), "b": task("a", quorum=1), "c": {"manual": True}}
DEFAULTS = {"delay": 0, "timeout": None, "when": "done", "cancel_rest": False}


async def test_a_body_without_new_fields_is_the_same_run_to_both_and_any_other_waits(fleet, release):
    released, current = await fleet.spawn("old", tree=release.tree), await fleet.start("new")
    await current.subscribe(types=[])
    await submit(released, TASKS, input=[1], deadline="1h")
    spelt_out = {name: it | DEFAULTS for name, it in TASKS.items()}
    body = {"id": "r", "tasks": spelt_out, "input": [1], "deadline": "1h", "labels": {}}

    (await current.post("/v1/runs", body)).ok(200)
    (await current.post("/v1/runs/r/tasks/c/resolve", {"by": "Ada"})).ok()

    held = await current.take()
    for reply in (
        await current.post("/v1/runs", {"tasks": TASKS, "labels": {"k": "v"}}),
        await current.post("/v1/runs", {"tasks": {"a": task(delay=1)}}),
        await current.post("/v1/runs/r/fork"),
        await current.settle("ack", held, {"tasks": {"d": task(timeout=1)}}),
    ):
        reply.problem(409, "upgrade_pending")
    await released.ack(held, tasks={"d": task("b")})
    await complete(released, "b")

    released.terminate()
    await released.exit_code()
    assert set((await fork(current, ["a"]))["tasks"]) == set(TASKS)
    assert set((await fork(current, ["b"], "g"))["tasks"]) == {*TASKS, "d"}
