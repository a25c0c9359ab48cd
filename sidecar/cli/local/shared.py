"""One NATS and one Redis for all processes that use a data folder, for as long as any of them does."""

import fcntl
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import TextIO

from sidecar.cli.local.binaries import LocalServerError, find_binaries, say_on_stderr
from sidecar.cli.local.folder import Folder, ServerUrls
from sidecar.cli.local.keeper import launch
from sidecar.cli.local.locks import POLL_SECONDS, is_free, open_lock, try_lock
from sidecar.cli.local.process import START_SECONDS, STOP_SECONDS, stop_orphan

__all__ = ["ServerUrls", "shared_servers"]

# Longer than a working keeper can take over both servers.
_PATIENCE_SECONDS = 2 * (START_SECONDS + 2 * STOP_SECONDS) + 10


@contextmanager
def shared_servers(data_dir: Path, say: Callable[[str], None] = say_on_stderr) -> Iterator[ServerUrls]:
    """Start the servers of `data_dir`, or join them. The last user to leave waits until they have ended."""
    folder = Folder(data_dir)
    with ExitStack() as stack:
        try:
            folder.root.mkdir(mode=0o700, parents=True, exist_ok=True)
            # Opened once, so that leaving works even if the folder has been deleted.
            paths = (folder.gate_lock, folder.users_lock, folder.keeper_lock)
            user = _User(folder, *(stack.enter_context(open_lock(path)) for path in paths))
            stack.callback(user.leave)
            urls = user.arrive(say)
        except OSError as error:
            raise LocalServerError(f"Cannot keep data in {folder.root} ({error}). Choose another folder.") from error
        yield urls


class _User:
    def __init__(self, folder: Folder, gate_lock: TextIO, users_lock: TextIO, keeper_lock: TextIO) -> None:
        self._folder = folder
        self._gate_lock = gate_lock
        self._users_lock = users_lock
        self._keeper_lock = keeper_lock
        self._counted = False

    def arrive(self, say: Callable[[str], None]) -> ServerUrls:
        with self._gate():
            # This waits out a keeper that is shutting down. From then on, none will begin to.
            if not try_lock(self._users_lock, shared=True, wait=_PATIENCE_SECONDS):
                raise self._stuck()
            self._counted = True
            with open_lock(self._folder.keeper_lock) as keeper_lock:
                if try_lock(keeper_lock):
                    self._folder.ready.unlink(missing_ok=True)
                    binaries = find_binaries(say)
                    say(f"Starting NATS and Redis, with their data in {self._folder.root}")
                    launch(self._folder, binaries, keeper_lock)
                else:
                    say(f"Joining the NATS and Redis that run from {self._folder.root}")
            return self._wait_until_ready()

    def leave(self) -> None:
        if not self._counted:
            return
        with self._gate():
            # Closing would not be enough: a forked child shares the lock.
            fcntl.flock(self._users_lock, fcntl.LOCK_UN)
            if self._others_remain():
                return
            if not is_free(self._keeper_lock, wait=_PATIENCE_SECONDS):
                raise self._stuck()
            # These find something only if the keeper was killed.
            stop_orphan(self._folder.nats)
            stop_orphan(self._folder.redis)

    @contextmanager
    def _gate(self) -> Iterator[None]:
        fcntl.flock(self._gate_lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._gate_lock, fcntl.LOCK_UN)

    def _others_remain(self) -> bool:
        # Users keep out an exclusive lock only. The keeper, once it is shutting down, keeps out a shared one too.
        return not is_free(self._users_lock) and is_free(self._users_lock, shared=True)

    def _wait_until_ready(self) -> ServerUrls:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while time.monotonic() < deadline:
            if self._folder.ready.exists() and (urls := self._folder.read_urls()):
                return urls
            if is_free(self._keeper_lock):
                reason = self._folder.keeper_log.read_text(errors="replace").strip()
                raise LocalServerError(reason or "The local servers were ended while they started. Try again.")
            time.sleep(POLL_SECONDS)
        raise self._stuck()

    def _stuck(self) -> LocalServerError:
        return LocalServerError(
            f"The process that keeps the local servers is not responding. "
            f"Kill it (its id is in {self._folder.keeper_lock}) and try again."
        )
