import os
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path

import psutil
import pytest

from tests.examples.readme import ROOT
from tests.harness.fleet import clean_environment
from tests.harness.waiting import eventually


class Terminal:
    """One command line, typed at the repository's root."""

    def __init__(self, line, variables, log_file):
        self.log_file = log_file
        self._scratch = Path(variables["TMPDIR"])
        self.descendants = {}  # each that was seen while waiting, with its name
        line = line.replace(".venv/bin/", f"{Path(sys.executable).parent}/")
        with log_file.open("w") as log:
            self.process = subprocess.Popen(
                ["/bin/sh", "-c", f"exec env {line}"],
                cwd=ROOT,
                env=clean_environment(PYTHONPATH=str(ROOT), **variables),
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                start_new_session=True,
            )

    @property
    def output(self):
        return self.log_file.read_text()

    async def until(self, condition):
        """Fails at once if the command ends, as it does when its program is not installed."""

        def check():
            assert not self._has_ended(), self.output
            return condition()

        return await eventually(check, 120, interval=0.1)  # Go may have to compile its standard library

    async def says(self, text):
        await self.until(lambda: text in self.output)

    async def ends(self, status=0):
        await eventually(self._has_ended, 120, interval=0.1)
        assert self.process.returncode == status, self.output
        return self.output

    def _has_ended(self):
        if self.process.poll() is not None:
            return True
        # The servers' keeper leaves the process tree, but writes down its id.
        roots = [self.process.pid]
        with suppress(OSError, ValueError):
            roots += [int(lock.read_text()) for lock in self._scratch.glob("*/data/**/keeper.lock")]
        for pid in roots:
            with suppress(psutil.Error):
                root = psutil.Process(pid)
                for process in [root, *root.children(recursive=True)]:
                    self.descendants[process] = process.name()
        return False

    def survivors(self):
        names = []
        for process, name in self.descendants.items():
            with suppress(psutil.NoSuchProcess):
                if process.is_running() and process.status() != psutil.STATUS_ZOMBIE:
                    names.append(name)
        return names

    def signal(self, number):
        with suppress(ProcessLookupError):
            os.killpg(self.process.pid, number)


@pytest.fixture
def scratch(tmp_path):
    """The commands' temporary folder."""
    (tmp_path / "scratch").mkdir()
    return tmp_path / "scratch"


@pytest.fixture
async def terminal(tmp_path, scratch):
    opened = []

    def open_terminal(line, **variables):
        opened.append(Terminal(line, {"TMPDIR": str(scratch), **variables}, tmp_path / f"terminal-{len(opened)}.log"))
        return opened[-1]

    yield open_terminal
    for each in reversed(opened):
        each.signal(signal.SIGTERM)
    await eventually(lambda: all(each.process.poll() is not None for each in opened), 60)
