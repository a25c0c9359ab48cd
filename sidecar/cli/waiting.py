"""What the commands share that go on until they are interrupted."""

import signal
import time
from collections.abc import Callable
from functools import partial
from typing import TypeVar

from sidecar.cli.client import Client, Outage, Query
from sidecar.cli.output import note

PAUSE_SECONDS = 0.5

T = TypeVar("T")


def get_through_outages(client: Client, path: str, into: type[T], query: Query, timeout: float) -> T:
    return through_outages(partial(client.call, "GET", path, into=into, query=query, timeout=timeout))


def through_outages(call: Callable[[], T]) -> T:
    has_complained = False
    while True:
        try:
            return call()
        except Outage as outage:
            if not has_complained:
                note(f"{outage.message} Trying again.")
            has_complained = True
            time.sleep(PAUSE_SECONDS)


def die_on_interrupt() -> None:
    """For a command with nothing to clean up: Python drops a KeyboardInterrupt that lands in a finalizer."""
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
