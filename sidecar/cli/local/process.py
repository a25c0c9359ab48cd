"""Run one server as a child process, with all its files in one directory."""

import os
import signal
import socket
import subprocess
import time
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import ClassVar, Self

from sidecar.cli.local.binaries import Binaries
from sidecar.cli.local.errors import LocalServerError
from sidecar.cli.local.locks import POLL_SECONDS, is_free, open_lock, try_lock
from sidecar.cli.local.ports import HOST, free_port

START_SECONDS = 60
STOP_SECONDS = 15

# Held by the server itself, and holds its pid: while the lock is taken, that pid has not passed to a stranger.
_LOCK_FILE = "server.lock"


class Server(ABC):
    """`options` are configuration lines, placed after the defaults so that they override them."""

    scheme: ClassVar[str]

    def __init__(
        self, binaries: Binaries, directory: Path, port: int | None = None, options: Sequence[str] = ()
    ) -> None:
        self.binaries = binaries
        self.directory = directory.absolute()
        self.port = free_port() if port is None else port
        self.options = options
        self._process: subprocess.Popen[bytes] | None = None
        self._log_start = 0

    @property
    def url(self) -> str:
        return f"{self.scheme}://{HOST}:{self.port}"

    @property
    def log_file(self) -> Path:
        return self.directory / "server.log"

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    @property
    def pid(self) -> int:
        if self._process is None:
            raise LocalServerError(f"The {self.scheme} server has no process. Call start() first.")
        return self._process.pid

    def start(self) -> None:
        """Return once the server answers. After `stop` or `kill`, it comes back on the same port and data."""
        if self.running:
            return
        try:
            self._spawn()
            self._wait_until_ready()
        except BaseException as error:
            self.kill()
            if isinstance(error, OSError):
                raise LocalServerError(
                    f"Could not run the {self.scheme} server in {self.directory}: {error}"
                ) from error
            raise

    def stop(self) -> None:
        """Let the server save and exit, and kill it if it will not."""
        if self._process is not None:
            self._process.terminate()
            self._process.send_signal(signal.SIGCONT)  # a suspended process would never see the request
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(STOP_SECONDS)
        self.kill()

    def kill(self) -> None:
        if self._process is not None:
            self._process.kill()
            self._process.wait()
            self._process = None

    def __enter__(self) -> Self:
        self.start()
        return self

    def __exit__(self, *exc_info: object) -> None:
        self.stop()

    @abstractmethod
    def _command(self, config: Path) -> list[str | Path]: ...

    @abstractmethod
    def _defaults(self) -> list[str]:
        """Configuration lines. Paths are relative to the directory, so its name never needs quoting."""

    @abstractmethod
    def _is_ready(self, connection: socket.socket) -> bool:
        """Whether the other end is this very server, not another on its port, and is ready for work."""

    def _spawn(self) -> None:
        self.directory.mkdir(parents=True, exist_ok=True)
        with open_lock(self.directory / _LOCK_FILE) as lock, self.log_file.open("ab") as log:
            # A killed Redis can leave a child that is still rewriting its data.
            if not try_lock(lock, wait=5):
                raise LocalServerError(f"Another server is using {self.directory}. Stop it, or use another folder.")
            lock.truncate(0)
            config = self.directory / "server.conf"
            config.write_text("\n".join([*self._defaults(), *self.options, ""]))
            self._log_start = log.tell()
            self._process = subprocess.Popen(
                self._command(config),
                cwd=self.directory,
                env=os.environ | self.binaries.env,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                pass_fds=[lock.fileno()],
            )
            lock.write(str(self._process.pid))

    def _wait_until_ready(self) -> None:
        deadline = time.monotonic() + START_SECONDS
        while self.running and time.monotonic() < deadline:
            with suppress(OSError), socket.create_connection((HOST, self.port), timeout=1) as connection:
                if self._is_ready(connection):
                    return
            time.sleep(POLL_SECONDS)
        what = f"did not answer in {START_SECONDS} s" if self.running else "exited while starting"
        tail = "\n".join(self._log().splitlines()[-15:])
        raise LocalServerError(f"The server for {self.url} {what}. Fix what the end of {self.log_file} shows:\n{tail}")

    def _log(self) -> str:
        """What the server has logged since it was last started."""
        with self.log_file.open("rb") as log:
            log.seek(self._log_start)
            return log.read().decode(errors="replace")


def stop_orphan(directory: Path) -> None:
    """End the server that still runs in `directory` after its parent was killed, if there is one."""
    path = directory / _LOCK_FILE
    if not path.exists():
        return
    with open_lock(path) as lock:
        for ending in (signal.SIGTERM, signal.SIGKILL):
            if is_free(lock) or not (pid := path.read_text()).isdigit():
                return
            with suppress(ProcessLookupError):
                os.kill(int(pid), ending)
                os.kill(int(pid), signal.SIGCONT)
            is_free(lock, wait=STOP_SECONDS)
