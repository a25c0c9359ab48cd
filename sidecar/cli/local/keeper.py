"""The detached process that owns a data folder's servers, so that no single user's end takes them along."""

import json
import os
import signal
import subprocess
import sys
import time
from contextlib import ExitStack
from pathlib import Path
from typing import TextIO
from urllib.parse import urlsplit

from sidecar.cli.local.binaries import Binaries, LocalServerError, say_on_stderr
from sidecar.cli.local.folder import Folder, ServerUrls
from sidecar.cli.local.locks import open_lock, try_lock
from sidecar.cli.local.ports import reserve
from sidecar.cli.local.process import Server, stop_orphan
from sidecar.cli.local.servers import NatsServer, RedisServer

WATCH_SECONDS = 0.1
RETRY_SECONDS = 2


def launch(folder: Folder, binaries: Binaries, keeper_lock: TextIO) -> None:
    """Start a keeper, which inherits `keeper_lock` already taken, so that there are never two."""
    arguments = [folder.root, str(keeper_lock.fileno()), binaries.nats, binaries.redis, json.dumps(binaries.env)]
    with folder.keeper_log.open("w") as log:
        subprocess.run(
            [sys.executable, "-m", "sidecar.cli.local.keeper", *map(str, arguments)],
            cwd=Path(__file__).parents[3],  # imports this copy of the package, wherever the user stands
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            pass_fds=[keeper_lock.fileno()],
            start_new_session=True,  # out of reach of the terminal's Ctrl-C and hang-up
        )


class Keeper:
    def __init__(self, folder: Folder, binaries: Binaries) -> None:
        self._folder = folder
        self._binaries = binaries
        self._stopping = False
        self._retry_at: dict[Server, float] = {}

    def run(self, users_lock: TextIO) -> None:
        """Serve until the last user has gone, which is when `users_lock` can be taken."""
        nats, redis = self._servers()
        with ExitStack() as stack:
            stack.callback(self._folder.ready.unlink, missing_ok=True)
            stack.enter_context(nats)
            stack.enter_context(redis)
            self._folder.write_urls(ServerUrls(nats.url, redis.url))
            self._folder.ready.touch()
            while not self._stopping and not try_lock(users_lock):
                self._revive(nats)
                self._revive(redis)
                time.sleep(WATCH_SECONDS)

    def stop(self) -> None:
        self._stopping = True

    def _servers(self) -> tuple[NatsServer, RedisServer]:
        # A killed keeper leaves its servers running, and users who know only those ports.
        stop_orphan(self._folder.nats)
        stop_orphan(self._folder.redis)
        last = self._folder.read_urls()
        return (
            NatsServer(self._binaries, self._folder.nats, _port_if_free(last.nats_url) if last else None),
            RedisServer(self._binaries, self._folder.redis, _port_if_free(last.redis_url) if last else None),
        )

    def _revive(self, server: Server) -> None:
        if server.running or time.monotonic() < self._retry_at.get(server, 0):
            return
        say_on_stderr(f"The server for {server.url} has ended. Starting it again.")
        try:
            server.start()
        except LocalServerError as error:
            say_on_stderr(str(error))
            self._retry_at[server] = time.monotonic() + RETRY_SECONDS


def _port_if_free(url: str) -> int | None:
    port = urlsplit(url).port
    return port if port and reserve(port) else None


def main() -> None:
    root, lock_fd, nats, redis, env = sys.argv[1:]
    if os.fork():  # the launcher reaps this parent at once, and is left with no child to look after
        os._exit(0)

    folder = Folder(Path(root))
    keeper = Keeper(folder, Binaries(Path(nats), Path(redis), json.loads(env)))
    signal.signal(signal.SIGTERM, lambda *_: keeper.stop())
    # The keeper's lock goes first: whoever then gets the users' lock must not find a keeper to join.
    with open_lock(folder.users_lock) as users_lock, os.fdopen(int(lock_fd), "a") as keeper_lock:
        keeper_lock.truncate(0)
        print(os.getpid(), file=keeper_lock, flush=True)
        try:
            keeper.run(users_lock)
        except LocalServerError as error:
            say_on_stderr(str(error))
        except Exception as error:
            sys.excepthook(type(error), error, error.__traceback__)  # users read the log once the lock is free


if __name__ == "__main__":
    main()
