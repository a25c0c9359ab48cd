"""Gives each run of the command a parent process of its own, which can stop all that the command has started.

Those parents are forked from one small process, since the worker has threads and cannot fork safely. They outlive a
worker that is killed, and then kill their commands, so that none runs beside the next attempt.
"""

import os
import signal
import socket
import subprocess
import threading
import traceback
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from functools import partial
from multiprocessing.connection import Connection, Pipe, wait

from sidecar.cli.leasing.terms import now
from sidecar.cli.process_tree import Tree, die_with_parent, reap, wake_on_sigchld


class Launcher:
    def __init__(self, argv: Sequence[str]) -> None:
        """Make it before any thread or connection."""
        self._sending = threading.Lock()
        self._requests, theirs = socket.socketpair()
        with theirs:
            self._pid = _fork(self._requests, partial(_launch, theirs, argv))

    def start(self, stdio: Sequence[int], variables: Mapping[str, str]) -> Connection:
        """Run the command on these three descriptors and with these further variables, or raise OSError.

        Its exit code comes over the connection. To end that, send the seconds in which what is left of it must stop, or
        None to leave it.
        """
        ours, theirs = Pipe()
        with theirs, self._sending:
            socket.send_fds(self._requests, [b"."], [theirs.fileno(), *stdio])
        try:
            ours.send(variables)
            error = ours.recv()
        except (EOFError, ConnectionError):
            error = OSError(0, "its parent process could not be started")
        if error:
            ours.close()
            raise error
        return ours

    def close(self) -> None:
        self._requests.close()
        with suppress(ChildProcessError):  # if the caller ignores SIGCHLD
            os.waitpid(self._pid, 0)


def _fork(not_its: socket.socket, work: Callable[[], None]) -> int:
    if (pid := os.fork()) == 0:
        try:
            not_its.close()
            work()
        except Exception:
            traceback.print_exc()
        finally:
            os._exit(0)
    return pid


def _launch(requests: socket.socket, argv: Sequence[str]) -> None:
    os.setsid()  # away from the terminal's Ctrl-C
    for number in (signal.SIGTERM, signal.SIGINT):
        signal.signal(number, lambda *_: None)  # they are for the worker, and a command does not inherit a handler
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    while descriptors := socket.recv_fds(requests, 1, 4)[1]:
        _fork(requests, partial(_supervise, argv, *descriptors))
        for descriptor in descriptors:
            os.close(descriptor)


def _supervise(argv: Sequence[str], to_worker: int, *stdio: int) -> None:
    line, tree, child_ended = Connection(to_worker), Tree(is_just_forked=True), wake_on_sigchld()
    stdin, stdout, stderr = stdio
    try:
        os.environ.update(line.recv())
    except (EOFError, ConnectionError):  # the worker has been killed
        return None
    try:
        command = subprocess.Popen(
            argv, stdin=stdin, stdout=stdout, stderr=stderr, start_new_session=True, preexec_fn=die_with_parent
        )
    except OSError as error:
        return line.send(error)
    for descriptor in stdio:
        os.close(descriptor)
    try:
        line.send(None)
        while (code := reap(command.pid)) is None and line not in wait([line, child_ended]):
            os.read(child_ended, 4096)
        if code is not None:
            line.send(code)
        if grace := line.recv():
            tree.stop(now() + grace)
    except (EOFError, ConnectionError):  # the worker has been killed
        tree.kill()
