"""Ends the commands of a worker that was killed, so that they do not run beside the next attempt."""

import subprocess
import sys
import threading
from collections.abc import Iterator
from contextlib import contextmanager, suppress

# Each line lists the process groups that are running. The input ends when the worker does, however it does.
_WATCHER = """
import contextlib, os, signal, sys
line = ""
for line in sys.stdin:
    pass
for group in line.split():
    with contextlib.suppress(OSError):
        os.killpg(int(group), signal.SIGKILL)
"""


class OrphanGuard:
    def __init__(self) -> None:
        self._groups: set[int] = set()
        self._lock = threading.Lock()
        self._watcher = subprocess.Popen(
            [sys.executable, "-I", "-S", "-c", _WATCHER],
            bufsize=0,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            start_new_session=True,
        )

    @contextmanager
    def watching(self, group: int) -> Iterator[None]:
        self._toggle(group)
        try:
            yield
        finally:
            self._toggle(group)

    def close(self) -> None:
        self._watcher.communicate()

    def _toggle(self, group: int) -> None:
        assert self._watcher.stdin
        with self._lock, suppress(BrokenPipeError):
            self._groups ^= {group}
            self._watcher.stdin.write(" ".join(map(str, self._groups)).encode() + b"\n")
