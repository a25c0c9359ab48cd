import pytest

from tests.work.runs.graphs import complete, fail, fork, listed, show, states, submit, take_all, task

SAGA = {
    "book": task(undo={"to": "work", "data": {"refund": 1.10}}),
    "mail": task("book"),
    "pay": task("mail", undo={"to": "work"}),
    "ship": task("pay", undo={"to": "work"}),
}


async def until_shipping(sidecar, **fields):
    await submit(sidecar, SAGA, **fields)
    for name in ("book", "mail", "pay"):
        await complete(sidecar, name)
    return await sidecar.take()


@pytest.mark.parametrize("end", ["failure", "cancel", "deadline"])
async def test_done_tasks_are_undone_last_first_in_a_child_that_nothing_of_its_parent_stops(fleet, sidecar, end):
    await sidecar.subscribe(types=[], ack_timeout="1d")
    ship = await until_shipping(sidecar, input=7, deadline="1h", labels={"order": "17"})
    if end == "failure":
        await fail(sidecar, ship)
    elif end == "cancel":
        (await sidecar.post("/v1/runs/r/cancel")).ok()
    await fleet.advance("2h")
    run = await show(sidecar, wait=10)
    (await sidecar.post("/v1/runs/r/cancel")).ok()

    pay = (await complete(sidecar, "pay"))["pay"]
    book = (await complete(sidecar, "book"))["book"]

    assert (pay["results"], book["results"], book["input"]) == ({"pay": "pay"}, {"book": "book"}, 7)
    assert (book["event"]["data"], book["event"]["run"]) == ({"refund": 1.1}, run["undo"])
    undo = await show(sidecar, run["undo"])
    assert (undo["state"], undo["parent"]) == ("done", {"run": "r", "task": None, "step": None})
    assert (undo["labels"], undo["trace_id"], undo["deadline_at"]) == ({"order": "17"}, run["trace_id"], None)
    assert await listed(sidecar, parent="r") == [run["undo"]]


async def test_a_failed_undo_stops_the_rest_and_can_be_retried_but_its_parent_cannot(sidecar):
    await fail(sidecar, await until_shipping(sidecar))
    undo, (letter,) = (await show(sidecar))["undo"], await sidecar.dead()
    await fail(sidecar, await sidecar.take())
    assert await states(sidecar, undo) == {"pay": "failed", "book": "skipped"}

    for path in ("retry", "tasks/ship/retry"):
        assert "Fork it" in (await sidecar.post(f"/v1/runs/r/{path}")).problem(409, "run_conflict")
    assert "undo" in (await sidecar.post(f"/v1/dead/{letter['id']}/retry")).problem(409, "not_retryable")
    (await sidecar.post(f"/v1/runs/{undo}/fork")).problem(409, "run_conflict")
    (await sidecar.post(f"/v1/runs/{undo}/retry")).ok()

    await complete(sidecar, "pay")
    await complete(sidecar, "book")
    assert [(await show(sidecar, id))["state"] for id in ("r", undo)] == ["failed", "done"]


async def test_an_undo_gets_its_tasks_artifacts_and_keeps_them(fleet, sidecar):
    uri = (await sidecar.post("/v1/artifacts", b"ticket")).ok(201)["uri"]
    await submit(sidecar, SAGA)
    await sidecar.ack(await sidecar.take(), artifacts=[uri])
    await fail(sidecar, await sidecar.take())

    undoing = await sidecar.take()

    assert [it["uri"] for it in undoing["artifacts"]] == [uri]
    async with fleet.redis_client() as redis:
        assert await redis.sismember(fleet.key(f"artifact_runs:{uri[-64:]}"), undoing["event"]["run"])


async def test_a_run_with_nothing_to_undo_has_no_child_and_can_be_retried(sidecar):
    await submit(sidecar, {"book": SAGA["book"]})
    await fail(sidecar, await sidecar.take())

    assert (await sidecar.post("/v1/runs/r/retry")).ok()["undo"] is None
    await complete(sidecar, "book")

    assert await listed(sidecar) == ["r"]


async def test_a_fork_builds_on_no_task_that_is_undone_or_about_to_be(sidecar):
    await fail(sidecar, await until_shipping(sidecar))
    undoing = await sidecar.take()
    assert (await fork(sidecar, [], "early"))["counts"]["done"] == 0

    await fail(sidecar, undoing)

    await fork(sidecar, [])
    assert await states(sidecar, "f") == {"book": "done", "mail": "done", "pay": "ready", "ship": "waiting"}


async def test_a_fork_keeps_results_and_artifacts_and_leaves_the_first_run_alone(sidecar):
    own, made = [(await sidecar.post("/v1/artifacts", it)).ok(201)["uri"] for it in (b"brief", b"draft")]
    tasks = {"a": task(), "b": task("a", data=[1]), "c": task("b")}
    await submit(sidecar, tasks, input=1, labels={"k": "v"}, deadline="1h", artifacts=[own])
    await sidecar.ack(await sidecar.take(), result="kept", artifacts=[made])
    first = (await complete(sidecar, "b"))["b"]
    await complete(sidecar, "c")
    before = await show(sidecar)

    forked = await fork(sidecar, ["b"], input=2)

    again = (await complete(sidecar, "b"))["b"]
    assert (again["input"], again["results"], again["event"]["data"]) == (2, {"a": "kept"}, [1])
    assert ([it["uri"] for it in again["artifacts"]], again["event"]["clock"]) == ([own, made], "a:1")
    assert again["event"]["id"] != first["event"]["id"]
    assert (forked["labels"], forked["forked_from"], bool(forked["deadline_at"])) == ({"k": "v"}, "r", True)
    await complete(sidecar, "c")
    after = await show(sidecar)
    for view in (before, after):
        del view["tasks"]["a"]["artifacts"][0]["url"]  # it has the second in which it was made
    assert ((await show(sidecar, "f"))["state"], after) == ("done", before)


async def test_a_fork_leaves_out_what_its_tasks_had_added_and_so_does_a_fork_of_that(sidecar):
    await submit(sidecar, {"start": task(), "plan": task("start")})
    await complete(sidecar, "start")
    await sidecar.ack(await sidecar.take(), tasks={"part": task()})
    await sidecar.ack(await sidecar.take(), tasks={"detail": task("part")})
    await complete(sidecar, "detail")

    assert (await fork(sidecar, [], "whole"))["state"] == "done"
    assert set((await fork(sidecar, ["plan"], "fewer", "whole"))["tasks"]) == {"start", "plan"}
    await complete(sidecar, "plan")
    await fork(sidecar, ["part"], "some", "whole")

    assert await states(sidecar, "some") == {"start": "done", "plan": "done", "part": "ready"}
    await sidecar.ack(await sidecar.take(), tasks={"detail": task("part")})


async def test_a_fork_does_not_start_the_losers_of_a_race_that_it_keeps(sidecar):
    await submit(sidecar, {"a": task(), "b": task(), "race": task("a", "b", quorum=1, cancel_rest=True), "z": task()})
    await sidecar.ack((await take_all(sidecar, 3))["a"])
    await complete(sidecar, "race")

    lost = (await fork(sidecar, ["z"]))["tasks"]["b"]

    assert (lost["state"], lost["ready_at"]) == ("cancelled", None)


async def test_a_fork_is_made_once_and_bad_ones_are_refused_by_name(sidecar):
    await submit(sidecar, {"a": task()})
    await fork(sidecar, ["a"])

    (await sidecar.post("/v1/runs/r/fork", {"from": ["a"], "id": "f"})).ok(200)
    for body in ({"from": ["a"], "id": "f", "input": 1}, {"id": "r"}):
        (await sidecar.post("/v1/runs/r/fork", body)).problem(409, "run_conflict")
    for body in ({"from": ["z"]}, {"from": "a"}, {"form": []}):
        assert "'from'" in (await sidecar.post("/v1/runs/r/fork", body)).problem(400)
    assert "'input'" in (await sidecar.post("/v1/runs/r/fork", {"input": "x" * 600_000})).problem(413)
    (await sidecar.post("/v1/runs/none/fork")).problem(404)
    assert await listed(sidecar) == ["f", "r"]


async def test_a_fork_with_its_own_input_needs_the_right_to_its_tasks(fleet, sidecar):
    operator = await fleet.start("operator", policies='{"operator": {"operator": ["runs"]}}')
    await submit(sidecar, {"a": task()})

    await fork(operator, ["a"])

    assert "'tasks'" in (await operator.post("/v1/runs/r/fork", {"input": 1})).problem(403)
