"""Child processes: starting, talking to, measuring and ending them."""

import json
import os
import re
import select
import signal
import subprocess
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import psutil

from benchmarks.errors import BenchmarkError

START_SECONDS, STOP_SECONDS = 60, 15

_ROOT = Path(__file__).parent.parent
_SETTINGS = ("SIDECAR_", "CELERY_", "RESTATE_", "DBOS", "PG", "OTEL_")


class Child:
    """A program in a process group of its own, with its log and temporary files in `folder`."""

    def __init__(
        self, name: str, command: Sequence[str], folder: Path, env: Mapping[str, str], user: str | None = None
    ) -> None:
        self.name = name
        self._log = folder / f"{name}.log"
        # The caller's own settings must not change what is measured, or where it connects.
        inherited = {key: value for key, value in os.environ.items() if not key.startswith(_SETTINGS)}
        with self._log.open("ab") as log:
            self._process = subprocess.Popen(
                command,
                cwd=_ROOT,
                env={**inherited, "TMPDIR": str(folder), **env},
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=log,
                start_new_session=True,
                user=user,
            )
        self.pid = self._process.pid

    def ask(self, order: Mapping[str, Any], timeout: float) -> Any:
        """Send a line of JSON, and return the line that answers it."""
        orders, answers = self._process.stdin, self._process.stdout
        assert orders and answers
        with suppress(BrokenPipeError):
            os.write(orders.fileno(), json.dumps(order).encode() + b"\n")
        if not select.select([answers], [], [], timeout)[0]:
            raise BenchmarkError(f"{self.name} did not answer in {timeout:.0f} s.")
        if not (line := answers.readline()):
            raise BenchmarkError(f"{self.name} exited.")
        return json.loads(line)

    def wait_until(self, is_ready: Callable[[], bool], pause: float = 0.05) -> None:
        deadline = time.monotonic() + START_SECONDS
        while not is_ready():
            self.check_running()
            if time.monotonic() > deadline:
                raise BenchmarkError(f"{self.name} was not ready in {START_SECONDS} s.")
            time.sleep(pause)

    def check_running(self) -> None:
        # Not `poll`: until the child is reaped, its id cannot pass to a stranger, so `kill` stays safe.
        if psutil.Process(self.pid).status() == psutil.STATUS_ZOMBIE:
            raise BenchmarkError(f"{self.name} exited.")

    def log_tail(self) -> str:
        return "\n".join(self._log.read_text(errors="replace").splitlines()[-12:])

    def stop(self, number: signal.Signals) -> None:
        """Ask it to end, for a program that a kill would not clear up after."""
        if self._process.returncode is None:
            self._process.send_signal(number)
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(STOP_SECONDS)

    def kill(self) -> None:
        if self._process.returncode is None:  # once reaped, the id may be a stranger's
            with self._process, suppress(ProcessLookupError, PermissionError):
                os.killpg(self.pid, signal.SIGKILL)


def cpu_seconds(pid: int) -> float:
    """User and system time of a process and its descendants."""
    parent = psutil.Process(pid)
    total = 0.0
    for process in (parent, *parent.children(recursive=True)):
        with suppress(psutil.NoSuchProcess):
            times = process.cpu_times()
            total += times.user + times.system + times.children_user + times.children_system
    return total


def rss_mib(pid: int) -> float:
    return float(psutil.Process(pid).memory_info().rss / 2**20)


def own_mib(pid: int) -> float:
    """RSS without the pages of files, which the kernel may drop at any time, and so hide a leak."""
    memory = psutil.Process(pid).memory_info()
    return float((memory.rss - getattr(memory, "shared", 0)) / 2**20)


def peak_rss_mib(pid: int) -> float:
    """The kernel's high-water mark. Where it keeps none, the present size."""
    with suppress(OSError):
        if mark := re.search(r"VmHWM:\s+(\d+) kB", Path(f"/proc/{pid}/status").read_text()):
            return int(mark[1]) / 1024
    return rss_mib(pid)
