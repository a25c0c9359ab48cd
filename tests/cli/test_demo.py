import signal

import pytest

from sidecar.demo.narration import Narrator
from sidecar.demo.pipeline import READER, STAGES, TEXTS
from sidecar.demo.verdict import Evidence, Kill, judge
from tests.cli.running import has_ended
from tests.harness.waiting import eventually


async def test_the_demo_passes_whatever_the_settings_and_leaves_nothing(bare_cli, binaries, nowhere, tmp_path):
    misleading = {"SIDECAR_API_TOKEN": "x", "SIDECAR_CONFIG": "absent.toml", "http_proxy": f"http://{nowhere}"}
    demo = await bare_cli.start("demo", SIDECAR_NATS_URL=f"nats://{nowhere}", **misleading)
    await demo.says("restarts that sidecar", timeout=60)
    processes = demo.descendants()
    await demo.exits()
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


def right_evidence():
    evidence = Evidence(repeat_was_duplicate=True, late_ack_was_refused=True)
    for item, text in TEXTS.items():
        value = text.body
        evidence.events.append({"type": READER.takes, "subject": item, "data": {"value": value}})
        for name, stage in STAGES.items():
            value = stage.work(value)
            evidence.events.append({"type": stage.emits, "subject": item, "data": {"value": value, "by": f"{name}-1"}})
            evidence.acks.append((name, item))
    evidence.subscriptions = [{"name": name, "backlog": 0, "in_flight": 0, "dead": 0} for name in STAGES]
    evidence.kills = [
        Kill("agent", "counter-2", "counter", "stein", True, -9),
        Kill("sidecar", "writer-2", "writer", "stein", True, -9),
    ]
    return evidence


SPOILERS = {
    "a lost event": lambda it: it.events.pop(1),
    "a doubled event": lambda it: it.events.append(it.events[1]),
    "a second ack": lambda it: it.acks.append(it.acks[0]),
    "a wrong result": lambda it: it.events[-1]["data"].update(value="wrong"),
    "a dead letter": lambda it: it.subscriptions[0].update(dead=1),
    "a backlog": lambda it: it.subscriptions[1].update(backlog=1),
    "a missing kill": lambda it: it.kills.pop(),
    "a kill that hit nothing": lambda it: it.kills.append(it.kills.pop()._replace(was_held=False)),
    "a victim that finished": lambda it: it.kills.append(it.kills.pop()._replace(member="writer-1")),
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
