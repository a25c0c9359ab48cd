"""File locks, which the kernel gives back however their holder ends."""

import fcntl
import time
from pathlib import Path
from typing import TextIO

POLL_SECONDS = 0.01


def open_lock(path: Path) -> TextIO:
    """Open a lock file, keeping its contents. A lock lasts until every process that has this opening closes it."""
    return path.open("a+")


def try_lock(file: TextIO, *, shared: bool = False, wait: float = 0) -> bool:
    """Take the lock, unless it is still someone else's after `wait` seconds."""
    deadline = time.monotonic() + wait
    while True:
        try:
            fcntl.flock(file, (fcntl.LOCK_SH if shared else fcntl.LOCK_EX) | fcntl.LOCK_NB)
        except BlockingIOError:
            if time.monotonic() >= deadline:
                return False
            time.sleep(POLL_SECONDS)
        else:
            return True


def is_free(file: TextIO, *, shared: bool = False, wait: float = 0) -> bool:
    """Whether the lock could be taken within `wait` seconds."""
    free = try_lock(file, shared=shared, wait=wait)
    if free:
        fcntl.flock(file, fcntl.LOCK_UN)
    return free
