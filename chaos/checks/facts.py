"""A history, with its deliveries and their acks matched up."""

import math
from collections import defaultdict
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from chaos.checks.clock import RedisClock
from chaos.history import Call, History, Outcome, outcome_of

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
    results: dict[str, Any] = field(default_factory=dict)
    undoes: str | None = None  # a saga
    steps: dict[str, Any] = field(default_factory=dict)  # that have ended
    ack: Outcome | None = None
    ack_sent_at: float = math.inf
    ack_answered_at: float = math.inf  # with a 2xx
    was_given_up: bool = False  # perhaps, by a nack or a suspension
    was_confirmed: bool = False  # by a 2xx to its ack, nack, extend or step

    @property
    def may_have_completed(self) -> bool:
        return self.ack in ("acknowledged", "unknown")


class Facts:
    def __init__(self, history: History) -> None:
        self.history = history
        self.plan: dict[str, Any] = next((note.args for note in history.of("planned")), {})
        self.has_journal = self.plan.get("durability") == "journal"
        self.clock = RedisClock(history)
        self.logged: list[dict[str, Any]] = history.items("logged")
        self.attempts = sorted(
            (
                Attempt(**item, way=note.args["way"], received_at=note.began)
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
