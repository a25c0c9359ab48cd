"""Takes deliveries while there is room for them.

It asks for each over the socket, with a short `ttl` that it extends. Without that, its claims would end with the
connection, so a sidecar's restart would hand running work to others.
"""

import secrets
import signal
import threading
import time
from contextlib import closing, suppress

import msgspec
from msgspec import Raw, Struct

from sidecar.cli.client import TIMEOUT_SECONDS, Outage, segment
from sidecar.cli.output import Failure, counted, note
from sidecar.cli.worker.claim import LONGEST_TTL, SHORTEST_TTL, Claim
from sidecar.cli.worker.environment import Environment
from sidecar.cli.worker.job import GIVE_BACK, Job, Recipe
from sidecar.cli.worker.launcher import Launcher
from sidecar.cli.worker.saying import Saying
from sidecar.cli.worker.shutdown import Shutdown
from sidecar.cli.worker.socket_client import SocketClient
from sidecar.cli.worker.subscription import ensure_subscription

_WAIT_SECONDS = 60
_PAUSE_SECONDS = 0.25


class _Event(Struct, frozen=True):
    sequence: str
    type: str
    id: str


class _Delivery(Struct):
    id: str
    attempt: int
    event: _Event


class _Deliveries(Struct):
    deliveries: list[Raw]


class Worker:
    def __init__(self, client: SocketClient, name: str, recipe: Recipe, concurrency: int) -> None:
        self._client = client
        self._name = name
        self._recipe = recipe
        self._concurrency = concurrency
        self._shutdown = Shutdown()
        self._ttl = LONGEST_TTL
        self._claims: dict[_Event, Claim] = {}
        self._running = 0
        self._changed = threading.Condition()
        self._is_cut_off = False

    def run(self, types: list[str]) -> None:
        for number in (signal.SIGTERM, signal.SIGINT):
            signal.signal(number, self._shutdown.on_signal)
        with closing(Launcher(self._recipe.argv)) as launcher:
            environment = self._prepare(types)
            try:
                while environment and (room := self._await_room()):
                    for delivery in self._take(room):
                        self._start(delivery, launcher, environment)
            except Failure as failure:
                self._shutdown.begin(failure)
            self._finish()
        if self._shutdown.error:
            raise self._shutdown.error
        if self._shutdown.is_forced:
            raise Failure("Stopped by a second signal.")

    def _prepare(self, types: list[str]) -> Environment | None:
        """Check the providers, then subscribe. None if the worker is stopped first."""
        while not self._shutdown.has_begun:
            try:
                environment = Environment(self._client, self._recipe.providers, self._recipe.has_output)
                settings = ensure_subscription(self._client, self._name, types)
            except Outage as outage:
                self._sit_out(outage)
            else:
                self._ttl = min(max(settings["ack_timeout"], SHORTEST_TTL), LONGEST_TTL)
                self._is_cut_off = False
                taken = ", ".join(settings["types"]) or "only tasks (see --types)"
                _log(f"Working on {self._name}, which takes {taken}.")
                return environment
        return None

    def _await_room(self) -> int:
        """0 once the worker is stopping."""
        with self._changed:
            while self._running >= self._concurrency and not self._shutdown.has_begun:
                self._changed.wait(_PAUSE_SECONDS)
            return 0 if self._shutdown.has_begun else self._concurrency - self._running

    def _take(self, room: int) -> list[Raw]:
        # The same key for each try, so that a claim whose reply was lost comes back.
        key = secrets.token_hex(16)
        while not self._shutdown.has_begun:
            try:
                reply = self._client.call(
                    "POST",
                    f"/v1/subscriptions/{segment(self._name)}/next",
                    into=_Deliveries,
                    query={"max": room, "ttl": self._ttl, "wait": 0 if self._is_cut_off else _WAIT_SECONDS},
                    key=key,
                    timeout=_WAIT_SECONDS + TIMEOUT_SECONDS,
                    on_open=self._shutdown.interrupts,
                )
            except Outage as outage:
                self._sit_out(outage)
            else:
                if self._is_cut_off:
                    _log("The sidecar is back.")
                self._is_cut_off = False
                return reply.deliveries
        return []

    def _sit_out(self, outage: Outage) -> None:
        if self._shutdown.has_begun:
            return
        if not self._is_cut_off:
            _log(f"{outage.message} Trying again.")
        self._is_cut_off = True
        time.sleep(_PAUSE_SECONDS)

    def _start(self, document: Raw, launcher: Launcher, environment: Environment) -> None:
        delivery = msgspec.json.decode(document, type=_Delivery)
        with self._changed:
            if (claim := self._claims.get(delivery.event)) and claim.replace(delivery.id):
                return
            claim = self._claims[delivery.event] = Claim(self._client, delivery.id, self._ttl)
            self._running += 1

        def show(line: str) -> None:
            _log(f"{delivery.event.id} | {line}")

        says_stdout = self._recipe.has_output and not self._recipe.providers
        job = Job(
            self._recipe,
            document,
            environment.of(delivery.id),
            claim,
            self._shutdown,
            launcher,
            show,
            Saying(self._client, document, claim, show) if says_stdout else None,
        )
        threading.Thread(target=self._see_through, args=[job, claim, delivery], daemon=True).start()

    def _see_through(self, job: Job, claim: Claim, delivery: _Delivery) -> None:
        event = delivery.event
        try:
            outcome = job.run()
            with self._changed:
                if self._claims.get(event) is claim:
                    del self._claims[event]
            if unused_id := claim.unused_id:
                with suppress(Failure):
                    self._client.call("POST", f"/v1/deliveries/{segment(unused_id)}/nack", GIVE_BACK, into=Raw)
            if not self._shutdown.error:  # which is then the one line to read
                _log(f"{event.type} {event.id} (attempt {delivery.attempt}) {outcome}")
        except Exception as bug:
            self._shutdown.begin(bug)
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify()

    def _finish(self) -> None:
        if self._running and not self._shutdown.error:
            _log(f"Finishing {counted(self._running, 'running command')}. A second signal stops at once.")
        with self._changed:
            while self._running:
                self._changed.wait(_PAUSE_SECONDS)


def _log(line: str) -> None:
    with suppress(OSError):  # the work goes on when nobody reads about it
        note(f"{time.strftime('%H:%M:%S')} {line}")
