"""What tenants and runs are charged and may spend, what a tenant may have out, and what an erasure leaves."""

import math
from bisect import bisect_left
from collections import Counter, defaultdict

from chaos.checks.facts import Facts
from chaos.checks.finding import Finding
from chaos.checks.limits import Hold, crowds
from chaos.checks.lost_claims import LostClaims
from chaos.history import Call, History
from chaos.workload import ESTIMATE, TENANT_LIMIT

# A call is settled after its reply, and an outage puts that off. A kill may cut that off for so long.
SETTLING_SECONDS = 30


class Spending:
    """The priced calls, as their callers and the provider saw them, and the caps that were set."""

    def __init__(self, history: History) -> None:
        self.counts = Counter[str]()
        self.arrivals, self._calls = _by(history.of("chat_arrived"), "run"), _by(history.of("chat"), "run")
        self.settings = _by(history.of("cap"), "name")
        self._received = {call.reply for call in history.of("chat", "acknowledged")}
        self._reported = {note.args["id"]: note.began for note in history.of("chat_reported")}
        self._kills = [*(note.began for note in history.of("sidecar_killed")), math.inf]

    def check_charge(self, run: str, charged: int, count: int, finding: Finding, most_estimated: int) -> None:
        arrivals, calls, kills = self.arrivals[run], self._calls[run], self._kills
        whole = [note.args["tokens"] for note in arrivals if note.args["id"] in self._received]
        broken = [note.args["tokens"] for note in arrivals if note.args["id"] not in self._received]
        # A try that broke may have been sent in part, which the provider does not see.
        breaks = sum(it.statuses.count(None) + it.statuses.count(502) + (it.outcome == "unknown") for it in calls)
        unseen = max(0, breaks - len(broken))
        near_kills = [it for it in calls if kills[bisect_left(kills, it.began)] < it.ended + SETTLING_SECONDS]
        cut_off = min(most_estimated, sum(len(it.statuses) + 1 for it in near_kills))
        overruns = sorted((max(0, it - ESTIMATE) for it in whole), reverse=True)
        least = sum(whole) + sum(min(it, ESTIMATE) for it in broken) - sum(overruns[:cut_off])
        most = sum(whole) + sum(max(it, ESTIMATE) for it in broken) + (unseen + cut_off) * ESTIMATE
        if not least <= charged <= most:
            finding.violated(f"{run} was charged {charged} tokens, and its calls come to {least} to {most}")
        elif not 0 <= count - len(arrivals) <= unseen + cut_off:
            finding.violated(f"{run} was charged for {count} calls, and {len(arrivals)} arrived")
        self.counts.update(whole=len(whole), broken=len(broken), cut_off=cut_off, served=sum(whole + broken))
        self.counts["charged"] += charged

    def check_cap(self, name: str, spent: int, arrivals: list[Call], finding: Finding) -> None:
        """Counts where the calls arrive: an open one as its estimate, and one that has ended as no more than that."""
        for now in (note.began for note in arrivals):
            cap = max(call.args["tokens"] for call in self.settings[name] if call.began <= now)
            taken = sum(
                min(it.args["tokens"], ESTIMATE) if self._reported.get(it.args["id"], math.inf) <= now else ESTIMATE
                for it in arrivals
                if it.began <= now
            )
            if taken > cap:
                finding.violated(f"{name} had a cap of {cap} tokens, and calls for {taken} were sent by {now:.3f}")
                break
        cap = max(call.args["tokens"] for call in self.settings[name])
        if spent > cap + sum(max(0, note.args["tokens"] - ESTIMATE) for note in arrivals):
            finding.violated(f"{name} has spent {spent} tokens, which passes {cap} by more than its calls overran")


def charges(facts: Facts, finding: Finding) -> None:
    """Each run is charged what the provider served it, and its tenant's `spent` and usage rows have the same sum.

    A call that broke may cost its estimate instead. So may one for which the trail has a `usage.estimated`, if a
    sidecar was killed during it or within 30 s of its end.
    """
    history, spending = facts.history, Spending(facts.history)
    expired, periods, counts = Counter(history.items("estimated")), _periods(facts), spending.counts
    for account in (note.args for note in history.of("charged")):
        tenant, total = account["tenant"], sum(charged for charged, _ in account["runs"].values())
        if account["in_usage"] != total or (periods[tenant] == account["ends_at"] and account["spent"] != total):
            finding.violated(f"the runs of {tenant} were charged {total}, and its accounts differ: {account}")
        for run, (charged, count) in account["runs"].items():
            spending.check_charge(run, charged, count, finding, expired[run])
    finding.rests_on("whole calls", counts["whole"], 10)
    finding.rests_on("broken", counts["broken"])
    finding.rests_on("cut off by a kill", counts["cut_off"], 0)
    for what in ("served", "charged"):
        finding.rests_on(f"tokens {what}", counts[what], 0)


def caps(facts: Facts, finding: Finding) -> None:
    """The calls that have reached the provider fit each cap then in force, and only their overruns pass it."""
    history, periods, spending = facts.history, _periods(facts), Spending(facts.history)
    for account in (note.args for note in history.of("charged")):
        for run, (charged, _) in account["runs"].items():
            spending.check_cap(run, charged, spending.arrivals[run], finding)
        if periods[account["tenant"]] == account["ends_at"]:  # else a new month has begun its cap anew
            arrivals = [note for run in account["runs"] for note in spending.arrivals[run]]
            spending.check_cap(account["tenant"], account["spent"], arrivals, finding)
    raised = Counter("tenants" if name in periods else "runs" for name, it in spending.settings.items() for _ in it[1:])
    for kind in ("runs", "tenants"):
        finding.rests_on(f"raises for {kind}", raised[kind])
    finding.rests_on("refusals", len(history.of("chat", "refused")))


def tenant_limits(facts: Facts, finding: Finding) -> None:
    """No tenant has more deliveries out than its limit."""
    lost_claims, holds = LostClaims(facts), defaultdict(list)
    nacked = {call.args["fence"]: call.began for call in facts.history.of("nack")}
    for it in facts.attempts:
        if it.subscription == "fair":
            ends = (it.ack_sent_at, nacked.get(it.fence, math.inf), facts.claimed_until(it))
            holds[it.subject].append(Hold(it.received_at, min(*ends, lost_claims.stands_until(it)), it.event))
    for tenant, own in holds.items():
        for crowd in crowds(own, TENANT_LIMIT):
            finding.violated(f"{tenant} may have {TENANT_LIMIT} deliveries out, and had {crowd}")
    finding.rests_on("deliveries", sum(map(len, holds.values())), 20)
    finding.rests_on("that filled a limit", sum(len(list(crowds(own, TENANT_LIMIT - 1))) for own in holds.values()))


def erasures(facts: Facts, finding: Finding) -> None:
    """The marker is not in the journal once the erasure is done, and at the end in no key and no stream."""
    history = facts.history
    erased = {note.args["marker"]: note.args for note in history.of("erased")}
    for note in history.of("searched"):
        for marker, places in note.args["places"].items():
            if places:
                finding.violated(f"{erased[marker]['tenant']} was erased, and its marker is in {', '.join(places)}")
    before = [place for note in history.of("marked") for places in note.args["places"].values() for place in places]
    finding.rests_on("erasures", len(erased))
    finding.rests_on("interrupted by a kill", sum(it["was_interrupted"] for it in erased.values()))
    finding.rests_on("searches", len(history.of("searched")), len(erased) + 1)
    finding.rests_on("places that had the first marker", len(before), 6)


def _by(calls: list[Call], field: str) -> dict[str, list[Call]]:
    found = defaultdict(list)
    for call in calls:
        found[call.args[field]].append(call)
    return found


def _periods(facts: Facts) -> dict[str, str]:
    """When each paying tenant's first period ends."""
    return {note.args["tenant"]: note.args["ends_at"] for note in facts.history.of("period")}
