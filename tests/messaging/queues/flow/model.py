"""What a subscription should do, without clocks: a delay is either none or longer than the test."""

from dataclasses import dataclass

MAX_ATTEMPTS = 3


@dataclass(eq=False)
class Item:
    id: str
    subject: str | None
    priority: int
    notbefore: bool
    delayed: bool = False
    attempts: int = 0
    claimed: bool = False
    delivery: dict | None = None  # the latest, while it is claimed or open to a late ack


class Queue:
    def __init__(self):
        self.items = []  # in log order
        self.dead = []
        self.paused = False
        self.order = "none"
        self.max_in_flight = 1000
        self.max_backlog = None
        self.requests = None  # what is left in the budget, if there is one
        self.threshold = None  # of the breaker, if there is one
        self.failures = 0
        self.is_open = False

    @property
    def claimed(self):
        return [item for item in self.items if item.claimed]

    @property
    def backlog(self):
        return len(self.items) - len(self.claimed)

    @property
    def is_full(self):
        return self.max_backlog is not None and self.backlog >= self.max_backlog

    def has_turn(self, item):
        if self.order == "none" or (self.order == "subject" and item.subject is None):
            return True
        lane = [it for it in self.items if self.order == "strict" or it.subject == item.subject]
        return lane[0] is item and not any(it.claimed for it in lane)

    def ready(self):
        ready = [item for item in self.items if not (item.claimed or item.delayed) and self.has_turn(item)]
        return sorted(ready, key=lambda item: -item.priority)

    def held_by(self):
        if self.paused:
            return "paused"
        holds = {
            "max_in_flight": len(self.claimed) >= self.max_in_flight,
            "breaker": self.is_open,
            "budget": self.requests == 0,
        }
        return next((name for name, holds in holds.items() if holds), None) if self.ready() else None

    def status(self):
        return {
            "backlog": self.backlog,
            "in_flight": len(self.claimed),
            "dead": len(self.dead),
            "held_by": self.held_by(),
            "breaker_state": self.threshold and ("open" if self.is_open else "closed"),
        }

    def add(self, item):
        item.attempts, item.delayed = 0, item.notbefore
        self.items.append(item)

    def claim(self, most):
        taken = []
        while len(taken) < most and self.ready() and not self.held_by():
            taken.append(self.ready()[0])
            taken[-1].claimed = True
            self.requests = self.requests and self.requests - 1
        return taken

    def resume(self, item):
        item.claimed = item.claimed or (len(self.claimed) < self.max_in_flight and self.has_turn(item))
        return item.claimed

    def ack(self, item):
        self.items.remove(item)
        self.failures = 0

    def fail(self, item, outcome):
        item.claimed = False
        if outcome != "expired":
            item.delivery = None
        if outcome == "busy":
            return
        item.attempts += 1
        if self.threshold:
            self.failures += 1
            self.is_open |= self.failures >= self.threshold
        if outcome == "dead" or item.attempts >= MAX_ATTEMPTS:
            item.delivery = None
            self.items.remove(item)
            self.dead.append(item)
