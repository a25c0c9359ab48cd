"""What is wrong with a subscription, and the orders in which subscriptions are listed."""

from collections.abc import Callable

from sidecar.core.formats.fields import Choice
from sidecar.messaging.queues.models import Status, Subscription

_UNATTENDED_MS = 60_000

# The worst comes first.
TROUBLES: dict[str, Callable[[Status], object]] = {
    "full": lambda it: it.is_full,
    "breaker": lambda it: it.breaker_state in ("open", "half_open"),
    "unattended": lambda it: it.dispatchable and not it.in_flight and it.oldest_age_ms >= _UNATTENDED_MS,
    "dead": lambda it: it.dead,
    "paused": lambda it: it.held_by == "paused",
    "held": lambda it: it.held_by in ("budget", "max_in_flight"),
}


class Sort(Choice):
    NAME = "name"
    TROUBLE = "trouble"
    BACKLOG = "backlog"
    OLDEST = "oldest"
    IN_FLIGHT = "in_flight"
    DEAD = "dead"


def troubles(status: Status) -> list[str]:
    return [name for name, applies in TROUBLES.items() if applies(status)]


def _severity(status: Status) -> int:
    return next((len(TROUBLES) - place for place, applies in enumerate(TROUBLES.values()) if applies(status)), 0)


_FIGURES: dict[Sort, Callable[[Status], int]] = {
    Sort.NAME: lambda _: 0,
    Sort.TROUBLE: _severity,
    Sort.BACKLOG: lambda it: it.backlog,
    Sort.OLDEST: lambda it: -it.oldest_at if it.oldest_at else -(2**53),
    Sort.IN_FLIGHT: lambda it: it.in_flight,
    Sort.DEAD: lambda it: it.dead,
}


def ranked(statuses: list[Status], search: str, sort: Sort) -> list[Status]:
    """Those with `search` in their name or types, the highest figure first. Equals stay in order of name."""
    wanted = search.casefold()

    def matches(it: Status) -> bool:
        return wanted in it.name.casefold() or wanted in Subscription(it.name, it.text).record.types.casefold()

    return sorted(filter(matches, statuses), key=_FIGURES[sort], reverse=True)
