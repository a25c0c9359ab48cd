"""Leases, `once` and budgets hold across the fleet.

A caller knows only that its call took effect between its sending and its answer. So these count a grant for no more
than the time in which it was certainly in force, and a slow machine cannot make them fail.
"""

import math
from bisect import bisect_left
from collections import Counter, defaultdict
from collections.abc import Iterator
from itertools import accumulate
from typing import NamedTuple

from chaos.checks.clock import CLOCK_STEP, RedisClock
from chaos.checks.facts import Facts, expiry
from chaos.checks.finding import Finding
from chaos.history import History
from chaos.workload import BUDGET_BURST, BUDGET_RATE, LEASE_PERMITS, PROXY_BURST, PROXY_RATE


class Hold(NamedTuple):
    since: float
    until: float
    token: str


class Take(NamedTuple):
    began: float
    ended: float
    cost: int


def leases(facts: Facts, finding: Finding) -> None:
    """A lease has no more holders than permits, and fences rise."""
    for name, permits in LEASE_PERMITS.items():
        check_lease(facts.history, facts.clock, name, permits, finding)
    outcomes = Counter(call.outcome for call in facts.history.of("acquire") if call.args["name"] in LEASE_PERMITS)
    finding.rests_on("grants", outcomes["acknowledged"], 5)
    finding.rests_on("refusals", outcomes["refused"])


def check_lease(history: History, clock: RedisClock, name: str, permits: int, finding: Finding) -> None:
    grants = [call for call in history.of("acquire", "acknowledged") if call.args["name"] == name]
    grants.sort(key=lambda call: call.ended)
    tokens = [call.reply["token"] for call in grants]
    expires = {call.reply["token"]: clock.earliest(expiry(call), call.began) for call in grants}
    for call in history.of("renew", "acknowledged"):
        expires[call.args["token"]] = clock.earliest(expiry(call), call.began)
    released = {call.args["token"]: call.began for call in history.of("release")}
    holds = [
        Hold(call.ended, min(expires[token], released.get(token, math.inf)), token)
        for call, token in zip(grants, tokens, strict=True)
    ]
    for crowd in crowds(holds, permits):
        finding.violated(f"the lease {name} has {permits} permits, and was held by {crowd}")
    ends, highest = [call.ended for call in grants], [0, *accumulate((call.reply["fence"] for call in grants), max)]
    for call in grants:
        if call.reply["fence"] <= highest[bisect_left(ends, call.began)]:
            finding.violated(f"the lease {name} was granted under fence {call.reply['fence']}, after a higher one")


def once(facts: Facts, finding: Finding) -> None:
    """A key gives one permission."""
    history = facts.history
    given_back = {call.args["token"]: call.began for call in history.of("unclaim")}
    holds = defaultdict(list)
    for call in history.of("claim", "acknowledged"):
        token = call.reply["token"]
        holds[call.args["key"]].append(Hold(call.ended, given_back.get(token, math.inf), token))
    for key, own in holds.items():
        for crowd in crowds(own, 1):
            finding.violated(f"the key {key} gave permission to {crowd}")
    refusals = history.of("claim", "refused")
    for call in refusals:
        tokens = [hold.token for hold in holds.get(call.args["key"], ())]
        if call.reply["code"] == "already_done" and call.reply["result"] not in tokens:
            finding.violated(f"the key {call.args['key']} has a result that none of its claimants gave")
    finding.rests_on("keys", len(holds), 3)
    finding.rests_on("refusals", len(refusals))


def budgets(facts: Facts, finding: Finding) -> None:
    """No span of time has more grants than the burst and refill.

    A step forward of Redis's clock refills it too.
    """
    takes = [Take(call.began, call.ended, call.args["cost"]) for call in facts.history.of("take", "acknowledged")]
    for overdraft in _overdrafts(facts, takes, BUDGET_RATE, BUDGET_BURST):
        finding.violated(overdraft)
    finding.rests_on("takes", len(takes), 5)
    finding.rests_on("refusals", len(facts.history.of("take", "refused")))


def proxy(facts: Facts, finding: Finding) -> None:
    """No span of time has more calls at the provider than their budget's burst and refill.

    Counts the calls where they arrive, so also those whose reply was lost.
    """
    calls = {call.args["id"]: call for call in facts.history.of("proxy")}
    takes = [Take(calls[note.args["id"]].began, note.began, 1) for note in facts.history.of("proxied")]
    for overdraft in _overdrafts(facts, takes, PROXY_RATE, PROXY_BURST):
        finding.violated(overdraft)
    for id, call in calls.items():
        if call.outcome == "acknowledged" and call.reply != {"id": id}:
            finding.violated(f"the call {id} got another's reply: {call.reply}")
    finding.rests_on("calls that arrived", len(takes), 3)
    finding.rests_on("refusals", len(facts.history.of("proxy", "refused")))


def _overdrafts(facts: Facts, takes: list[Take], rate: float, burst: float) -> Iterator[str]:
    takes = sorted(takes, key=lambda take: take.ended)
    ends = [take.ended for take in takes]
    for start in sorted({take.began for take in takes}):
        # A bucket fills on Redis's clock, and so also by its steps forward.
        spent, leaps = 0, [(since, by) for since, until, by in facts.clock.leaps() if until >= start]
        for take in takes[bisect_left(ends, start) :]:
            spent += take.cost if take.began >= start else 0
            seconds = take.ended - start
            allowed = burst + rate * (seconds + CLOCK_STEP)
            if spent > allowed and spent > allowed + rate * sum(by for since, by in leaps if since <= take.ended):
                yield f"{spent} tokens were granted in the {seconds:.3f} s from {start:.3f}"
                break


def crowds(holds: list[Hold], permits: int) -> Iterator[list[str]]:
    current: list[Hold] = []
    for hold in sorted(holds):
        current = [it for it in (*current, hold) if it.until > hold.since]
        if len(current) > permits:
            yield [it.token for it in current]
