"""Starts the warden, and feeds it renewals and signals until it reports how the command ended."""

import os
import signal
import sys
import threading
import traceback
from collections.abc import Sequence
from contextlib import suppress
from multiprocessing.connection import Connection, Pipe

from sidecar.cli.leasing.endings import Lost
from sidecar.cli.leasing.holder import PAUSE_SECONDS, Deadline, Holder
from sidecar.cli.leasing.terms import now
from sidecar.cli.leasing.warden import Warden
from sidecar.cli.output import Failure
from sidecar.cli.process_tree import Tree
from sidecar.core.formats.names import shown

_FROM_KEYS = {signal.SIGINT, signal.SIGQUIT}
_FORWARDED = _FROM_KEYS | {signal.SIGTERM, signal.SIGHUP, signal.SIGUSR1, signal.SIGUSR2}


def run_under(holder: Holder, deadline: Deadline, argv: Sequence[str]) -> int:
    """The command's exit status. Nothing of the command is left when this returns or raises."""
    tree = Tree()
    signal.signal(signal.SIGCHLD, signal.SIG_DFL)
    # Blocked and not handled, so that the command inherits what the caller ignores, as under nohup.
    signal_mask = signal.pthread_sigmask(signal.SIG_BLOCK, _FORWARDED)
    ours, theirs = Pipe()
    if (warden := os.fork()) == 0:
        try:
            ours.close()
            Warden(theirs, deadline, holder.terms.grace).run(argv, holder.variables, signal_mask)
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    theirs.close()

    feed = _Feed(ours, holder, deadline)
    try:
        feed.start()
        outcome: int | Failure = ours.recv()
    except (EOFError, ConnectionError):
        tree.kill()
        outcome = Lost("the process that kept its deadline was killed")
    finally:
        feed.stop()
    os.waitpid(warden, 0)

    if isinstance(outcome, Lost):
        message = f"Lost the lease {shown(holder.name)}: {outcome.message}. The command was stopped. {feed.trouble}"
        raise Lost(message.strip())
    if isinstance(outcome, Failure):
        raise outcome
    return outcome


class _Feed:
    def __init__(self, line: Connection, holder: Holder, deadline: Deadline) -> None:
        self.trouble = ""  # why the latest renewal failed
        self._line = line
        self._holder = holder
        self._deadline = deadline
        self._sending = threading.Lock()
        self._stopped = threading.Event()

    def start(self) -> None:
        # Not joined: a renewal that hangs must not hold up the exit.
        for job in (self._renew, self._forward_signals):
            threading.Thread(target=job, daemon=True).start()

    def stop(self) -> None:
        self._stopped.set()

    def _renew(self) -> None:
        pause = self._holder.terms.renew_every
        while not self._stopped.wait(pause):
            try:
                self._deadline = self._holder.renew()
            except Lost as lost:
                self.trouble = ""
                self._send(Deadline(min(now(), self._deadline.at), lost.message))
                return
            except Failure as failure:
                self.trouble, pause = failure.message, PAUSE_SECONDS
            else:
                self.trouble, pause = "", self._holder.terms.renew_every
                self._send(self._deadline)

    def _forward_signals(self) -> None:
        while True:
            if sys.platform == "linux":
                info = signal.sigwaitinfo(_FORWARDED)
                number, from_terminal = info.si_signo, info.si_code > 0
            else:
                number, from_terminal = signal.sigwait(_FORWARDED), os.isatty(0)
            # Ctrl-C goes to the whole process group, and many commands take a second one as "stop at once".
            if not (from_terminal and number in _FROM_KEYS):
                self._send(number)

    def _send(self, message: Deadline | int) -> None:
        with self._sending, suppress(ConnectionError):
            self._line.send(message)
