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
from sidecar.cli.output import Failure
from sidecar.cli.process_tree import Tree, die_with_parent, reap, wake_on_sigchld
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
            child_ended = wake_on_sigchld()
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
            if (code := reap(command)) is not None:
                return code if code >= 0 else 128 - code  # as a shell reports it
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
