import re
import signal
import time

import pytest

from sidecar.cli.demo.library import ANSWER, DOCUMENTS, QUESTION
from sidecar.cli.demo.narration import Narrator
from sidecar.cli.demo.roles import ROLES
from sidecar.cli.demo.verdict import Evidence, Kill, judge
from tests.cli.running import has_ended
from tests.harness.client import Client
from tests.harness.waiting import eventually


async def test_the_demo_passes_whatever_the_settings_and_leaves_nothing(bare_cli, binaries, nowhere, tmp_path):
    misleading = {"SIDECAR_API_TOKEN": "x", "SIDECAR_CONFIG": "absent.toml", "http_proxy": f"http://{nowhere}"}
    began = time.monotonic()
    demo = await bare_cli.start("demo", SIDECAR_NATS_URL=f"nats://{nowhere}", **misleading)
    await demo.says("restarts that sidecar", timeout=60)
    processes = demo.descendants()
    await demo.exits()
    assert time.monotonic() - began < 30
    assert all(line in demo.out for line in (*ANSWER, "The audit trail verifies"))
    assert demo.out.count("kill -9") == 2
    assert "Nothing lost and nothing done twice" in demo.out
    assert all(map(has_ended, processes))
    assert list((tmp_path / "data").iterdir()) == []


@pytest.mark.parametrize(("number", "code"), [(signal.SIGINT, 130), (signal.SIGKILL, -9)])
async def test_an_interrupted_demo_leaves_nothing(bare_cli, binaries, tmp_path, number, code):
    demo = await bare_cli.start("demo")
    processes = await eventually(lambda: len(found := demo.descendants()) >= 8 and found, 60)
    await demo.stop(number, code)
    await eventually(lambda: all(map(has_ended, processes)))
    assert list((tmp_path / "data").iterdir()) == []
    assert "Traceback" not in demo.err


async def test_with_the_dashboard_the_demo_goes_on_until_it_is_interrupted(bare_cli, binaries, tmp_path):
    demo = await bare_cli.start("demo", "--ui")
    await demo.says("Ctrl-C ends it", timeout=90)
    processes = demo.descendants()
    client = Client(re.search(r"The dashboard is at (\S+)/ui", demo.out)[1])

    async def listed(plural, **query):
        return (await client.get(f"/v1/{plural}", **query)).ok()[plural]

    async def has_answered_again():
        return "answer-1" in [run["id"] for run in await listed("runs", state="done")]

    async with client.session:
        assert (await client.get("/ui")).status == 200
        await eventually(has_answered_again, 30)
        for plural in ("approvals", "dead", "leases", "budgets", "jobs"):
            assert await listed(plural), plural
        assert await listed("spaces", all="true")
    await demo.stop(signal.SIGINT, 130)
    await eventually(lambda: all(map(has_ended, processes)))
    assert list((tmp_path / "data").iterdir()) == []


def right_evidence():
    """The agents' real work, done in turn, with the records that it would leave."""
    evidence = Evidence(repeat_was_duplicate=True, late_ack_was_refused=True)
    tasks = {"plan": {"to": "planner", "needs": []}}
    while name := next((name for name, task in tasks.items() if "result" not in task), None):
        task = tasks[name]
        delivery = {
            "event": task,
            "input": {"question": QUESTION, "documents": DOCUMENTS},
            "results": {need: tasks[need]["result"] for need in task["needs"]},
        }
        ack = ROLES[task["to"]].work(delivery).ack
        task["result"] = ack.get("result")
        tasks |= ack.get("tasks", {})
        evidence.acks.append(name)
        for action in ("delivery.dispatched", "delivery.acked", "task.done"):
            evidence.trail.append({"seq": len(evidence.trail), "action": action, "task": name, "agent": task["to"]})
    evidence.run = {"state": "done", "tasks": tasks}
    evidence.verification = {"ok": True, "records": len(evidence.trail), "head": "0" * 64, "problems": []}
    evidence.subscriptions = [{"name": name, "backlog": 0, "in_flight": 0, "dead": 0} for name in ROLES]
    evidence.kills = [
        Kill("agent", "researcher-2", "read-keys", True, -9),
        Kill("sidecar", "critic-2", "check-length", True, -9),
    ]
    return evidence


SPOILERS = {
    "a lost completion": lambda it: it.trail.pop(),
    "a doubled completion": lambda it: it.trail.append(it.trail[-1]),
    "a second ack": lambda it: it.acks.append(it.acks[0]),
    "an early join": lambda it: it.trail[-3].update(seq=0),
    "a broken trail": lambda it: it.verification.update(ok=False, problems=[{"detail": "Block 2 is missing."}]),
    "a wrong result": lambda it: it.answer.pop(),
    "an unfinished run": lambda it: it.run.update(state="running"),
    "a dead letter": lambda it: it.subscriptions[0].update(dead=1),
    "a backlog": lambda it: it.subscriptions[1].update(backlog=1),
    "a missing kill": lambda it: it.kills.pop(),
    "a kill that hit nothing": lambda it: it.kills.append(it.kills.pop()._replace(was_held=False)),
    "a victim that finished": lambda it: it.kills.append(it.kills.pop()._replace(member="critic")),
    "an accepted repeat": lambda it: setattr(it, "repeat_was_duplicate", False),
    "an accepted late ack": lambda it: setattr(it, "late_ack_was_refused", False),
}


@pytest.mark.parametrize("spoiler", SPOILERS)
def test_the_check_fails_on(spoiler, capsys):
    evidence = right_evidence()
    assert Narrator().verdict(judge(evidence))
    SPOILERS[spoiler](evidence)
    assert not Narrator().verdict(judge(evidence))
    assert "FAIL" in capsys.readouterr().out
