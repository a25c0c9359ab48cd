"""Runs `sidecar` in a fork of a process that has imported the daemon, which spares each start a second of CPU time."""

import gc
import multiprocessing
import os
import signal
import sys
from functools import cache

from sidecar.cli import main
from sidecar.core import timing

_context = multiprocessing.get_context("forkserver")
_COMMANDS = [f"sidecar.cli.commands.{name}" for name in main.list_commands(None)]
_context.set_forkserver_preload(["sidecar.daemon", "sidecar.cli.hosting", *_COMMANDS, __name__])


@cache
def prepare():
    """Return once the imports are done. The first fork waits for them, which must not hold up a test's event loop."""
    process = _context.Process()
    process.start()
    process.join()


def _run(arguments, environment, files, timings):
    gc.freeze()  # a collection would copy all the pages that the fork shares
    vars(timing).update(timings)
    os.environ.clear()
    os.environ.update(environment)
    for descriptor, path in enumerate(files):
        os.dup2(os.open(path, os.O_WRONLY | os.O_APPEND if descriptor else os.O_RDONLY), descriptor)
    sys.stdin = os.fdopen(0, closefd=False)  # multiprocessing has put another in its place
    main(arguments, prog_name="sidecar")


def waits():
    """Those in `timing`, as the test has changed them."""
    return {name: value for name, value in vars(timing).items() if name.isupper()}


def can_run(variables):
    """Only a new interpreter reads PYTHONPATH and its like."""
    return not any(name.startswith("PYTHON") for name in variables)


class Fork:
    """Has as much of `subprocess.Popen` as the tests use. What the test has changed in `timing` holds in it too."""

    def __init__(self, arguments, environment, out_file, err_file, in_file=os.devnull):
        out_file.touch()
        err_file.touch()
        self._process = _context.Process(
            target=_run, args=(arguments, environment, (in_file, out_file, err_file), waits())
        )
        self._process.start()
        self.pid = self._process.pid

    def poll(self):
        return self._process.exitcode

    def wait(self):
        self._process.join()

    def send_signal(self, number):
        if self.poll() is None:
            os.kill(self.pid, number)

    def kill(self):
        self.send_signal(signal.SIGKILL)
