"""Runs `sidecar serve` in a fork of a process that has imported it, which spares each start a second of CPU time."""

import multiprocessing
import os
import signal
from functools import cache

from sidecar.cli import main
from sidecar.core import timing

_context = multiprocessing.get_context("forkserver")
_context.set_forkserver_preload(["sidecar.daemon", "sidecar.cli.hosting", __name__])


@cache
def prepare():
    """Return once the imports are done. The first fork waits for them, which must not hold up a test's event loop."""
    process = _context.Process()
    process.start()
    process.join()


def _serve(environment, log_file, waits):
    vars(timing).update(waits)
    os.environ.clear()
    os.environ.update(environment)
    with log_file.open("ab") as log:
        for descriptor in (1, 2):
            os.dup2(log.fileno(), descriptor)
    main(["serve"], prog_name="sidecar")


class Fork:
    """Has as much of `subprocess.Popen` as the tests use. What the test has changed in `timing` holds in it too."""

    def __init__(self, environment, log_file):
        log_file.touch()
        waits = {name: value for name, value in vars(timing).items() if name.isupper()}
        self._process = _context.Process(target=_serve, args=(environment, log_file, waits))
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
