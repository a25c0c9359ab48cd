"""Leases, `once` and budgets hold across the fleet.

A caller knows only that its call took effect between its sending and its answer. So these count a grant for no more
than the time in which it was certainly in force, and a slow machine cannot make them fail.
"""

import math
from bisect import bisect_left
from collections import defaultdict
from collections.abc import Iterator
from datetime import datetime
from itertools import accumulate
from typing import NamedTuple

from chaos.checks.facts import Facts
from chaos.checks.finding import Finding
from chaos.history import Call
from chaos.workload import BUDGET_BURST, BUDGET_RATE, LEASE_PERMITS

CLOCK_STEP = 0.001  # Redis's clock is read in whole milliseconds


class Hold(NamedTuple):
    since: float
    until: float
    token: str


def leases(facts: Facts, finding: Finding) -> None:
    history = facts.history
    grants = history.of("acquire", "acknowledged")
    expiry = {call.reply["token"]: _expiry(call) for call in grants}
    expiry |= {call.args["token"]: _expiry(call) for call in history.of("renew", "acknowledged")}
    released = {call.args["token"]: call.began for call in history.of("release")}
    for name, permits in LEASE_PERMITS.items():
        own = sorted((call for call in grants if call.args["name"] == name), key=lambda call: call.ended)
        tokens = [call.reply["token"] for call in own]
        holds = [
            Hold(call.ended, min(expiry[token], released.get(token, math.inf)), token)
            for call, token in zip(own, tokens, strict=True)
        ]
        for crowd in _crowds(holds, permits):
            finding.violated(f"the lease {name} has {permits} permits, and was held by {crowd}")
        ends, highest = [call.ended for call in own], [0, *accumulate((call.reply["fence"] for call in own), max)]
        for call in own:
            if call.reply["fence"] <= highest[bisect_left(ends, call.began)]:
                finding.violated(f"the lease {name} was granted under fence {call.reply['fence']}, after a higher one")
    finding.rests_on("grants", len(grants), 5)
    finding.rests_on("refusals", len(history.of("acquire", "refused")))


def once(facts: Facts, finding: Finding) -> None:
    history = facts.history
    given_back = {call.args["token"]: call.began for call in history.of("unclaim")}
    holds = defaultdict(list)
    for call in history.of("claim", "acknowledged"):
        token = call.reply["token"]
        holds[call.args["key"]].append(Hold(call.ended, given_back.get(token, math.inf), token))
    for key, own in holds.items():
        for crowd in _crowds(own, 1):
            finding.violated(f"the key {key} gave permission to {crowd}")
    refusals = history.of("claim", "refused")
    for call in refusals:
        tokens = [hold.token for hold in holds.get(call.args["key"], ())]
        if call.reply["code"] == "already_done" and call.reply["result"] not in tokens:
            finding.violated(f"the key {call.args['key']} has a result that none of its claimants gave")
    finding.rests_on("keys", len(holds), 3)
    finding.rests_on("refusals", len(refusals))


def budgets(facts: Facts, finding: Finding) -> None:
    takes = sorted(facts.history.of("take", "acknowledged"), key=lambda call: call.ended)
    ends = [call.ended for call in takes]
    for start in sorted({call.began for call in takes}):
        spent = 0
        for call in takes[bisect_left(ends, start) :]:
            spent += call.args["cost"] if call.began >= start else 0
            seconds = call.ended - start
            if spent > BUDGET_BURST + BUDGET_RATE * (seconds + CLOCK_STEP):
                finding.violated(f"{spent} tokens were granted in the {seconds:.3f} s from {start:.3f}")
                break
    finding.rests_on("takes", len(takes), 5)
    finding.rests_on("refusals", len(facts.history.of("take", "refused")))


def _expiry(call: Call) -> float:
    return datetime.fromisoformat(call.reply["expires_at"]).timestamp()


def _crowds(holds: list[Hold], permits: int) -> Iterator[list[str]]:
    current: list[Hold] = []
    for hold in sorted(holds):
        current = [it for it in (*current, hold) if it.until > hold.since]
        if len(current) > permits:
            yield [it.token for it in current]
