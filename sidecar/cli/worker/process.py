"""Running the command once, in a process group of its own and with bounded memory."""

import os
import selectors
import signal
import subprocess
import time
from collections.abc import Callable, Sequence
from contextlib import suppress

from sidecar.core.formats.limits import VALUE_BYTES

# Leaves room for a heading within the 4096 characters that a nack's error may have.
_STDERR_BYTES = 3800
_CHUNK_BYTES = 64 * 1024
_CHECK_SECONDS = 0.1
_LINGER_SECONDS = 1.0
_TERM_SECONDS = 2.0


class Process:
    def __init__(self, argv: Sequence[str], stdin: bytes) -> None:
        self.stdout = bytearray()  # whole only if `stdout_size` is within the limit
        self.stdout_size = 0
        self.stderr_end = b""
        self._unsent = memoryview(stdin)
        # Its own session also keeps the terminal's Ctrl-C from it, so that it can finish.
        pipe = subprocess.PIPE
        self._child = child = subprocess.Popen(argv, stdin=pipe, stdout=pipe, stderr=pipe, start_new_session=True)
        self.group = child.pid
        assert child.stdin and child.stdout and child.stderr
        self._stdin = child.stdin
        os.set_blocking(child.stdin.fileno(), False)
        self._pipes = selectors.PollSelector()
        self._pipes.register(child.stdin, selectors.EVENT_WRITE)
        self._pipes.register(child.stdout, selectors.EVENT_READ, self._keep_stdout)
        self._pipes.register(child.stderr, selectors.EVENT_READ, self._keep_stderr)

    def wait(self, should_stop: Callable[[], bool]) -> int | None:
        """The exit status, or None if the command had to be stopped."""
        with self._child:
            while (status := self._child.poll()) is None and not should_stop():
                self._pump()
            if status is not None:
                self._close_stdin()
                # Something that it left in the background may hold the pipes open for ever.
                deadline = time.monotonic() + _LINGER_SECONDS
                while self._pipes.get_map() and time.monotonic() < deadline:
                    self._pump()
            if status is None or self._pipes.get_map():
                self._stop_group()
        return status

    def _stop_group(self) -> None:
        self._signal(signal.SIGTERM)
        deadline = time.monotonic() + _TERM_SECONDS
        while (self._child.poll() is None or self._signal(0)) and time.monotonic() < deadline:
            self._pump()
        self._signal(signal.SIGKILL)

    def _signal(self, number: int) -> bool:
        """False if the group is gone."""
        try:
            os.killpg(self.group, number)
        except (ProcessLookupError, PermissionError):
            return False
        return True

    def _pump(self) -> None:
        if not self._pipes.get_map():
            if self._child.returncode is not None:
                time.sleep(_CHECK_SECONDS)
            with suppress(subprocess.TimeoutExpired):
                self._child.wait(_CHECK_SECONDS)
            return
        for key, _ in self._pipes.select(_CHECK_SECONDS):
            if key.fileobj is self._stdin:
                self._feed()
            elif chunk := os.read(key.fd, _CHUNK_BYTES):
                key.data(chunk)
            else:
                self._pipes.unregister(key.fileobj)

    def _feed(self) -> None:
        try:
            self._unsent = self._unsent[os.write(self._stdin.fileno(), self._unsent[:_CHUNK_BYTES]) :]
        except BlockingIOError:
            return
        except BrokenPipeError:
            self._close_stdin()  # a command need not read its input
        if not self._unsent:
            self._close_stdin()

    def _close_stdin(self) -> None:
        if not self._stdin.closed:
            self._pipes.unregister(self._stdin)
            self._stdin.close()

    def _keep_stdout(self, chunk: bytes) -> None:
        self.stdout_size += len(chunk)
        if self.stdout_size <= VALUE_BYTES:
            self.stdout += chunk

    def _keep_stderr(self, chunk: bytes) -> None:
        self.stderr_end = (self.stderr_end + chunk)[-_STDERR_BYTES:]
