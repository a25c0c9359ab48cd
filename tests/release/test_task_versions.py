"""A release steers tasks without knowing of versions, rejections or failed attempts."""

from tests.work.runs.graphs import show, submit, task

SIGN = "/v1/runs/r/tasks/sign"


async def test_what_a_release_does_to_a_task_changes_its_version_and_erases_no_rejection(fleet, release):
    released, current = await fleet.spawn("old", tree=release.tree), await fleet.start("new")
    await current.subscribe(types=[])
    await submit(released, {"sign": {"manual": True}, "draft": task()})
    run, seen = await show(current), (await current.get(SIGN)).ok()
    await current.nack(await current.take(), error="No ink", delay=0)
    await released.nack(await released.take(), outcome="dead", error="Still none")
    assert (await show(current))["failure"] == {"task": "draft", "error": "Still none"}

    (await current.post(f"{SIGN}/resolve", {"outcome": "failed", "error": "Too long"})).ok()
    (await released.post("/v1/runs/r/retry")).ok()
    (await current.post(f"{SIGN}/resolve", if_version=seen["version"])).problem(409, "run_conflict")
    (await current.post("/v1/runs/r/cancel", if_version=run["version"])).problem(409, "run_conflict")
    assert not {"last_failure", "retry_at"} & (await show(current))["tasks"]["draft"].keys()

    (await released.post(f"{SIGN}/resolve", {"outcome": "failed", "error": "Too short"})).ok()
    rejections = (await current.post(f"{SIGN}/retry")).ok()["rejections"]
    assert [(it["agent"], it["error"]) for it in rejections] == [("new", "Too long"), ("old", "Too short")]
