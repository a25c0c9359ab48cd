"""Keeping one delivery claimed, hearing of its loss, and settling it, through outages."""

import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import NamedTuple

from msgspec import Struct

from sidecar.cli.client import TIMEOUT_SECONDS, Client, Outage, Refused, segment
from sidecar.cli.output import Failure

# A claim is extended by this much at a time, which is how long a killed worker holds up its event.
LONGEST_TTL = 12.0
SHORTEST_TTL = 2.0

_BEATS_PER_TTL = 6
_PAUSE_SECONDS = 0.25
_HANDOVER_SECONDS = 1.0
_WATCH_SECONDS = 60
# A command that ends sooner costs no watch.
_UNWATCHED_SECONDS = 0.1


class Loss(NamedTuple):
    reason: str | None  # acked, nacked, dead or suspended; None if it was cancelled or replaced
    at: float


class Lost(Exception):
    """The event is no longer this worker's. `Claim.loss` says why."""


class _Answer(Struct):
    duplicate: bool = False
    reason: str | None = None


class Claim:
    def __init__(self, client: Client, delivery_id: str, ttl: float) -> None:
        self.id = delivery_id
        self.loss: Loss | None = None
        self._client = client
        self._ttl = ttl
        self._extended_at = time.monotonic()
        self._settled_id: str | None = None
        self._replaced = threading.Condition()

    def replace(self, delivery_id: str) -> bool:
        """The event came back to this worker. If that is because the claim lapsed, go on under the new delivery.

        False if it is not: the command has suspended or nacked the old one, and the new one is for a new run of it.
        """
        if self.loss or not self._may_have_lapsed() or self._reason(self.id):
            return False
        with self._replaced:
            if self.loss:
                return False
            self.id, self._extended_at = delivery_id, time.monotonic()
            self._replaced.notify_all()
        return True

    @property
    def unused_id(self) -> str | None:
        """A replacement that came too late to take the job's outcome."""
        return self.id if self._settled_id not in (None, self.id) else None

    @contextmanager
    def kept(self) -> Iterator[None]:
        done = threading.Event()
        # Not joined: a call that hangs in an outage must not hold up the next delivery.
        for keep in (self._beat, self._watch):
            threading.Thread(target=keep, args=[done], daemon=True).start()
        try:
            yield
        finally:
            done.set()

    def settle(
        self, verb: str, body: object, should_give_up: Callable[[], bool], before: Callable[[], None] | None = None
    ) -> None:
        """Ack or nack. Both are safe to repeat, and are accepted late unless the event has been dispatched again.

        `before` is called ahead of each try, which may be under a replacement.
        """
        is_repeat = False
        while True:
            try:
                self._settled_id, answer = self._post(verb, body, before)
            except (Outage, Refused) as error:
                may_pass = isinstance(error, Outage) or error.code == "storage_full"
                if not may_pass or should_give_up():
                    raise
            else:
                if answer.duplicate and not is_repeat:
                    self.loss = Loss(f"{verb}ed", time.monotonic())
                    raise Lost
                return
            is_repeat = True
            time.sleep(_PAUSE_SECONDS)

    def _beat(self, done: threading.Event) -> None:
        while not (done.wait(self._ttl / _BEATS_PER_TTL) or self.loss):
            sent_at = time.monotonic()
            with suppress(Failure, Lost):  # the next beat tries again, and revives the claim if it has lapsed by then
                self._post("extend", {"ttl": self._ttl})
                self._extended_at = sent_at

    def _watch(self, done: threading.Event) -> None:
        pause = _UNWATCHED_SECONDS
        while not (done.wait(pause) or self.loss):
            pause, used = _PAUSE_SECONDS, self.id
            with suppress(Failure):
                reply = self._client.exchange(
                    "GET", _path(used), query={"wait": _WATCH_SECONDS}, timeout=_WATCH_SECONDS + TIMEOUT_SECONDS
                )
                if reply.status == 409 and not done.is_set():
                    self._note_loss(used, self._client.decode(reply, _Answer).reason)
                elif 400 <= reply.status < 500:
                    return  # an older sidecar has no such route, and there the next beat finds the loss

    def _post(self, verb: str, body: object, before: Callable[[], None] | None = None) -> tuple[str, _Answer]:
        """Also returns the id that it succeeded with."""
        while True:
            used = self.id
            if before:
                before()
            try:
                return used, self._client.call("POST", f"{_path(used)}/{verb}", body, into=_Answer)
            except Refused as refusal:
                if refusal.code != "delivery_lost":
                    raise
                if self.loss or self._note_loss(used, self._reason(used)):
                    raise Lost from None

    def _reason(self, delivery_id: str) -> str | None:
        with suppress(Failure):
            return self._client.decode(self._client.exchange("GET", _path(delivery_id)), _Answer).reason
        return None

    def _note_loss(self, used: str, reason: str | None) -> bool:
        """False if the job goes on under a replacement."""
        with self._replaced:
            if not reason and self._may_have_lapsed():
                # What took its place may be on its way to this very worker.
                self._replaced.wait_for(lambda: self.id != used, _HANDOVER_SECONDS)
            if self.id != used:
                return False
            self.loss = self.loss or Loss(reason, time.monotonic())
            return True

    def _may_have_lapsed(self) -> bool:
        return time.monotonic() - self._extended_at > self._ttl / 2


def _path(delivery_id: str) -> str:
    return f"/v1/deliveries/{segment(delivery_id)}"
