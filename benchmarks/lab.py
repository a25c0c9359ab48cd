"""One scenario's servers, processes and files, all of which go when it ends."""

import resource
import sys
import tempfile
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

from benchmarks.errors import BenchmarkError
from benchmarks.options import Durability
from benchmarks.processes import Child
from sidecar.cli.local.binaries import Binaries
from sidecar.cli.local.servers import NatsServer, RedisServer


class Lab:
    def __init__(self, binaries: Binaries, cleanup: ExitStack, durability: Durability) -> None:
        self.durability = durability  # of its sidecars, unless a scenario gives one its own
        self.binaries = binaries
        self.cleanup = cleanup
        self.children: list[Child] = []
        self.folder = Path(cleanup.enter_context(tempfile.TemporaryDirectory(prefix="sidecar-bench-")))
        self.nats = cleanup.enter_context(NatsServer(binaries, self.folder / "nats"))
        self.redis = cleanup.enter_context(RedisServer(binaries, self.folder / "redis"))

    def another(self, durability: Durability | None = None) -> "Lab":
        """With servers of its own, for as long as this one lasts."""
        return self.cleanup.enter_context(open_lab(self.binaries, durability or self.durability))

    def spawn(self, name: str, arguments: Sequence[str], env: Mapping[str, str] | None = None) -> Child:
        """Start `python -m ...`."""
        return self.execute(name, [sys.executable, "-m", *arguments], env)

    def execute(
        self, name: str, command: Sequence[str], env: Mapping[str, str] | None = None, user: str | None = None
    ) -> Child:
        child = Child(name, command, self.folder, env or {}, user)
        self.cleanup.callback(child.kill)
        self.children.append(child)
        return child

    def end(self, child: Child) -> None:
        child.kill()
        self.children.remove(child)

    def check_running(self) -> None:
        for child in self.children:
            child.check_running()


@contextmanager
def open_lab(binaries: Binaries, durability: Durability) -> Iterator[Lab]:
    with ExitStack() as cleanup:
        lab = Lab(binaries, cleanup, durability)
        try:
            yield lab
        except BenchmarkError as error:
            # The logs are about to be deleted.
            logs = [f"--- {child.name}\n{tail}" for child in lab.children if (tail := child.log_tail())]
            raise BenchmarkError("\n".join([str(error), *logs])) from None


def allow_files(needed: int) -> None:
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if soft != resource.RLIM_INFINITY and soft < needed:
        try:
            resource.setrlimit(resource.RLIMIT_NOFILE, (needed, hard))
        except (ValueError, OSError):
            raise BenchmarkError(
                f"This scenario needs {needed} open files. Raise `ulimit -n`, or lower --size."
            ) from None
