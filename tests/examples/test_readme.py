import json
import os
import re
import shutil
import signal

import pytest

from sidecar.cli.local.servers import free_port
from tests.examples import readme
from tests.harness.waiting import eventually


async def assert_nothing_is_left(command, scratch):
    assert {"nats-server", "redis-server"} <= set(command.descendants.values())
    await eventually(lambda: not command.survivors())
    assert list(scratch.iterdir()) == []


@pytest.fixture
def dev_settings(tmp_path):
    """What keeps `sidecar dev` off the usual port and out of the user's data folder."""
    address = f"127.0.0.1:{free_port()}"
    return {"SIDECAR_LISTEN": address, "SIDECAR_URL": f"http://{address}", "SIDECAR_DATA_DIR": str(tmp_path / "data")}


@pytest.mark.tools
async def test_one_command_runs_the_pipeline_and_leaves_nothing(terminal, scratch):
    command = terminal(readme.RUN_PIPELINE, SIDECAR_CONFIG="the-users-own.toml")
    output = await command.ends()

    assert output.endswith(readme.PIPELINE_OUTPUT)
    assert re.findall(r"done +(\w+) +\1 +1 ", output) == list(readme.AGENTS)  # each through its own sidecar
    await assert_nothing_is_left(command, scratch)


@pytest.mark.tools
async def test_a_users_text_stays_text_through_the_pipeline(terminal, tmp_path):
    # Longer than an argument may be, and with all that a shell, printf or JSON would take for syntax.
    sentence = f"""-n "Café" it's $(touch {tmp_path}/ran) `id` $HOME * %s \\n \\(1) <b> \0 {"x" * 140_000} 🌊."""
    (tmp_path / "text").write_text(f"{sentence}\nCafé olé.")

    output = await terminal(f"{readme.RUN_PIPELINE} {tmp_path}/text").ends()

    assert "17 words in 2 sentences.\nKeywords: café (2), " in output
    assert output.endswith(f"Longest: {sentence}\n")
    assert not (tmp_path / "ran").exists()


@pytest.mark.tools
async def test_the_pipeline_runs_by_hand(terminal, dev_settings):
    dev, *agents, submit = readme.PIPELINE_BY_HAND
    await terminal(dev, **dev_settings).says("The API is at")
    running = [terminal(agent, **dev_settings) for agent in agents]

    submitted = terminal(f"{submit} --json", **dev_settings)
    await eventually(lambda: any(each.process.poll() is not None for each in [submitted, *running]), 120)

    assert [each.output for each in running if each.process.poll() is not None] == []
    run = json.loads((await submitted.ends()).splitlines()[-1])
    assert run["tasks"]["report"]["result"] + "\n" == readme.PIPELINE_OUTPUT


async def test_missing_programs_are_named_in_one_line(terminal, tmp_path):
    for program in ("env", "bash"):
        (tmp_path / program).symlink_to(shutil.which(program))

    output = await terminal(readme.RUN_PIPELINE, PATH=str(tmp_path)).ends(1)

    assert output == "Not on your PATH: go, node, jq, curl. Install what is missing, and run this again.\n"


@pytest.mark.tools
async def test_ctrl_c_ends_everything_that_was_started(terminal, scratch, tmp_path):
    # An agent that never works, so that the run cannot end first.
    (tmp_path / "go").write_text("#!/bin/sh\nsleep 600\n")
    (tmp_path / "go").chmod(0o755)
    command = terminal(readme.RUN_PIPELINE, PATH=f"{tmp_path}:{os.environ['PATH']}")
    await command.until(lambda: list(scratch.glob("*/shell agent.log")))

    command.signal(signal.SIGINT)

    assert "Traceback" not in await command.ends(130)
    await assert_nothing_is_left(command, scratch)


def test_the_readmes_links_lead_to_files():
    pages = [readme.README, *readme.README.parent.glob("*/README.md")]
    links = [page.parent / link for page in pages for link in re.findall(r"\]\(([^)#]+)", page.read_text())]

    assert links
    assert [link for link in links if not link.exists()] == []
