"""`sidecar step`, and what `sidecar work` makes of a command that takes steps or settles its own delivery."""

import json
import shlex
import sys

import psutil

from tests.cli.running import EXACT, has_ended
from tests.harness.faults import until_flushed
from tests.harness.fleet import SIDECAR
from tests.harness.waiting import eventually
from tests.work.jobs import calls as jobs
from tests.work.jobs.provider import standing_in
from tests.work.steps.calls import again, one, step

STEP = shlex.join([*map(str, SIDECAR), "step"])
# Settles its own delivery with the verb in the event's data, and exits with the status there.
SETTLES = """
import http.client, json, os, sys
verb, body, status = json.load(sys.stdin)["event"]["data"]
api = http.client.HTTPConnection(os.environ["SIDECAR_URL"].removeprefix("http://"))
api.request("POST", f"/v1/deliveries/{os.environ['SIDECAR_DELIVERY']}/{verb}", json.dumps(body))
assert api.getresponse().status < 300
print("ignored")
sys.exit(status)
"""


async def test_a_command_runs_until_it_succeeds_and_its_output_comes_back_exactly(cli, sidecar, tmp_path):
    delivery = await one(sidecar)
    cli.variables["SIDECAR_DELIVERY"] = delivery["id"]
    outputs = {"text/é": (r" 1.0\r\n\n", b" 1.0\r\n\n"), "binary": (r"\377\000", b"\xff\0"), "empty": ("", b"")}
    assert (await cli.run("step", "empty", "--", "sh", "-c", "echo partly; exit 7", code=7)).out == "partly\n"
    await cli.run("step", "empty", "--", "sh", "-c", "kill -9 $$", code=137)
    assert "Cannot run" in (await cli.run("step", "empty", "--", "no-such-program", code=127)).err
    assert "16 MiB" in await cli.fails("step", "empty", "--", "head", "-c", 17 * 2**20, "/dev/zero")
    for name, (written, expected) in outputs.items():
        assert (await cli.run("step", name, "--", "printf", written)).out_bytes == expected

    later = await again(sidecar, delivery)
    assert later["steps"]["text/é"]["result"] == " 1.0\r\n\n"
    await cli.run("step", "new", "--", "touch", tmp_path / "ran", code=76)
    for name, (_, expected) in outputs.items():
        replay = await cli.run("step", name, "--", "touch", tmp_path / "ran", SIDECAR_DELIVERY=later["id"])
        assert replay.out_bytes == expected
    assert not (tmp_path / "ran").exists()


async def test_waits_run_side_by_side_and_exit_by_how_they_ended(fleet, cli, sidecar):
    cli.variables["SIDECAR_DELIVERY"] = (await one(sidecar))["id"]
    await sidecar.subscribe("critic", types=[])
    child = json.dumps({"id": "child", "tasks": {"a": {"manual": True}}})
    waits = {
        "ask": ["--ask", "critic", "--data", EXACT, "--subject", "s"],
        "run": ["--run", child],
        "event": ["--event", "never.*", "--in-run", "r", "--timeout", "1h"],
    }
    for name, options in waits.items():
        assert (await cli.run("step", name, *options, "--no-suspend")).out == ""
    assert "waits for something" in await cli.fails("step", "ask", "--", "true")
    asked = await sidecar.take("critic")
    assert (asked["event"]["subject"], asked["event"]["data"]) == ("s", json.loads(EXACT))
    first = await cli.start("step", "first", "--any", "ask,run", "--any", "event", "--wait", "1m")
    (await sidecar.settle("ack", asked, f'{{"result":{EXACT}}}'.encode())).ok()
    assert (await first.exits()).out == "ask\n"
    assert (await cli.run("step", "rest", "--all", "run,event", code=75)).out == ""

    (await sidecar.post("/v1/runs/child/tasks/a/resolve", {"outcome": "failed", "error": "no"})).ok()
    await fleet.advance("1h")
    cli.variables["SIDECAR_DELIVERY"] = (await sidecar.take())["id"]
    assert (await cli.run("step", "ask", *waits["ask"])).out == f"{EXACT}\n"
    assert (await cli.run("step", "run", *waits["run"], code=3)).json["state"] == "failed"
    assert "timed out" in (await cli.run("step", "event", *waits["event"], code=124)).err


async def test_a_job_suspends_the_work_and_its_end_is_printed(fleet, bare_cli):
    async with standing_in() as provider:
        sidecar = await jobs.start(fleet, provider)
        bare_cli.variables["SIDECAR_URL"] = sidecar.url
        embed = ("step", "embed", "--job", '{"provider": "openai", "id": "j"}')
        assert (await bare_cli.run(*embed, code=75, SIDECAR_DELIVERY=(await one(sidecar))["id"])).out == ""
        await jobs.hook(sidecar, jobs.ended("j"))
        ended = await bare_cli.run(*embed, SIDECAR_DELIVERY=(await sidecar.take())["id"])
        (event,) = await eventually(lambda: jobs.announced(sidecar))
        assert ended.json == event["data"]


async def test_bad_input_fails_with_one_line_and_the_delivery_stays_claimed(cli, sidecar):
    delivery = await one(sidecar)
    assert "SIDECAR_DELIVERY is not set" in await cli.fails("step", "a", "--", "true")
    for options, complaint in (
        (["--sleep", "1s", "--", "true"], "exactly one of"),
        (["--timeout", "1s", "--", "true"], "--timeout does not go with a command"),
        (["--sleep", "soon"], "--sleep: 'soon' is not a duration"),
        (["--job", "{"], "--job is not valid JSON"),
        (["--all", "absent"], "absent"),
    ):
        assert complaint in await cli.fails("step", "a", *options, SIDECAR_DELIVERY=delivery["id"])
    assert (await step(sidecar, delivery, "a", result=1))["replayed"] is False


async def test_a_script_is_suspended_and_goes_on_at_no_cost_in_attempts(fleet, cli, sidecar):
    await sidecar.subscribe(max_attempts=1)
    await sidecar.publish()
    # The short sleep ends while the command that it suspended is still there.
    script = f"""{STEP} pid -- echo $$ || exit
        {STEP} short --sleep 0.05 || exec sleep 600
        {STEP} long --sleep 3d"""
    worker = await cli.start("work", "work", "--concurrency", 2, "--emit", "done", "--", "sh", "-c", script)
    await worker.says("suspended until its step ends\n")
    await worker.says("the command did not exit")
    await fleet.advance("3d")
    await worker.says("(attempt 1) acked")
    (event,) = await eventually(lambda: sidecar.events(types="done"))
    assert not psutil.pid_exists(event["data"])


async def test_a_delivery_that_the_command_has_settled_is_left_alone(fleet, cli, sidecar):
    await sidecar.subscribe(max_attempts=2)
    await sidecar.publish(data=["ack", {"emit": [{"type": "own"}]}, 0])
    await sidecar.publish(data=["ack", {"emit": [{"type": "own"}]}, 1])
    await sidecar.publish(data=["nack", {"delay": "1h"}, 0])
    await sidecar.publish(data=["nack", {"delay": "1h"}, 1])
    await sidecar.publish(data=["nack", {"outcome": "dead", "error": "own"}, 0])
    worker = await cli.start("work", "work", "--emit", "workers", "--", sys.executable, "-c", SETTLES)
    await worker.says("already a dead letter")

    assert (worker.err.count("already acked"), worker.err.count("already nacked")) == (2, 2)
    await until_flushed(fleet)
    assert [it["type"] for it in await sidecar.events(types="own,workers")] == ["own", "own"]
    assert [it["error"] for it in await sidecar.dead()] == ["own"]
    await sidecar.until_status(backlog=2, in_flight=0)


async def test_with_ack_the_output_is_the_whole_body(cli, sidecar):
    await sidecar.subscribe(max_attempts=1)
    good = f'{{"result":{EXACT},"tasks":{{"added":{{"manual":true}}}}}}'
    outputs = {"good": good, "empty": "", "list": "[1]", "unknown": '{"reslt": 1}'}
    tasks = {name: {"to": "work", "data": text} for name, text in outputs.items()}
    (await sidecar.post("/v1/runs", {"id": "r", "tasks": tasks})).ok(201)
    script = "import json, sys; print(json.load(sys.stdin)['event']['data'])"
    worker = await cli.start("work", "work", "--ack", "--", sys.executable, "-c", script)
    await eventually(lambda: worker.err.count("acked") == 4, 30)

    reply = await sidecar.get("/v1/runs/r")
    tasks = reply.ok()["tasks"]
    assert (EXACT.encode() in reply.body, tasks["added"]["state"]) == (True, "ready")
    for name, complaint in (("empty", "it is empty"), ("list", "it is [1]"), ("unknown", "reslt")):
        assert complaint in tasks[name]["error"]
    assert "--emit does not go with --ack" in await cli.fails("work", "work", "--ack", "--emit", "a", "--", "true")


async def test_a_cancel_stops_a_command_that_ignores_sigterm(cli, sidecar, tmp_path):
    (await sidecar.post("/v1/runs", {"id": "r", "tasks": {"a": {"to": "work"}}})).ok(201)
    (pid := tmp_path / "pid").touch()
    worker = await cli.start("work", "work", "--", "sh", "-c", 'trap "" TERM; echo $$ > "$0"; exec sleep 600', pid)
    command = psutil.Process(int(await eventually(pid.read_text, 30)))
    (await sidecar.post("/v1/runs/r/cancel")).ok()
    await worker.says("dropped: the delivery has been replaced, settled elsewhere or cancelled")
    assert has_ended(command)
