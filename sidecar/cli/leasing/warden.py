"""The command's parent: a process that does nothing but watch the command and the deadline.

It makes no network calls and has a session of its own, so it keeps the deadline whatever hangs, and also when
`sidecar lease` is suspended or killed. The command stays in the caller's process group, and so keeps the terminal.
"""

import os
import signal
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, wait

from sidecar.cli.leasing.endings import CannotRun, Lost
from sidecar.cli.leasing.holder import Deadline
from sidecar.cli.leasing.terms import now
from sidecar.cli.leasing.tree import Tree, die_with_parent
from sidecar.cli.output import Failure
from sidecar.core.formats.names import shown

# A timeout does not run while the machine is suspended, so the clock is read at least this often.
_CHECK_SECONDS = 0.25


class Warden:
    """Over `line` it takes new deadlines and the numbers of signals to pass on, and answers once, with the outcome."""

    def __init__(self, line: Connection, deadline: Deadline, grace: float) -> None:
        self._line = line
        self._deadline = deadline
        self._grace = grace
        self._tree = Tree()

    def run(self, argv: Sequence[str], variables: Mapping[str, str], signal_mask: Iterable[int]) -> None:
        outcome: int | Failure
        try:
            child_ended = _wake_on_sigchld()
            if now() >= self._deadline.at:
                raise Lost(self._deadline.reason)
            command = _start(argv, variables, signal_mask)
            os.setsid()
            outcome = self._watch(command.pid, child_ended)
        except Failure as failure:
            outcome = failure
        except (EOFError, ConnectionError):  # `sidecar lease` has been killed
            self._tree.kill()
            return
        # After a normal exit too: what the command left in the background would run on without the lease.
        self._tree.stop(min(now(), self._deadline.at) + self._grace)
        with suppress(ConnectionError):
            self._line.send(outcome)

    def _watch(self, command: int, child_ended: int) -> int:
        while (left := self._deadline.at - now()) > 0:
            if (status := _reap(command)) is not None:
                return status
            if child_ended in wait([self._line, child_ended], min(left, _CHECK_SECONDS)):
                os.read(child_ended, 4096)
            while self._line.poll():
                message = self._line.recv()
                if isinstance(message, Deadline):
                    self._deadline = message
                else:
                    with suppress(PermissionError):
                        os.kill(command, message)
        raise Lost(self._deadline.reason)


def _start(argv: Sequence[str], variables: Mapping[str, str], signal_mask: Iterable[int]) -> subprocess.Popen[bytes]:
    def prepare() -> None:
        die_with_parent()
        signal.pthread_sigmask(signal.SIG_SETMASK, signal_mask)

    try:
        return subprocess.Popen(argv, env={**os.environ, **variables}, close_fds=False, preexec_fn=prepare)
    except OSError as error:
        raise CannotRun(f"Cannot run {shown(argv[0])}: {error.strerror}.") from None


def _wake_on_sigchld() -> int:
    readable, writable = os.pipe()
    os.set_blocking(writable, False)
    signal.signal(signal.SIGCHLD, lambda *_: None)
    signal.set_wakeup_fd(writable, warn_on_full_buffer=False)
    return readable


def _reap(command: int) -> int | None:
    """The command's exit status as a shell reports it, if it has ended. Adopted orphans are reaped on the way."""
    while True:
        pid, status = os.waitpid(-1, os.WNOHANG)
        if pid == 0:
            return None
        if pid == command:
            code = os.waitstatus_to_exitcode(status)
            return code if code >= 0 else 128 - code
