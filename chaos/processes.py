"""The sidecars and agents: children that can be killed and started again, as the servers can."""

import subprocess
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Protocol

from tests.harness.fleet import clean_environment


class Victim(Protocol):
    @property
    def pid(self) -> int: ...

    @property
    def running(self) -> bool: ...

    def start(self) -> None: ...

    def kill(self) -> None: ...


class Child:
    """`python` with the arguments for its nth life. It imports from `root` before anything that is installed."""

    def __init__(
        self, arguments: Callable[[int], list[str]], root: Path, log_file: Path, variables: dict[str, str]
    ) -> None:
        self.log_file = log_file
        self.exits: list[int] = []  # that nobody asked for
        self._arguments = arguments
        self._root = root
        self._environment = clean_environment(**variables, PYTHONPATH=str(root))
        self._lives = 0
        self._process: subprocess.Popen[bytes] | None = None

    @property
    def pid(self) -> int:
        assert self._process
        return self._process.pid

    @property
    def running(self) -> bool:
        return self._process is not None and self._process.poll() is None

    def start(self) -> None:
        self._lives += 1
        with self.log_file.open("ab") as log:
            self._process = subprocess.Popen(
                [sys.executable, *self._arguments(self._lives)],
                cwd=self._root,
                env=self._environment,
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
            )

    def kill(self) -> None:
        if self._process is None:
            return
        if (code := self._process.poll()) is not None:
            self.exits.append(code)
        self._process.kill()
        self._process.wait()
        self._process = None
