"""A history, with its deliveries and their acks matched up."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from chaos.checks.clock import RedisClock
from chaos.history import Call, History, Outcome, outcome_of
from chaos.workload import ACK_TIMEOUT, HOME, ack_timeout

Handoff = tuple[str, str]  # a subscription, and an event's id


def expiry(call: Call) -> float:
    return datetime.fromisoformat(call.reply["expires_at"]).timestamp()


@dataclass(slots=True)
class Attempt:
    """A delivery that reached an agent."""

    subscription: str
    event: str
    sequence: int
    fence: int
    expires_at: float
    way: str
    received_at: float
    notbefore: float | None = None
    subject: str | None = None
    run: str | None = None
    task: str | None = None
    home_run: str | None = None  # of another region
    results: dict[str, Any] = field(default_factory=dict)
    undoes: str | None = None  # a saga
    steps: dict[str, Any] = field(default_factory=dict)  # that have ended
    tie: str | None = None  # the socket that it came over
    ack: Outcome | None = None
    ack_sent_at: float = math.inf
    ack_answered_at: float = math.inf  # with a 2xx
    was_given_up: bool = False  # perhaps, by a nack or a suspension
    was_confirmed: bool = False  # by a 2xx to its ack, nack, extend or step

    @property
    def may_have_completed(self) -> bool:
        return self.ack in ("acknowledged", "unknown")


class Facts:
    """Of one region."""

    def __init__(self, everywhere: History, region: str = HOME) -> None:
        self.everywhere = everywhere
        self.history = history = History(call for call in everywhere.calls if call.region == region)
        self._region = region
        self.plan: dict[str, Any] = next((note.args for note in history.of("planned")), {})
        self.has_journal = self.plan.get("durability") == "journal"
        self.clock = RedisClock(history)
        self.logged: list[dict[str, Any]] = history.items("logged")
        self.attempts = sorted(
            (
                Attempt(**item, way=note.args["way"], received_at=note.began, tie=(note.args.get("tie") or [None])[0])
                for note in history.of("delivered")
                for item in note.args["items"]
            ),
            key=lambda attempt: attempt.fence,
        )
        self.by_fence = {attempt.fence: attempt for attempt in self.attempts}
        self.handoffs: dict[Handoff, list[Attempt]] = defaultdict(list)
        for attempt in self.attempts:
            self.handoffs[attempt.subscription, attempt.event].append(attempt)
        self._match_acks()
        ties = sorted(note.args["tie"] for note in history.of("delivered") if note.args.get("tie"))
        self._open_until: dict[str | None, float] = dict(ties)

    @cached_property
    def regions(self) -> dict[str, "Facts"]:
        """This one too."""
        others = sorted({call.region for call in self.everywhere.calls} - {self._region})
        return {self._region: self} | {name: Facts(self.everywhere, name) for name in others}

    def claimed_until(self, attempt: Attempt) -> float:
        """How long the claim is sure to have lasted, unless its agent ended it.

        One that is tied to a connection ends with that, or once its sidecar has failed to renew it for some seconds.
        """
        if attempt.way == "poll":
            return self.clock.earliest(attempt.expires_at)
        unrenewed = attempt.expires_at - ack_timeout(attempt.subscription) + ACK_TIMEOUT
        return min(self.clock.earliest(unrenewed), self._open_until.get(attempt.tie, -math.inf))

    @property
    def completed(self) -> set[Handoff]:
        return {key for key, attempts in self.handoffs.items() if any(it.may_have_completed for it in attempts)}

    def _match_acks(self) -> None:
        for call in self.history.of("nack"):
            self.by_fence[call.args["fence"]].was_given_up = True
            self.by_fence[call.args["fence"]].was_confirmed |= call.outcome == "acknowledged"
        for call in self.history.of("step"):
            attempt, is_answered = self.by_fence[call.args["fence"]], call.outcome == "acknowledged"
            attempt.was_given_up |= call.reply.get("suspended", False) if is_answered else call.args["may_suspend"]
            attempt.was_confirmed |= is_answered
        for call in self.history.of("extend", "acknowledged"):
            self.by_fence[call.args["fence"]].expires_at = expiry(call)
            self.by_fence[call.args["fence"]].was_confirmed = True
        for call in self.history.of("ack"):
            for position, fence in enumerate(call.args["fences"]):
                attempt = self.by_fence[fence]
                attempt.ack_sent_at = min(attempt.ack_sent_at, call.began)
                # A repeat of an ack that took effect is acknowledged, so a refusal settles any doubt before it.
                if attempt.ack in (None, "unknown"):
                    attempt.ack = outcome_of(call.reply[position]) if call.outcome == "acknowledged" else call.outcome
                if attempt.ack == "acknowledged":
                    attempt.was_confirmed, attempt.ack_answered_at = True, min(attempt.ack_answered_at, call.ended)
