"""A region's clerk, who works on beside the run and knows nothing of the cut.

It publishes notes, takes every region's, counts its own in a global space, and takes turns at a world-wide lease.
"""

import threading
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any, NamedTuple

from sidecar.cli.demo.api import CONNECTION_ERRORS, call, insist
from sidecar.cli.demo.cast import DemoError
from sidecar.cli.demo.regions.world import HOME, SENT

SUBSCRIPTION, SPACE = "notes", "shared"
TALLY = f"/v1/state/{SPACE}/tally"

_LEASE = "/v1/leases/ledger"
_DECIDED_AT_HOME = {"Sidecar-Region": HOME}
_PAUSE_SECONDS = 0.4
_HOLD_SECONDS = 0.2
_REMEMBERED = 1000  # with the dashboard, the demo has no end


class Turn(NamedTuple):
    """One request for the lease, timed by the clock that all regions share here."""

    asked: float
    answered: float
    status: int
    held_until: float = 0


@dataclass
class Diary:
    """What a clerk has done and seen."""

    published: int = 0  # its notes are numbered from 0
    received: list[tuple[str, int]] = field(default_factory=list)  # each note's origin and number
    filed: list[tuple[float, float]] = field(default_factory=list)  # when each of its own was published, and acked
    turns: list[Turn] = field(default_factory=list)


class Clerk:
    def __init__(self, region: str, port: int) -> None:
        self.diary = Diary()
        self.failure: DemoError | None = None
        self._region = region
        self._port = port
        self._is_resting = threading.Event()
        self._threads: list[threading.Thread] = []

    def start(self) -> None:
        self._is_resting.clear()
        self._threads = [
            threading.Thread(target=self._repeat, args=[work], daemon=True) for work in (self._write, self._take_turn)
        ]
        for thread in self._threads:
            thread.start()

    def rest(self) -> None:
        self._is_resting.set()

    @property
    def is_working(self) -> bool:
        return any(thread.is_alive() for thread in self._threads)

    def _repeat(self, work: Callable[[], None]) -> None:
        while not self._is_resting.wait(_PAUSE_SECONDS):
            try:
                work()
            except DemoError as error:
                self.failure = error

    def _write(self) -> None:
        note = {"number": self.diary.published, "at": time.time()}
        self._ask("POST", "/v1/events", {"type": SENT, "data": note})
        self.diary.published += 1
        self.read()

    def read(self) -> None:
        for delivery in self._ask("POST", f"/v1/subscriptions/{SUBSCRIPTION}/next?max=50")["deliveries"]:
            origin, note = delivery["event"].get("sidecarregion", self._region), delivery["event"]["data"]
            if origin == self._region:
                name = f"{origin}-{note['number'] % _REMEMBERED}"
                self._ask("PATCH", TALLY, {"incr": {"count": 1}, "add": {"notes": [name]}})
            self._ask("POST", f"/v1/deliveries/{delivery['id']}/ack", {})
            self.diary.received.append((origin, note["number"]))
            if origin == self._region:
                self.diary.filed.append((note["at"], time.time()))

    def _take_turn(self) -> None:
        asked = time.time()
        status, grant = self._call(call, "POST", _LEASE, {"ttl": 2, "wait": 3}, _DECIDED_AT_HOME)
        turn = Turn(asked, time.time(), status)
        if status == 200:
            time.sleep(_HOLD_SECONDS)
            turn = turn._replace(held_until=min(time.time(), datetime.fromisoformat(grant["expires_at"]).timestamp()))
            # If the release does not get through, the lease expires.
            self._call(call, "POST", f"{_LEASE}/release", {"token": grant["token"]}, _DECIDED_AT_HOME)
        self.diary.turns.append(turn)

    def _ask(self, method: str, path: str, body: object = None) -> Any:
        status, reply = self._call(insist, method, path, body)
        if status >= 300:
            raise DemoError(f"In {self._region}, {method} {path} answered {status}: {reply['detail']}")
        return reply

    def _call(self, send: Callable[..., tuple[int, Any]], method: str, path: str, *rest: object) -> tuple[int, Any]:
        try:
            return send(self._port, method, path, *rest)
        except CONNECTION_ERRORS as error:
            raise DemoError(f"In {self._region}, {method} {path} failed: {error}") from error
