"""Keeping one delivery claimed, and settling it, through outages."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

from msgspec import Raw

from sidecar.cli.client import Client, Outage, Refused, segment
from sidecar.cli.output import Failure

# A claim is extended by this much at a time, which is how long a killed worker holds up its event.
LONGEST_TTL = 12.0
SHORTEST_TTL = 2.0

_BEATS_PER_TTL = 6
_PAUSE_SECONDS = 0.25
_HANDOVER_SECONDS = 1.0


class Lost(Exception):
    """The event is no longer this worker's."""


class Claim:
    def __init__(self, client: Client, delivery_id: str, ttl: float) -> None:
        self.is_lost = False
        self._client = client
        self._id = delivery_id
        self._ttl = ttl
        self._settled_id: str | None = None
        self._replaced = threading.Condition()

    def replace(self, delivery_id: str) -> None:
        """The claim lapsed and the event came back to this worker: go on under the new delivery, not from scratch."""
        with self._replaced:
            self._id = delivery_id
            self._replaced.notify_all()

    @property
    def unused_id(self) -> str | None:
        """A replacement that came too late to take the job's outcome."""
        return self._id if self._settled_id not in (None, self._id) else None

    @contextmanager
    def kept(self) -> Iterator[None]:
        done = threading.Event()
        # Not joined: an extend that hangs in an outage must not hold up the next delivery.
        threading.Thread(target=self._beat, args=[done], daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def settle(self, verb: str, body: object, should_give_up: Callable[[], bool]) -> None:
        """Ack or nack. Both are safe to repeat, and are accepted late unless the event has been dispatched again."""
        while True:
            try:
                self._settled_id = self._post(verb, body)
                return
            except (Outage, Refused) as error:
                may_pass = isinstance(error, Outage) or error.code == "storage_full"
                if not may_pass or should_give_up():
                    raise
            time.sleep(_PAUSE_SECONDS)

    def _beat(self, done: threading.Event) -> None:
        while not (self.is_lost or done.wait(self._ttl / _BEATS_PER_TTL)):
            self._extend()

    def _extend(self) -> None:
        try:
            with suppress(Failure):  # the next beat tries again, and revives the claim if it has lapsed by then
                self._post("extend", {"ttl": self._ttl})
        except Lost:
            self.is_lost = True

    def _post(self, verb: str, body: object) -> str:
        """Returns the id that it succeeded with."""
        while True:
            used = self._id
            try:
                self._client.call("POST", f"/v1/deliveries/{segment(used)}/{verb}", body, into=Raw)
            except Refused as refusal:
                if refusal.code != "delivery_lost":
                    raise
                if not self._is_replaced(used):
                    self._settled_id = self._settled_id or used
                    raise Lost from None
            else:
                return used

    def _is_replaced(self, used: str) -> bool:
        # What took its place may be on its way to this very worker.
        with self._replaced:
            return self._replaced.wait_for(lambda: self._id != used, _HANDOVER_SECONDS)
