"""What `sidecar demo --ui` does after the story: it gives each view something to show, and keeps the agents busy."""

import itertools
import time
from contextlib import suppress
from queue import Empty
from typing import Any, NoReturn

from sidecar.cli.demo.api import CONNECTION_ERRORS, insist
from sidecar.cli.demo.cast import Cast, DemoError
from sidecar.cli.demo.roles import PLANNER, RESEARCHER
from sidecar.cli.demo.script import QUESTION

# For every sidecar: a run stalls while the viewer is still looking, and a job's provider is never called.
SETTINGS = {
    "SIDECAR_WATCHDOG_STALE": "15s",
    "SIDECAR_PROVIDERS__RENDERS__KIND": "generic",
    "SIDECAR_PROVIDERS__RENDERS__SUCCEEDED": "done",
}

_INPUT = {"question": QUESTION}
_ROUND_SECONDS = 8
_READ = {"to": RESEARCHER.name, "data": "idempotency"}
_RUNS = {
    "translation": {"read": _READ, "translate": {"to": "translator", "needs": ["read"]}},
    "newsletter": {"send": {"to": "mailer"}, "confirm": {"manual": True, "needs": ["send"]}},
    "release": {
        "read": _READ,
        "approve": {"manual": True, "needs": ["read"], "data": {"question": "Publish these findings?"}},
        "read-again": {**_READ, "needs": ["approve"]},
    },
}


class Encore:
    def __init__(self, cast: Cast, **given: object) -> None:
        """`given` joins the input of each round's run."""
        self._input = {**_INPUT, **given}
        self._members = cast.members
        self._reports = cast.reports

    def set_stage(self) -> None:
        """A stalled run, a failed one, an approval, a backlog, a budget, a job and some state."""
        for member in self._members:
            if member.agent.poll() is not None:
                member.start_agent(self._reports)
        self._ask("PATCH", "subscriptions/mailer", {})
        self._ask("PATCH", "subscriptions/archive", {"types": ["answer.>"]})
        limits = {"requests": {"rate": 30, "per": "1m"}, "tokens": {"rate": 40_000, "per": "1m"}}
        self._ask("PUT", "budgets/model", {"limits": limits})
        self._ask("PUT", "state/memory/question", {"value": _INPUT})
        self._ask("POST", "jobs", {"provider": "renders", "id": "cover-image"})
        for name, tasks in _RUNS.items():
            self._ask("POST", "runs", {"id": name, "input": _INPUT, "tasks": tasks})
        self._settle("mailer", "wait=25", "nack", {"outcome": "dead", "error": "550 The mailbox is full."})

    def play(self) -> NoReturn:
        numbers = itertools.count(1)
        while True:
            # The viewer may pause or break things, and the show goes on.
            with suppress(DemoError):
                self._round(next(numbers))
            self._let_agents_work(time.monotonic() + _ROUND_SECONDS)

    def _round(self, number: int) -> None:
        run = {"id": f"answer-{number}", "input": self._input, "tasks": {"plan": {"to": PLANNER.name}}}
        self._ask("POST", "runs", run)
        self._ask("POST", "events", [{"type": "answer.requested"}] * (1 + number % 4))
        self._ask("PATCH", "state/memory/progress", {"incr": {"runs": 1}, "merge": {"latest": run["id"]}})
        self._settle("mailer", "max=1", "ack", {"result": "Sent."})  # if the viewer has retried it
        if number % 6 == 0:  # the archive works in batches, so its backlog rises and falls
            self._settle("archive", "max=100", "ack", {})
        with suppress(DemoError):  # still held from an earlier round
            self._ask("POST", "leases/library", {"ttl": 3 * _ROUND_SECONDS - 1})
        self._ask("POST", "budgets/model/take", {"cost": {"requests": 9, "tokens": 11_000}})

    def _settle(self, subscription: str, query: str, verb: str, body: object) -> None:
        for delivery in self._ask("POST", f"subscriptions/{subscription}/next?{query}")["deliveries"]:
            self._ask("POST", f"deliveries/{delivery['id']}/{verb}", body)

    def _let_agents_work(self, until: float) -> None:
        with suppress(Empty):
            while (left := until - time.monotonic()) > 0:
                self._reports.get(timeout=left)

    def _ask(self, method: str, path: str, body: object = None) -> Any:
        try:
            status, reply = insist(self._members[0].port, method, f"/v1/{path}", body)
        except CONNECTION_ERRORS as error:
            raise DemoError(f"{method} /v1/{path} failed: {error}") from error
        if status >= 300:
            raise DemoError(f"{method} /v1/{path} answered {status}: {reply['detail']}")
        return reply
