"""Every process that this one has started, directly or not, whatever group or session it has moved to."""

import ctypes
import os
import signal
import subprocess
import sys
import time
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from sidecar.cli.leasing.terms import now

_PR_SET_PDEATHSIG = 1
_PR_SET_CHILD_SUBREAPER = 36
_CHECK_SECONDS = 0.02
# A process that has had SIGKILL runs no more code of its own, but may be stuck in the kernel.
_KILL_SECONDS = 5.0


class Tree:
    def __init__(self, is_just_forked: bool = False) -> None:
        """Children that exist already, as after a shell's `exec`, are no part of it. A new fork has none."""
        _prctl(_PR_SET_CHILD_SUBREAPER, 1)  # an orphan becomes this process's child, rather than init's
        self._spared = {pid for pid, parent, _ in (() if is_just_forked else _processes()) if parent == os.getpid()}
        self._members: set[int] = set()

    def stop(self, kill_at: float) -> None:
        """SIGTERM now, and SIGKILL for whatever is left at `kill_at`."""
        if not self._signal(signal.SIGTERM):
            return
        self._signal(signal.SIGCONT)
        while now() < kill_at and self._signal(0):
            time.sleep(_CHECK_SECONDS)
        self.kill()

    def kill(self) -> None:
        give_up_at = now() + _KILL_SECONDS
        while self._signal(signal.SIGKILL) and now() < give_up_at:
            time.sleep(_CHECK_SECONDS / 10)

    def _signal(self, number: int) -> bool:
        """False once no process is left that could take it."""
        reached = False
        for pid, is_running in self._find().items():
            with suppress(ProcessLookupError, PermissionError):
                os.kill(pid, number)
                # One that has ended unseen may have left a child that this pass missed.
                reached = reached or is_running or pid not in self._members
            self._members.add(pid)
        return reached

    def _find(self) -> dict[int, bool]:
        """Each member, and whether it still runs. Known members count too, for systems that give orphans to init."""
        children, running = defaultdict(list), {}
        for pid, parent, state in _processes():
            children[parent].append(pid)
            running[pid] = not state.startswith("Z")
        self._members &= running.keys()
        found: dict[int, bool] = {}
        pending = [*children[os.getpid()], *self._members]
        while pending:
            if (pid := pending.pop()) not in found and pid not in self._spared:
                found[pid] = running[pid]
                pending += children[pid]
        return found


def die_with_parent() -> None:
    _prctl(_PR_SET_PDEATHSIG, signal.SIGKILL)


def wake_on_sigchld() -> int:
    readable, writable = os.pipe()
    os.set_blocking(writable, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    return readable


def reap(command: int) -> int | None:
    """The command's exit code, negative for a signal, if it has ended. Adopted orphans are reaped on the way."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == 0:
            return None
        if pid == command:
            return os.waitstatus_to_exitcode(status)


def _prctl(option: int, value: int) -> None:
    if sys.platform == "linux":
        ctypes.CDLL(None).prctl(option, *map(ctypes.c_ulong, (value, 0, 0, 0)))


def _processes() -> Iterator[tuple[int, int, str]]:
    """The id, parent and state of every process."""
    if sys.platform == "linux":
        for folder in Path("/proc").glob("[0-9]*"):
            with suppress(OSError, ValueError):
                state, parent, *_ = (folder / "stat").read_bytes().rpartition(b")")[2].decode().split()
                yield int(folder.name), int(parent), state
    else:
        with subprocess.Popen(["ps", "-Ao", "pid=,ppid=,stat="], stdout=subprocess.PIPE, text=True) as lister:
            rows = [line.split() for line in lister.communicate()[0].splitlines()]
        yield from ((int(pid), int(parent), state) for pid, parent, state in rows if int(pid) != lister.pid)
