"""Running the command once, with bounded memory."""

import os
import selectors
import signal
import time
from collections.abc import Callable, Mapping
from contextlib import ExitStack, suppress
from functools import partial

from sidecar.cli.worker.echo import Echo
from sidecar.cli.worker.launcher import Launcher

# Between SIGTERM and SIGKILL.
TERM_SECONDS = 2.0

# Leaves room for a heading within the 4096 characters that a nack's error may have.
_STDERR_BYTES = 3800
_CHUNK_BYTES = 64 * 1024
_CHECK_SECONDS = 0.1
_LINGER_SECONDS = 1.0


class Process:
    def __init__(
        self,
        launcher: Launcher,
        stdin: bytes,
        variables: Mapping[str, str],
        most_bytes: int,
        show_stderr: Callable[[str], None],
        on_stdout: Callable[[bytes], None] | None = None,
    ) -> None:
        self.stdout = bytearray()  # whole only if `stdout_size` is within `most_bytes`
        self.stdout_size = 0
        self.stderr_end = b""
        self._most_bytes = most_bytes
        self._on_stdout = on_stdout
        self._echo = Echo(show_stderr)
        self._unsent = memoryview(stdin)
        self._status: int | None = None
        self._pipes = selectors.PollSelector()
        with ExitStack() as theirs, ExitStack() as on_failure:
            (its_stdin, self._stdin), (stdout, its_stdout), (stderr, its_stderr) = os.pipe(), os.pipe(), os.pipe()
            for our_end, its_end in ((self._stdin, its_stdin), (stdout, its_stdout), (stderr, its_stderr)):
                on_failure.callback(os.close, our_end)
                theirs.callback(os.close, its_end)
            self._parent = launcher.start([its_stdin, its_stdout, its_stderr], variables)
            on_failure.pop_all()
        self._outputs = (stdout, stderr)
        os.set_blocking(self._stdin, False)
        self._pipes.register(self._stdin, selectors.EVENT_WRITE, self._feed)
        self._pipes.register(stdout, selectors.EVENT_READ, partial(self._read, stdout, self._keep_stdout))
        self._pipes.register(stderr, selectors.EVENT_READ, partial(self._read, stderr, self._keep_stderr))
        self._pipes.register(self._parent, selectors.EVENT_READ, self._hear_parent)

    def wait(self, time_to_stop: Callable[[], float | None]) -> int | None:
        """The exit status, or None if the command had to be stopped. Unless it succeeded, nothing of it is left.

        Once `time_to_stop` gives a number, the command has so many seconds between SIGTERM and SIGKILL.
        """
        grace = None
        while self._status is None and (grace := time_to_stop()) is None:
            self._pump()
        if (status := self._status) is not None:
            self._close(self._stdin)
            # Something that it left in the background may hold the pipes open for ever.
            deadline = time.monotonic() + _LINGER_SECONDS
            while self._has_output_open() and time.monotonic() < deadline:
                self._pump()
        with suppress(OSError):
            self._parent.send((grace or TERM_SECONDS) if status != 0 or self._has_output_open() else None)
        while not self._parent.closed:
            self._pump()
        for descriptor in (self._stdin, *self._outputs):
            self._close(descriptor)
        self._echo.close()
        return status

    def _has_output_open(self) -> bool:
        return any(descriptor in self._pipes.get_map() for descriptor in self._outputs)

    def _pump(self) -> None:
        for key, _ in self._pipes.select(_CHECK_SECONDS):
            key.data()

    def _hear_parent(self) -> None:
        try:
            self._status = self._parent.recv()
        except (EOFError, ConnectionError):
            self._pipes.unregister(self._parent)
            self._parent.close()
            if self._status is None:
                self._status = -signal.SIGKILL  # the command dies with its parent

    def _read(self, descriptor: int, keep: Callable[[bytes], None]) -> None:
        if chunk := os.read(descriptor, _CHUNK_BYTES):
            keep(chunk)
        else:
            self._close(descriptor)

    def _feed(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._stdin, self._unsent[:_CHUNK_BYTES]) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._unsent = memoryview(b"")  # a command need not read its input
        if not self._unsent:
            self._close(self._stdin)

    def _close(self, descriptor: int) -> None:
        if descriptor in self._pipes.get_map():
            self._pipes.unregister(descriptor)
            os.close(descriptor)

    def _keep_stdout(self, chunk: bytes) -> None:
        self.stdout_size += len(chunk)
        if self.stdout_size <= self._most_bytes:
            self.stdout += chunk
            if self._on_stdout:
                self._on_stdout(chunk)

    def _keep_stderr(self, chunk: bytes) -> None:
        self.stderr_end = (self.stderr_end + chunk)[-_STDERR_BYTES:]
        self._echo.write(chunk)
