import copy
import re
import signal
from functools import partial

import pytest

from sidecar.cli.demo.narration import Narrator
from sidecar.cli.demo.roles import ROLES
from sidecar.cli.demo.script import QUESTION, REPORT, RULES
from sidecar.cli.demo.verdict import Evidence, Kill, Pause, Wipe, judge
from sidecar.cli.stand_in import Served, answer_to
from tests.cli.running import has_ended
from tests.harness.client import Client
from tests.harness.waiting import eventually


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
async def test_an_interrupted_demo_leaves_nothing(bare_cli, binaries, tmp_path, number, code):
    demo = await bare_cli.start("demo")
    processes = await eventually(lambda: len(found := demo.descendants()) >= 8 and found, 60, interval=0.1)
    await demo.stop(number, code)
    await eventually(lambda: all(map(has_ended, processes)))
    assert list((tmp_path / "data").iterdir()) == []
    assert "Traceback" not in demo.err


async def test_it_passes_whatever_the_settings_and_goes_on_for_the_dashboard(bare_cli, binaries, nowhere, tmp_path):
    """tests/test_packaging.py runs it without the dashboard, to its own end."""
    misleading = {"SIDECAR_API_TOKEN": "x", "SIDECAR_CONFIG": "absent.toml", "http_proxy": f"http://{nowhere}"}
    demo = await bare_cli.start("demo", "--ui", SIDECAR_NATS_URL=f"nats://{nowhere}", **misleading)
    await demo.says("Ctrl-C ends it", timeout=150)
    processes = demo.descendants()
    story = ("model call 2 is replayed", "is rebuilt from the journal", "the run is paused")
    assert all(line in demo.out for line in (*REPORT.splitlines(), *story, "Nothing lost and nothing done twice"))
    assert demo.out.count("kill -9") == 2
    client = Client(re.search(r"The dashboard is at (\S+)/ui", demo.out)[1])

    async def listed(plural, **query):
        reply = await client.get(f"/v1/{plural}", **query)
        return [] if reply.status == 503 else reply.ok()[plural]

    async def has_answered_again():
        return "answer-1" in [run["id"] for run in await listed("runs", state="done")]

    async with client.session:
        assert (await client.get("/ui")).status == 200
        await eventually(has_answered_again, 60, interval=0.2)
        for plural in ("approvals", "dead", "leases", "budgets", "jobs"):
            await eventually(partial(listed, plural))
        await eventually(partial(listed, "spaces", all="true"))
    await demo.stop(signal.SIGINT, 130)
    await eventually(lambda: all(map(has_ended, processes)))
    assert list((tmp_path / "data").iterdir()) == []


def right_evidence():
    """The agents' real work, done in turn, with the records that it would leave."""
    evidence = Evidence(replays=["backoff"] * 2, kill=Kill("researcher-2", "backoff", 2, True, -9))

    def ask(prompt, max_tokens=None, is_live=False):
        reply = answer_to(prompt, RULES).say
        evidence.served.append(Served(prompt, reply, input_tokens=10, output_tokens=20))
        evidence.output += [{"kind": "text", "dispatch": "1", "text": reply}] * is_live
        return reply

    tasks = {"plan": {"to": "planner", "needs": []}}
    while name := next((name for name, task in tasks.items() if "result" not in task), None):
        task = tasks[name]
        results = {need: tasks[need]["result"] for need in task["needs"]}
        ack = ROLES[task["to"]].work({"event": task, "input": {"question": QUESTION}, "results": results}, ask).ack
        task["result"] = ack["result"]
        tasks |= ack.get("tasks", {})
        evidence.acks.append(name)
        evidence.trail += [{"action": it, "task": name, "agent": task["to"]} for it in ("delivery.acked", "task.done")]
    evidence.run = {"state": "done", "tasks": tasks, "usage": {"usd": 0.0027}, "max_cost": 0.01, "capped": True}
    evidence.verification = {"ok": True, "problems": []}
    evidence.subscriptions = [{"name": name, "backlog": 0, "in_flight": 0, "dead": 0} for name in ROLES]
    evidence.wipe = Wipe(copy.deepcopy(evidence.run), copy.deepcopy(evidence.run))
    evidence.pause = Pause(copy.deepcopy(evidence.run), calls=0)
    return evidence


SPOILERS = {
    "an unfinished run": lambda it: it.run.update(state="running"),
    "doubled output": lambda it: it.output.append(it.output[0]),
    "a call that was served twice": lambda it: it.served.append(Served(it.served[3].prompt, "", 0, 0)),
    "a result that is not the model's": lambda it: it.run["tasks"]["backoff"]["result"].pop(),
    "a wrong charge": lambda it: it.run["usage"].update(usd=0.0028),
    "a missing kill": lambda it: setattr(it, "kill", None),
    "a kill that hit nothing": lambda it: setattr(it, "kill", it.kill._replace(was_held=False)),
    "a victim that finished": lambda it: setattr(it, "kill", it.kill._replace(member="researcher")),
    "a missing replay": lambda it: it.replays.pop(),
    "a missing wipe": lambda it: setattr(it, "wipe", None),
    "a task that the wipe took": lambda it: it.wipe.run_after["tasks"].pop("plan"),
    "a charge that the wipe took": lambda it: it.wipe.run_after["usage"].update(usd=0),
    "a run that was not capped": lambda it: it.pause.run.update(capped=False),
    "a passed cap": lambda it: it.pause.run["usage"].update(usd=0.011),
    "a call while paused": lambda it: setattr(it, "pause", it.pause._replace(calls=1)),
    "a lost completion": lambda it: it.trail.pop(),
    "a doubled completion": lambda it: it.trail.append(it.trail[-1]),
    "a second ack": lambda it: it.acks.append(it.acks[0]),
    "a broken trail": lambda it: it.verification.update(ok=False, problems=[{"detail": "Block 2 is missing."}]),
    "a dead letter": lambda it: it.subscriptions[0].update(dead=1),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_the_check_fails_on(spoiler, capsys):
    evidence = right_evidence()
    assert Narrator().verdict(judge(evidence), "")
    SPOILERS[spoiler](evidence)
    assert not Narrator().verdict(judge(evidence), "")
    assert "FAIL" in capsys.readouterr().out
