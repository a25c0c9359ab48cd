"""Events are not lost, not dispatched again, completed once, and kept in order and on time."""

from collections import Counter, defaultdict
from itertools import pairwise

from chaos.checks.facts import Attempt, Facts
from chaos.checks.finding import Finding
from chaos.checks.lost_claims import LostClaims
from chaos.workload import WITH_EFFECTS


def no_loss(facts: Facts, finding: Finding) -> None:
    """Each accepted event is in the log, and is completed or debounced."""
    events = [event for event in facts.logged if event["type"].startswith("chaos.")]
    logged = {(event["id"], int(event["sequence"])) for event in events}
    accepted = {
        pair
        for call in facts.history.of("publish", "acknowledged")
        for pair in zip(call.args["ids"], call.reply, strict=True)
    }
    for id, sequence in sorted(accepted - logged):
        finding.violated(f"{id} was accepted as sequence {sequence}, and the log does not have it there")
    completed = facts.completed
    bursts = [event for event in events if event["type"] == "chaos.debounced"]
    last = {event["subject"]: event["id"] for event in bursts}
    replaced = ({event["id"] for event in bursts} - set(last.values())) & set(facts.history.items("debounced"))
    for event in events:
        if (event["type"].removeprefix("chaos."), event["id"]) not in completed and event["id"] not in replaced:
            finding.violated(f"{event['id']} is in the log, and no agent completed it")
    for letter in facts.history.items("dead"):
        finding.violated(f"a dead letter, which was not retried: {letter}")
    finding.rests_on("accepted events", len(accepted), 100)
    finding.rests_on("debounced", len(replaced), 0)
    finding.rests_on("dead letters retried", len(facts.history.of("retry", "acknowledged")), 0)
    for way in ("poll", "socket", "stream", "callback"):
        finding.rests_on(f"by {way}", sum(attempt.way == way for attempt in facts.attempts))


def no_repeat(facts: Facts, finding: Finding) -> None:
    """No event is logged twice, or dispatched while claimed or after its ack; no fence is used twice."""
    for (_, id), count in Counter((event["type"], event["id"]) for event in facts.logged).items():
        if count > 1:
            finding.violated(f"{id} is in the log {count} times")
    for fence, count in Counter(attempt.fence for attempt in facts.attempts).items():
        if count > 1:
            finding.violated(f"{facts.by_fence[fence].event} was dispatched under fence {fence}, which was used twice")
    lost_claims, excused = LostClaims(facts), Counter[str]()
    for earlier, *others in facts.handoffs.values():
        for later in others:
            again = f"{later.event} was dispatched under fence {later.fence}"
            is_claimed = not earlier.was_given_up and later.received_at < facts.claimed_until(earlier)
            if (is_claimed or earlier.ack == "acknowledged") and lost_claims.is_stale(later):
                excused["claims at an old primary"] += 1
                continue
            if earlier.ack == "acknowledged" and not is_claimed and lost_claims.gave_back(later, earlier):
                excused["lost claims"] += 1
                continue
            if earlier.ack == "acknowledged":
                finding.violated(f"{again} after the ack of {earlier.fence}")
            elif is_claimed and lost_claims.made_way(earlier, later):
                excused["lost claims"] += 1
            elif is_claimed:
                finding.violated(f"{again} while {earlier.fence} was claimed")
            earlier = later
    published = Counter(id for call in facts.history.of("publish") for id in call.args["ids"])
    finding.rests_on("events published again", sum(count > 1 for count in published.values()))
    finding.rests_on("later attempts", len(facts.attempts) - len(facts.handoffs))
    for what, count in excused.items():
        finding.rests_on(what, count, 0)


def emits_once(facts: Facts, finding: Finding) -> None:
    """Each completion's emit is logged once, together with its state."""
    results = [event for event in facts.logged if event["type"] == "chaos.result"]
    _each_once("emit", Counter(event["data"] for event in results), facts, finding)
    counted = {fence for fence, _ in facts.history.items("counted")}
    for event in results:
        if event["data"] not in counted:
            finding.violated(f"the ack of {event['cause']} under fence {event['data']} emitted without its state")


def state_once(facts: Facts, finding: Finding) -> None:
    """Each completion's write to state is applied once."""
    _each_once("state", Counter(dict(facts.history.items("counted"))), facts, finding)


def _each_once(effect: str, by_fence: Counter[int], facts: Facts, finding: Finding) -> None:
    for fence in by_fence:
        if fence not in facts.by_fence or not facts.by_fence[fence].may_have_completed:
            finding.violated(f"the {effect} of fence {fence} was applied, though its ack was refused or never sent")
    handoffs = {id: attempts for (name, id), attempts in facts.handoffs.items() if name in WITH_EFFECTS}
    for id, attempts in handoffs.items():
        if (count := sum(by_fence[attempt.fence] for attempt in attempts)) != 1:
            finding.violated(f"the {effect} of {id} was applied {count} times")
        elif any(attempt.ack == "acknowledged" and not by_fence[attempt.fence] for attempt in attempts):
            finding.violated(f"the {effect} of {id} is not that of its acknowledged ack")
    finding.rests_on("completions", len(handoffs), 50)


def order(facts: Facts, finding: Finding) -> None:
    """A subject's events go out in log order, each after the ack before it."""
    lines: dict[str | None, list[Attempt]] = defaultdict(list)
    for attempt in facts.attempts:
        if attempt.subscription == "ordered":
            lines[attempt.subject].append(attempt)
    successions = 0
    for subject, attempts in lines.items():
        for earlier, later in pairwise(attempts):
            if later.sequence == earlier.sequence:
                continue
            successions += 1
            tries = facts.handoffs["ordered", earlier.event]
            if later.sequence < earlier.sequence:
                finding.violated(f"{subject}: {later.event} went out after {earlier.event}, which the log has later")
            elif not any(it.may_have_completed and it.ack_sent_at <= later.received_at for it in tries):
                finding.violated(f"{subject}: {later.event} went out before {earlier.event} was acked")
    finding.rests_on("successions", successions, 10)


def delays(facts: Facts, finding: Finding) -> None:
    """Nothing goes out before its `notbefore`."""
    delayed = [(attempt, facts.clock.earliest(attempt.notbefore)) for attempt in facts.attempts if attempt.notbefore]
    for attempt, notbefore in delayed:
        if attempt.received_at < notbefore:
            finding.violated(f"{attempt.event} went out {notbefore - attempt.received_at:.3f} s before its time")
    finding.rests_on("delayed deliveries", len(delayed), 5)
