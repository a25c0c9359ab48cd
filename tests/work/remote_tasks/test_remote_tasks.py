"""A task with a `region` is worked there, and its run stays at home."""

from tests.cli.conftest import bare_cli  # noqa: F401
from tests.harness.waiting import eventually
from tests.work.archive.moves import until_archived
from tests.work.remote_tasks.shorthands import (
    download,
    output,
    remote,
    say,
    step,
    until_said,
    until_task,
    upload,
)
from tests.work.runs.graphs import complete, fail, fork, show, submit, take_all, task

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


async def start(world, **settings):
    regions = await world.start("fra", "sin", **settings)
    for it in regions:
        await it.subscribe()
    return regions


async def test_a_remote_task_gets_its_inputs_there_and_its_output_result_and_added_tasks_come_home(world, bare_cli):  # noqa: F811
    fra, sin = await start(world)
    tasks = {
        "draft": task(region="fra"),
        "lint": task(),
        "check": remote("draft", "lint", when="ended", data={"n": 1}, priority=7, subject="tides"),
    }
    body = {"id": "r", "tasks": tasks, "input": "in", "tenant": "acme", "labels": {"k": "v"}}
    (await fra.post("/v1/runs", body, headers={"traceparent": f"00-{TRACE}-00f067aa0ba902b7-01"})).ok(201)
    taken = await take_all(fra, 2)
    await fra.ack(taken["draft"], result=[1.10, "é"], artifacts=[await upload(fra, b"\xff\x00"), "s3://far/away"])
    await fail(fra, taken["lint"])

    first = await sin.take()
    event = first["event"]
    assert (first["input"], first["results"], first["errors"]) == ("in", {"draft": [1.1, "é"]}, {"lint": "No ink"})
    assert first["home"] == {"region": "fra", "run": "r"}
    assert (event["task"], event["data"], event["subject"], event["priority"]) == ("check", {"n": 1}, "tides", 7)
    assert (event["tenant"], event["clock"], event["traceparent"][3:35]) == ("acme", "draft:1", TRACE)
    assert await download(sin, first["artifacts"][0]) == b"\xff\x00"
    assert first["artifacts"][1] == {"uri": "s3://far/away"}
    remote_run = await show(sin, event["run"])
    assert (remote_run["labels"], remote_run["home"]) == ({"k": "v"}, {"region": "fra", "run": "r", "task": "check"})
    await until_task(fra, "check", state="running", region="sin", agent="agent@sin", remote_run=event["run"])

    await say(sin, first, "Wrong")
    await until_said(fra, "Wrong")
    await sin.nack(first, error="Try again", delay=0)
    second = await sin.take()
    await say(sin, second, "Right")
    added = {"more": remote("check"), "last": task("more", "draft")}
    await sin.ack(second, result="fine", artifacts=[await upload(sin, b"notes")], tasks=added)
    done = await until_task(fra, "check", state="done", result="fine", attempt=2, clock="check:1,draft:1")
    assert await download(fra, done["artifacts"][0]) == b"notes"

    assert (await complete(sin, "more"))["more"]["results"] == {"check": "fine"}
    assert (await complete(fra, "last"))["last"]["results"]["more"] == "more"
    assert (await show(fra, wait=10))["state"] == "done"
    items = (await fra.get("/v1/runs/r/output", limit=500)).ok()["output"]
    own = [it for it in items if it["task"] == "check"]
    shown = [it.get("text") or it.get("state") or it["kind"] for it in own]
    assert shown == ["running", "Wrong", "reset", "running", "Right", "done"]
    assert own[1]["dispatch"] == own[2]["dispatch"] != own[4]["dispatch"]

    assert "work@sin" in (await bare_cli.run("run", "show", "r", SIDECAR_URL=fra.url)).out

    await fork(fra, ["more"])
    await complete(sin, "more")
    await until_task(fra, "last", "f", state="ready")


async def test_retries_cancels_timeouts_and_undos_follow_a_remote_task(world):
    fra, sin = await start(world, tick=0.5)
    await submit(fra, {"book": remote(undo={"to": "work", "data": "unbook"}), "pay": remote("book")})
    await complete(sin, "book")
    await fail(sin, await sin.take())
    undo = await sin.take()
    assert (undo["event"]["data"], undo["results"]) == ("unbook", {"book": "book"})
    assert (await show(fra))["failure"] == {"task": "pay", "error": "No ink"}
    await sin.ack(undo)

    await submit(fra, {"a": remote(timeout="1h")}, "again")
    first = await sin.take()
    (await step(sin, first, "kept", result=1)).ok(200)
    await fail(sin, first)
    await until_task(fra, "a", "again", state="failed")
    there = f"/v1/runs/{first['event']['run']}"
    assert "Retry it there" in (await sin.post(f"{there}/retry")).problem(409)
    assert "'fra'" in (await sin.post(f"{there}/fork", {})).problem(409)
    for letter in await sin.dead():
        (await sin.post(f"/v1/dead/{letter['id']}/retry")).problem(409, "not_retryable")

    await until_archived(world["fra"], "again")
    await until_archived(world["sin"], first["event"]["run"])
    (await fra.post("/v1/runs/again/retry")).ok()
    second = await sin.take()
    assert (second["event"]["id"], second["steps"]["kept"]["result"]) == (first["event"]["id"], 1)
    assert "stay in the region" in (await step(sin, second, "far", ask={"to": "work", "region": "fra"})).problem(400)
    (await step(sin, second, "near", ask={"to": "work"})).ok(202)
    child = await sin.take()
    await say(sin, child, "Child")
    await until_said(fra, "Child", "again")
    assert (await until_task(fra, "a", "again", state="running"))["waiting_for"]["step"] == "near"
    await world["fra"].advance("2h")
    await until_task(fra, "a", "again", state="failed", error="timeout")
    await until_task(sin, "near", child["event"]["run"], state="cancelled")

    (await fra.post("/v1/runs/again/retry", {"forget": "all"})).ok()
    third = await sin.take()
    assert not third.get("steps")
    (await fra.post("/v1/runs/again/cancel")).ok()
    await until_task(sin, "a", third["event"]["run"], state="cancelled")
    (await sin.settle("ack", third)).problem(409, "delivery_lost")

    await submit(fra, {"a": remote()}, "failed")
    parent = await sin.take()
    (await step(sin, parent, "near", ask={"to": "work"}, suspend=False)).ok(202)
    child = await sin.take()
    await fail(sin, parent)
    await until_task(fra, "a", "failed", state="failed")
    (await fra.post("/v1/runs/failed/cancel")).ok()
    await until_task(sin, "near", child["event"]["run"], state="cancelled")

    await fra.publish()
    (await step(fra, await fra.take(), "far", ask={"to": "work", "region": "sin", "data": "When?"})).ok(202)
    await sin.ack(await sin.take(), result="Noon")
    assert (await fra.take())["steps"]["far"]["result"] == "Noon"


async def test_what_cannot_be_worked_in_a_region_says_why_at_home(world):
    world.plan("fra", "sin")
    fra = await world.sidecar("fra", "agent", watchdog_stale="1m")
    sin = await world.sidecar("sin", "agent", regions__fra__allow='{"tasks": ["work", "absent"]}')
    await sin.subscribe()
    await fra.subscribe()

    assert "'mars'" in (await fra.post("/v1/runs", {"tasks": {"a": task(region="mars")}})).problem(400)
    manual = {"manual": True, "region": "sin"}
    assert "manual" in (await fra.post("/v1/runs", {"tasks": {"a": manual}})).problem(400)
    schedule = {"every": "1h", "run": {"tasks": {"a": task(region="mars")}}}
    assert "'mars'" in (await fra.put("/v1/schedules/s", schedule)).problem(400)

    file, text = bytes(700_000), "x" * 400_000
    await submit(fra, {"out": remote(data=text), "back": remote()}, "large", artifacts=[await upload(fra, file)])
    await sin.ack(await sin.take(), result=text, artifacts=[await upload(sin, file)])
    for name in ("out", "back"):
        assert "1 MiB" in (await until_task(fra, name, "large", state="failed"))["error"]

    await submit(
        fra, {"secret": remote(to="vault"), "adds": remote(), "stopped": remote(), "lost": remote(to="absent")}
    )
    error = (await until_task(fra, "secret", state="failed"))["error"]
    assert "'sin'" in error and "'vault'" in error
    taken = await take_all(sin, 2)
    await sin.ack(taken["adds"], tasks={"lost": task()})
    assert "already has a task" in (await until_task(fra, "adds", state="failed"))["error"]
    (await sin.post(f"/v1/runs/{taken['stopped']['event']['run']}/cancel")).ok()
    assert "cancelled in the region" in (await until_task(fra, "stopped", state="failed"))["error"]

    await until_task(fra, "lost", no_subscriber=True)
    world.cut("fra", "sin")
    await submit(fra, {"a": remote()}, "cut")
    await eventually(lambda: _is_held(fra))
    await world["fra"].advance("2m")
    for id, reason in (("r", "no_subscriber"), ("cut", "not_arrived")):

        async def stall(id=id):
            return (await show(fra, id))["stalled"]

        assert {"reason": reason, "region": "sin"}.items() <= (await eventually(stall)).items()
    world.heal()
    await sin.subscribe("absent")
    await sin.ack(await sin.take("absent"), result=1)
    await until_task(fra, "lost", state="done")

    there = (await sin.take())["event"]["run"]
    (await sin.post("/v1/erasures", {"run": there})).ok(202)
    assert "in the region" in (await until_task(fra, "a", "cut", state="failed"))["error"]
    await submit(fra, {"a": remote()}, "left")
    (await fra.post("/v1/regions/sin/retire")).ok()
    assert "retired" in (await until_task(fra, "a", "left", state="failed"))["error"]


async def _is_held(sidecar):
    return (await sidecar.get("/v1/regions")).ok()["regions"][0]["pending"]


async def test_a_partition_loses_nothing_of_a_wide_fan_out(world):
    fra, sin = await start(world)
    parts = {f"p{n}": remote() for n in range(100)}
    await submit(fra, parts | {"sum": remote(*parts)})
    taken = await take_all(sin, 100)
    world.cut("fra", "sin")
    await say(sin, taken["p0"], "Cut off")
    (await sin.post("/v1/acks", [{"id": it["id"], "result": name} for name, it in taken.items()])).ok()

    async def are_reported():  # or the move below would end their retention first
        async with world["sin"].redis_client() as redis:
            timers = await redis.zrange(world["sin"].key("timers"), 0, -1)
        return not any(timer.startswith(b"remote_run\n") for timer in timers)

    await eventually(are_reported)
    for region in ("fra", "sin"):
        await world[region].advance("30d")
    world.heal()

    assert (await complete(sin, "sum"))["sum"]["results"] == {name: name for name in parts}
    assert (await show(fra, wait=10))["state"] == "done"
    assert (await output(fra)).count("Cut off") == 1
    assert await sin.next() == []


async def test_erasing_a_run_at_home_removes_the_remote_tasks_beneath_it(world):
    fra, sin = await start(world)
    await submit(fra, {"a": task()})
    await submit(fra, {"a": remote()}, "other")
    other = await sin.take()
    (await step(fra, await fra.take(), "far", ask={"to": "work", "region": "sin", "data": "Secret"})).ok(202)
    asked = await sin.take()

    erasure = (await fra.post("/v1/erasures", {"run": "r"})).ok(202)
    assert (await fra.get(f"/v1/erasures/{erasure['id']}", wait=30)).ok()["state"] == "done"

    async def is_gone():
        run = await sin.get(f"/v1/runs/{asked['event']['run']}")
        return run.status == 404 and "Secret" not in str(await sin.events())

    await eventually(is_gone)
    await sin.ack(other)
    assert (await show(fra, "other", wait=10))["state"] == "done"
