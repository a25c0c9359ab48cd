"""GET /v1/approvals, and the lighter views of a run."""

MANUAL = {"manual": True}


async def waiting(sidecar):
    return [(it["run"], it["task"]) for it in (await sidecar.get("/v1/approvals")).ok()["approvals"]]


async def test_a_manual_task_is_listed_while_it_is_ready(sidecar):
    tasks = {"draft": {"to": "work"}, "sign": {**MANUAL, "needs": ["draft"], "data": {"sum": 10**30}}}
    (await sidecar.post("/v1/runs", {"id": "r", "tasks": tasks})).ok()
    assert await waiting(sidecar) == []

    await sidecar.ack(await sidecar.take())
    (approval,) = (await sidecar.get("/v1/approvals")).ok()["approvals"]
    assert (approval["needs"], approval["data"]) == (["draft"], {"sum": 10**30})
    assert (await sidecar.get("/v1/runs/r/tasks/sign")).ok()["data"] == approval["data"]

    (await sidecar.post("/v1/runs/r/tasks/sign/resolve", {"outcome": "failed"})).ok()
    assert await waiting(sidecar) == []
    (await sidecar.post("/v1/runs/r/retry")).ok()
    assert await waiting(sidecar) == [("r", "sign")]
    (await sidecar.post("/v1/runs/r/cancel")).ok()
    assert await waiting(sidecar) == []


async def test_approvals_come_in_pages_longest_waiting_first(sidecar):
    for run in "cab":
        (await sidecar.post("/v1/runs", {"id": run, "tasks": {"sign": MANUAL}})).ok()
    first = (await sidecar.get("/v1/approvals", limit=2)).ok()
    second = (await sidecar.get("/v1/approvals", limit=2, cursor=first["cursor"])).ok()
    assert [(it["run"], it["data"]) for it in first["approvals"] + second["approvals"]] == [(it, None) for it in "cab"]
    assert second["cursor"] is None


async def test_a_run_can_be_read_without_its_results_or_its_tasks(sidecar):
    (await sidecar.post("/v1/runs", {"id": "r", "tasks": {"a": {"to": "work"}}})).ok()
    await sidecar.ack(await sidecar.take(), result="long")

    task = (await sidecar.get("/v1/runs/r", results="false")).ok()["tasks"]["a"]
    assert (task["state"], task["result"], task["result_omitted"]) == ("done", None, True)
    assert [(await sidecar.get("/v1/runs/r", tasks="false")).ok()] == (await sidecar.get("/v1/runs")).ok()["runs"]
