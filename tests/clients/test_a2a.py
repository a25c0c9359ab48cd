"""A2A's official SDKs: their clients as callers, and the Python one's server as an outside agent."""

import asyncio
import re
import shlex
import subprocess
from contextlib import contextmanager

import pytest

from sidecar.cli.local.servers import free_port
from sidecar.core import timing
from tests.cli.conftest import bare_cli  # noqa: F401
from tests.clients.programs import FOLDER, PYTHON, report_of, run
from tests.harness.fleet import SIDECAR, clean_environment
from tests.harness.waiting import eventually
from tests.work.a2a.callers import serve
from tests.work.a2a.test_delegating import ended, submit, until_recorded

pytestmark = pytest.mark.tools

ROOT = FOLDER.parents[1]
# The first attempt at an answer dies amid its output. "slow" is silent for longer than the Python client would wait.
WORKER = f"""
delivery=$(cat)
output=$SIDECAR_URL/v1/deliveries/$SIDECAR_DELIVERY/output
say() {{ curl -sf --noproxy '*' -o /dev/null "$output" -d "{{\\"text\\": \\"$1\\"}}"; }}
[ "$(echo "$delivery" | jq -r .event.data.text)" = slow ] && {{ sleep 6.5; printf Late.; exit; }}
[ "$(echo "$delivery" | jq -r .event.data.text)" = endless ] && exec sleep 600
answer=$({shlex.join(SIDECAR)} step which --approval 'Which one?' --caller) || exit
say "Painting it "
[ "$(echo "$delivery" | jq .attempt)" = 1 ] && kill -9 $$
say "$(echo "$answer" | jq -r .text)."
printf Painted.
"""


@contextmanager
def serving(script, *arguments, **variables):
    environment = clean_environment(OTEL_SDK_DISABLED="true", **variables)
    with subprocess.Popen([PYTHON, "-P", script, *map(str, arguments)], env=environment) as server:
        try:
            yield server
        finally:
            server.kill()


async def test_a_command_is_an_agent_for_the_python_and_javascript_clients(fleet, bare_cli, monkeypatch):  # noqa: F811
    # The Python client gives up after 5 s of silence, all of which is left for a stall of this process.
    assert timing.A2A_KEEP_ALIVE_SECONDS < 5 / 2
    monkeypatch.setattr(timing, "A2A_KEEP_ALIVE_SECONDS", 0.2)
    sidecar = await serve(fleet)
    (await sidecar.patch("/v1/subscriptions/work", {"backoff": {"initial": 0.01}})).ok()
    await bare_cli.start("work", "work", "--url", sidecar.url, "--concurrency", 8, "--", "sh", "-c", WORKER)

    url = f"{sidecar.public.url}/a2a/work"
    reports = await asyncio.gather(
        report_of("a2a_caller.py", url, "token-of-ada"), report_of("a2a_caller.mjs", url, "token-of-bob")
    )

    for report in reports:
        errors = [name.removeprefix("JsonRpc") for name in report.pop("errors")]
        assert errors == ["TaskNotFoundError", "TaskNotCancelableError", "UnsupportedOperationError"]
        assert report == {
            "conversation": [
                ["TASK_STATE_INPUT_REQUIRED", "Which one?", "", ""],
                ["TASK_STATE_COMPLETED", "", "Painting it red.", "Painted."],
                ["ask", "Which one?", "red"],
            ],
            "subscribed": ["TASK_STATE_COMPLETED", "", "", "Late."],
            "waited": ["TASK_STATE_COMPLETED", "", "", "Late."],
            "cancelled": "TASK_STATE_CANCELED",
            "listed": ["TASK_STATE_COMPLETED"],
        }


async def test_the_sdks_server_begins_each_task_once_across_a_kill_and_is_told_of_a_cancel(fleet, other, tmp_path):
    port, notes = free_port(), tmp_path / "notes"
    notes.touch()
    with serving(FOLDER / "a2a_agent.py", port, "its-token", tmp_path):
        sidecar = await fleet.spawn("first")
        callback = {"url": f"http://127.0.0.1:{port}", "protocol": "a2a", "token": "its-token", "concurrency": 4}
        await sidecar.subscribe("far", (), callback=callback, backoff={"initial": 0.2, "max": 0.2})
        for id in ("ask", "kept", "unrecorded", "dropped"):
            await submit(other, id, data=id)
        await eventually(lambda: notes.read_text().count("began") == 4, 60)
        for id in ("kept", "unrecorded", "dropped"):
            await until_recorded(other, id)
        await other.until_status("far", suspended=1)
        sidecar.kill()

        # As if the kill had come before the task's id was recorded.
        held = (await other.get("/v1/deliveries")).ok()["deliveries"]
        await other.nack(next(it for it in held if it["run"] == "unrecorded"), forget_steps=["a2a.task"], delay=0)
        (await other.post("/v1/runs/dropped/cancel")).ok()
        await fleet.advance("1m")
        sidecar.launch()
        (it,) = (await other.get("/v1/approvals")).ok()["approvals"]
        assert it["data"] == "Which one?"
        (await other.post(f"/v1/runs/{it['run']}/tasks/{it['task']}/resolve", {"result": "red"})).ok()
        await eventually(lambda: {"cancelled dropped", "began red"} <= set(notes.read_text().splitlines()), 60)

        for id, text in (("ask", "red"), ("kept", "kept"), ("unrecorded", "unrecorded")):
            (tmp_path / text).touch()
            assert (await ended(other, id))["result"] == f"Did {text}"
    assert notes.read_text().count("began") == 5


async def test_the_first_lines_of_the_manual_make_an_agent(fleet, bare_cli, tmp_path):  # noqa: F811
    settings, lines, output = re.findall(r"```\w+\n(.*?)```", (ROOT / "docs/guides/a2a.md").read_text(), re.DOTALL)[:3]
    (tmp_path / "sidecar.toml").write_text(settings)
    sidecar = await fleet.start_public(config=tmp_path / "sidecar.toml")
    await sidecar.until_status("shouter")
    work, call = lines.replace("localhost:7403", sidecar.public.url).split("&\n")
    await bare_cli.start(*shlex.split(work)[1:], SIDECAR_URL=sidecar.url)

    assert await run("sh", "-c", call) == (0, output, "")


async def test_the_example_has_an_outside_agent_review_a_draft(fleet, bare_cli, monkeypatch):  # noqa: F811
    monkeypatch.chdir(ROOT)
    page, port = (ROOT / "examples/a2a/README.md").read_text(), free_port()
    agent, dev, work, submitting = map(shlex.split, re.search(r"```sh\n(.*?)```", page, re.DOTALL)[1].splitlines())
    settings = {name.removeprefix("SIDECAR_"): value for name, value in (it.split("=") for it in dev[:-2])}

    with serving(agent[2], port, **dict([agent[0].split("=")])):
        sidecar = await fleet.start(**settings, subscriptions__reviewer__callback__url=f"http://127.0.0.1:{port}")
        await bare_cli.start(*work[1:], SIDECAR_URL=sidecar.url)
        result = (await bare_cli.run(*submitting[1:], SIDECAR_URL=sidecar.url)).json["tasks"]["review"]["result"]

    assert result == {"words": 8, "fits": True}
    assert '`{"words": 8, "fits": true}`' in page
