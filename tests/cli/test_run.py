import asyncio
import json
import os
import sys

from tests.cli.running import EXACT, HOSTILE
from tests.harness.faults import until_audited
from tests.harness.waiting import eventually
from tests.work.steps.calls import states, step, suspend

CHAIN = {"a": {"to": "work"}, "b": {"to": "work", "needs": ["a"]}}
MANUAL = {"ask": {"manual": True}}


async def submit(sidecar, tasks, id="r"):
    (await sidecar.post("/v1/runs", {"id": id, "tasks": tasks})).ok(201)


def row(output, task):
    (line,) = (line for line in output.splitlines() if f"  {task}  " in line)
    return line.partition(task)[2].split()


async def test_a_file_is_submitted_exactly_and_once(cli, sidecar, tmp_path):
    file = tmp_path / "run.json"
    file.write_text(
        f'\ufeff{{"id": "own",\r\n"input": {EXACT}, "tasks": {{"a": {{"to": "work", "data": {EXACT}}}}}}}\r\n'
    )
    await sidecar.subscribe()
    assert (await cli.run("run", "submit", file)).out == "Submitted run own\n"
    assert "Duplicate" in (await cli.run("run", "submit", file)).out
    assert (await sidecar.post("/v1/subscriptions/work/next", wait=10)).body.decode().count(EXACT) == 2
    renamed = await cli.run("run", "submit", file, "--id", "a/b", "--json")
    assert (renamed.json["id"], EXACT in renamed.out) == ("a/b", True)
    assert "Run a/b: running" in (await cli.run("run", "show", "a/b")).out


async def test_bad_input_fails_with_one_line(cli, tmp_path):
    cycle = json.dumps({"tasks": {"a": {"to": "work", "needs": ["a"]}}})
    assert "Cannot read" in await cli.fails("run", "submit", tmp_path / "absent")
    for content, complaint in (("{", "not valid JSON"), ("[]", "must be a JSON object"), (cycle, "cycle")):
        assert complaint in await cli.fails("run", "submit", "-", input=content)
    assert "404" in await cli.fails("run", "show", "absent", "--watch")
    assert "is not NAME:VALUE" in await cli.fails("run", "list", "--label", "")
    assert "--result goes with" in await cli.fails("run", "resolve", "r", "a", "--result", "1", "--error", "no")
    assert "not valid JSON" in await cli.fails("run", "resolve", "r", "a", "--result", "{no}")


async def test_work_does_tasks_and_submit_waits_for_them(cli):
    script = "import json, sys; it = json.load(sys.stdin); print(it['input'] + sum(it['results'].values()))"
    await cli.start("work", "work", "--", sys.executable, "-c", script)
    done = await cli.run("run", "submit", "-", "--wait", "--json", input=json.dumps({"input": 21, "tasks": CHAIN}))
    assert [task["result"] for task in done.json["tasks"].values()] == [21, 42]


async def test_a_watch_tells_each_change_and_exits_by_the_end(cli, sidecar):
    await submit(sidecar, CHAIN)
    watch = await cli.start("run", "show", "r", "--watch")
    await watch.says("no_subscriber")
    await sidecar.subscribe()
    delivery = await sidecar.take()
    await watch.says("a: running, agent first")
    await sidecar.nack(delivery, outcome="dead", error=HOSTILE)
    await watch.exits(1)
    assert r"[bold red]x[/] \x1b[2J\x9b" in watch.out
    assert "\x1b" not in watch.out

    assert "Run r: running" in (await cli.run("run", "retry", "r")).out
    await sidecar.ack(await sidecar.take())
    shown = (await cli.run("run", "show", "r")).out
    assert (row(shown, "a")[:4], row(shown, "b")[0]) == (["done", "work", "first", "1"], "ready")
    watch = await cli.start("run", "show", "r", "--watch", "--json")
    await watch.says("ready")
    assert "Run r: cancelled" in (await cli.run("run", "cancel", "r")).out
    assert json.loads((await watch.exits(1)).out.splitlines()[-1])["state"] == "cancelled"


async def test_a_watch_is_woken_by_the_log_and_redraws_a_terminal(cli, sidecar):
    await submit(sidecar, MANUAL | {"again": {"manual": True, "needs": ["ask"]}})
    screen, terminal = os.openpty()
    os.set_blocking(screen, False)
    seen = bytearray()
    asyncio.get_running_loop().add_reader(screen, lambda: seen.extend(os.read(screen, 65536)))
    try:
        watch = await cli.start("run", "show", "r", "--watch", stdout=terminal, TERM="xterm")
        await eventually(lambda: b"1 ready" in seen, 30)
        assert EXACT in (await cli.run("run", "resolve", "r", "ask", "--result", EXACT, "--json")).out
        # With only manual tasks, nothing but an event makes it read the run within a minute.
        await eventually(lambda: b"1 done, 1 ready" in seen, 30)
        assert "again: done" in (await cli.run("run", "resolve", "r", "again")).out
        await watch.exits()
        assert b"\x1b[2K" in seen
    finally:
        asyncio.get_running_loop().remove_reader(screen)
        os.close(screen)
        os.close(terminal)


async def test_a_watch_does_without_the_log_where_a_policy_forbids_it(fleet, sidecar, bare_cli):
    bare_cli.variables["SIDECAR_URL"] = (await fleet.start("limited", policies='{"*": {}}')).url
    await submit(sidecar, MANUAL)
    watch = await bare_cli.start("run", "show", "r", "--watch")
    await until_audited(fleet, "access.denied", 1)
    (await sidecar.post("/v1/runs/r/tasks/ask/resolve", {})).ok()
    assert "ask: done" in (await watch.exits()).out


async def test_a_watch_outlasts_its_sidecar(fleet, bare_cli, nowhere):
    first = await fleet.spawn(listen=nowhere)
    body = json.dumps({"id": "r", "tasks": MANUAL})
    bare_cli.variables["SIDECAR_URL"] = nowhere
    await bare_cli.run("run", "submit", "-", input=body)
    watch = await bare_cli.start("run", "show", "r", "--watch")
    await watch.says("(manual)")
    first.kill()
    await watch.says("Trying again")
    await first.exit_code()
    first.launch()
    await bare_cli.run("health", "--wait", "30")
    await bare_cli.run("run", "resolve", "r", "ask", "--error", "too dear")
    assert "too dear" in (await watch.exits(1)).out


async def test_stalled_runs_are_shown_listed_and_in_the_status(fleet, bare_cli):
    sidecar = await fleet.start(watchdog_tick=0.1, watchdog_stale=0.2)
    bare_cli.variables["SIDECAR_URL"] = sidecar.url
    for name, tasks in (("stuck", CHAIN), ("asking", MANUAL), ("over", MANUAL)):
        await submit(sidecar, tasks, name)
    (await sidecar.post("/v1/runs/over/cancel")).ok()
    await (await bare_cli.start("run", "show", "stuck", "--watch")).says("Stalled at a (to work): no_subscriber")

    async def listed(*options):
        return [run["id"] for run in (await bare_cli.run("run", "list", "--json", *options)).json["runs"]]

    assert await listed("--limit", "2") == ["over", "asking"]
    assert await listed("--stalled") == ["stuck"]
    assert "over  cancelled" in (await bare_cli.run("run", "list", "--state", "cancelled")).out
    status = (await bare_cli.run("status")).out
    assert ("stalled at a: no_subscriber" in status, "asking" in status, "over" in status) == (True, True, False)


async def test_runs_are_searched_retried_in_part_and_forked(cli, sidecar):
    tasks = {"a": {"to": "work"}, "b": {"to": "work"}, "ok": {"manual": True}}
    labels = {"customer": "a,b: c&d", "note": HOSTILE}
    (await sidecar.post("/v1/runs", {"id": "r", "tasks": tasks, "labels": labels})).ok(201)
    await submit(sidecar, MANUAL, "plain")
    await sidecar.subscribe()
    for _ in "ab":
        delivery = await sidecar.take()
        await step(sidecar, delivery, "kept", result=1)
        await sidecar.nack(delivery, outcome="dead")
    assert "resolved by QA desk" in (await cli.run("run", "resolve", "r", "ok", "--by", "QA desk")).out

    assert "409" in await cli.fails("run", "retry", "r", "ok")
    retried = (await cli.run("run", "retry", "r", "b", "--forget", "ALL", "--json")).json
    assert [it["state"] for it in retried["tasks"].values()] == ["failed", "ready", "done"]
    assert states(await sidecar.take()) == {}
    await cli.run("dead", "retry", retried["tasks"]["a"]["dead_letter"], "--forget", "all")
    assert states(await sidecar.take()) == {}

    assert "absent" in await cli.fails("run", "fork", "r", "--from", "ok,absent")
    forked = await cli.run("run", "fork", "r", "--from", "ok", "--id", "f", "--input", EXACT, "--json")
    assert (forked.json["tasks"]["ok"]["state"], EXACT in forked.out) == ("ready", True)
    shown = (await cli.run("run", "show", "f")).out.splitlines()
    assert shown[1:3] == [r"Labels: customer:a,b: c&d, note:[bold red]x[/] \x1b[2J\x9b", "Forked from: run r"]

    async def listed(*options):
        return [run["id"] for run in (await cli.run("run", "list", "--json", *options)).json["runs"]]

    both = ["--label", "customer:a,b: c&d", "--label", f"note:{HOSTILE}"]
    assert await listed(*both, "--since", "1h") == ["f", "r"]
    assert await listed(*both, "--label", "customer:other") == await listed("--until", "1h") == []


async def test_a_run_shows_what_it_waits_for_and_the_runs_that_it_is_tied_to(cli, sidecar):
    tasks = {
        "done": {"manual": True, "undo": {"to": "nobody"}},
        "asks": {"to": "work"},
        "fails": {"to": "other"},
        "later": {"manual": True, "delay": "3h"},
    }
    await submit(sidecar, tasks)
    await sidecar.subscribe()
    await sidecar.subscribe("other")
    (await sidecar.post("/v1/runs/r/tasks/done/resolve", {})).ok()
    await suspend(sidecar, await sidecar.take(), "review", approval=None)
    await sidecar.nack(await sidecar.take("other"), error="out of paper", delay="1h")

    (child,) = (await cli.run("run", "list", "--parent", "r", "--json")).json["runs"]
    shown = (await cli.run("run", "show", "r")).out
    for remark in (
        f"waits for step review (approval in run {child['id']})",
        "last error: out of paper",
        "starts in 2h",
    ):
        assert remark in shown
    assert "Parent: run r, task asks, step review\n" in (await cli.run("run", "show", child["id"])).out
    undo = (await cli.run("run", "cancel", "r", "--json")).json["undo"]
    assert f"Undo: run {undo}\n" in (await cli.run("run", "show", "r")).out
