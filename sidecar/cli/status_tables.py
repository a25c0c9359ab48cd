"""The tables of `sidecar status`: for each list of the API, its headings and the rows of one item."""

from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple

import msgspec
from msgspec import Raw, Struct

from sidecar.cli.output import plain, shortened
from sidecar.cli.runs import listing
from sidecar.cli.tables import rough_duration, seconds_until
from sidecar.core.formats.durations import describe_duration
from sidecar.core.nats.sizes import describe_size
from sidecar.messaging.regions.models import PeerStatus
from sidecar.ops.stores.models import Store

Rows = Iterator[list[object]]


class Table(NamedTuple):
    headings: list[str]
    rows: Callable[[Raw], Rows]


class _Claim(Struct):
    subscription: str
    agent: str
    attempt: int
    since: str
    expires_at: str
    event: dict[str, Any]
    progress: Raw = Raw(b"null")


def _subscription(document: Raw) -> Rows:
    it = msgspec.json.decode(document)
    oldest = rough_duration(it["oldest_age"]) if it["oldest_age"] else "-"
    yield [it["name"], ",".join(it["types"]) or "-", it["backlog"], it["in_flight"], it["dead"], oldest, _state(it)]


def _state(subscription: dict[str, Any]) -> str:
    held_by, breaker = subscription["held_by"], subscription["breaker_state"]
    states = ["paused"] if subscription["paused"] else []
    if subscription["backfilling"]:
        states.append("back-filling")
    if held_by == "budget":
        states.append(f"held by budget {subscription['budget']}")
    elif held_by == "breaker":
        states.append(f"held by breaker ({breaker})")
    elif held_by not in (None, "paused"):
        states.append(f"held by {held_by}")
    if held_by != "breaker" and breaker not in (None, "closed"):
        states.append(f"breaker {breaker}")
    return ", ".join(states) or "active"


def _delivery(document: Raw) -> Rows:
    it = msgspec.json.decode(document, type=_Claim)
    event, progress = it.event, shortened(plain(it.progress), 60)
    times = [_since(it.since), _until(it.expires_at)]
    yield [it.agent, it.subscription, event["type"], event["id"], it.attempt, *times, progress]


def _lease(document: Raw) -> Rows:
    it = msgspec.json.decode(document)
    holders = [[one["agent"], one["fence"], _since(one["since"]), _until(one["expires_at"])] for one in it["holders"]]
    for holder in holders or [["-"] * 4]:
        yield [it["name"], it["permits"], it["waiting"], *holder]


def _budget(document: Raw) -> Rows:
    it = msgspec.json.decode(document)
    state = f"paused for {_until(it['paused_until'])}" if it["paused_until"] else "active"
    if causes := it.get("paused_by"):  # an older sidecar does not say
        names = (f"a 429 from {cause['provider']}" if cause["provider"] else cause["agent"] for cause in causes)
        state += f" by {' and '.join(names)}"
    for dimension, limit in it["limits"].items():
        rate = f"{_amount(limit['rate'])}/{describe_duration(limit['per'])}"
        remaining = _amount(it["remaining"][dimension])
        yield [it["name"], dimension, remaining, _amount(limit["burst"]), rate, it["waiting"], state]


def _once(document: Raw) -> Rows:
    it = msgspec.json.decode(document)
    yield [it["key"], it["agent"], f"{_since(it['claimed_at'])} ago", f"{_since(it['expires_at'])} ago"]


def _store(document: Raw) -> Rows:
    it = msgspec.json.decode(document, type=Store)
    sizes = ["-" if size is None else describe_size(size) for size in (it.bytes, it.limit_bytes, it.bytes_per_day)]
    yield [it.name, *sizes, it.when_full, it.outlook, it.advice or ""]


def _region(document: Raw) -> Rows:
    it = msgspec.json.decode(document, type=PeerStatus)
    yield region_row(it, it.warnings[:1])


def region_row(it: PeerStatus, warnings: Sequence[str] = ()) -> list[object]:
    state = "retired" if it.retired else "connected" if it.connected else "down"
    lag = rough_duration(it.lag) if it.lag else "-"
    held = f"{describe_size(it.held_bytes)} of {describe_size(it.max_bytes)}"
    trip = "-" if it.round_trip is None else f"{it.round_trip * 1000:.0f}ms"
    clock = "-" if it.clock_offset is None else f"{it.clock_offset:+.1f}s"
    refusal = f"Refused last: {it.last_refusal}" if it.last_refusal else ""
    trouble = it.problem or " ".join([*warnings, refusal]).strip()
    return [it.name, state, it.pending, lag, held, trip, clock, it.refused, trouble]


def _since(time: str) -> str:
    return rough_duration(-seconds_until(time))


def _until(time: str) -> str:
    return rough_duration(seconds_until(time))


def _amount(number: float) -> str:
    return f"{number:.0f}" if abs(number) >= 100 else f"{number:.3g}"


TABLES = {
    "subscriptions": Table(["subscription", "types", "backlog", "in flight", "dead", "oldest", "state"], _subscription),
    "deliveries": Table(
        ["held by", "subscription", "type", "event", "attempt", "for", "expires in", "progress"], _delivery
    ),
    "runs": Table(listing.HEADINGS, listing.run_rows),
    "leases": Table(["lease", "permits", "waiting", "held by", "fence", "for", "expires in"], _lease),
    "budgets": Table(["budget", "dimension", "remaining", "burst", "rate", "waiting", "state"], _budget),
    "once_unknown": Table(["once key with unknown outcome", "claimed by", "claimed", "expired"], _once),
    "regions": Table(
        ["region", "link", "pending", "lag", "held", "round trip", "clock", "refused", "problem"], _region
    ),
    "stores": Table(["store", "used", "limit", "a day", "when full", "forecast", "advice"], _store),
}
