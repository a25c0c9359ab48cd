"""`python -m chaos`, for real."""

import os
import signal
import subprocess
import sys
from contextlib import contextmanager, suppress

import psutil
import pytest

from chaos.kinds import KINDS, deal
from chaos.stage import ROOT
from tests.harness.waiting import eventually

SHORT_SEED, SHORT_FAULTS = 161, 7
LOSSES = [
    f"--kind={it}" for it in ("flush", "flush-and-kill", "rollback", "rollback-skewed", "rollback-forked", "skew")
]


@contextmanager
def running(folder, *arguments):
    command, environment = [sys.executable, "-m", "chaos", *arguments], os.environ | {"TMPDIR": str(folder)}
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
    with subprocess.Popen(command, cwd=ROOT, env=environment, **options) as process:
        try:
            yield process
        finally:
            process.terminate()


def test_the_short_run_has_every_action_and_every_target():
    faults = deal(SHORT_SEED, SHORT_FAULTS)
    assert {fault.action for fault in faults} == {action for action, _ in KINDS}
    assert {fault.target for fault in faults} == {target for _, target in KINDS}


@pytest.mark.timeout(600)  # the run has deadlines of its own, which say what is stuck
@pytest.mark.parametrize("arguments", [["--durability=redis"], LOSSES], ids=["redis", "journal"])
def test_a_short_run_finds_no_violation(tmp_path, arguments):
    with running(
        tmp_path, f"--seed={SHORT_SEED}", "--handoffs=1500", f"--faults={SHORT_FAULTS}", *arguments
    ) as process:
        output, _ = process.communicate()
    assert process.returncode == 0, output
    assert f"through {SHORT_FAULTS} faults" in output
    assert list(tmp_path.glob("chaos-*")) == []


def test_a_fault_that_the_run_cannot_have_is_refused_by_name(tmp_path):
    with running(tmp_path, "--durability=redis", "--kind=flush") as process:
        output, _ = process.communicate()
    assert process.returncode == 2
    assert "have no flush, only kill:agent" in output


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM])
async def test_an_interrupted_run_keeps_its_history_and_leaves_no_process(tmp_path, ending):
    with running(tmp_path, "--seed=10", "--durability=redis") as process:  # whose first fault is a long freeze

        def children_once_one_is_frozen():
            children = psutil.Process(process.pid).children()
            with suppress(psutil.NoSuchProcess):  # an erasure's sidecar is killed at about that time
                return children if any(child.status() == psutil.STATUS_STOPPED for child in children) else None

        children = await eventually(children_once_one_is_frozen, 90, interval=0.1)
        process.send_signal(ending)
        output, _ = process.communicate()
    assert process.returncode == 1
    assert [child for child in children if child.is_running()] == []
    (folder,) = tmp_path.glob("chaos-*")
    assert str(folder) in output
    assert (folder / "history" / "director.jsonl").exists()
