"""What a piece of work has done or waited for stands through all its dispatches."""

import math
from collections import Counter, defaultdict
from typing import Any

from chaos.checks.facts import Attempt, Facts
from chaos.checks.finding import Finding
from chaos.checks.lost_claims import LostClaims
from chaos.history import Call
from chaos.workload import NAP, SIGNAL_STEPS, WAITS

Step = tuple[str, str]  # a flow, and the step's name
Ending = tuple[str, Any]  # a state, and a result


class Flows:
    def __init__(self, facts: Facts) -> None:
        self.attempts: dict[str, list[Attempt]] = defaultdict(list)
        self.calls: dict[Step, list[Call]] = defaultdict(list)
        # From replies, deliveries and listings alike, with when each was first seen.
        self.endings: dict[Step, dict[Ending, float]] = defaultdict(dict)
        for attempt in facts.attempts:
            if attempt.subscription == "flows":
                self.attempts[str(attempt.subject)].append(attempt)
                self._saw(str(attempt.subject), attempt.steps, attempt.received_at)
        for call in facts.history.of("step"):
            flow = str(facts.by_fence[call.args["fence"]].subject)
            self.calls[flow, call.args["name"]].append(call)
            if _has_ending(call):
                self._saw(flow, {call.args["name"]: call.reply["ending"]}, call.ended)
        for call in facts.history.of("list_steps", "acknowledged"):
            self._saw(call.args["id"], call.reply, call.ended)

    def _saw(self, flow: str, endings: dict[str, Any], at: float) -> None:
        for name, (state, result) in endings.items():
            seen = self.endings[flow, name]
            seen[state, result] = min(at, seen.get((state, result), math.inf))

    def began(self, step: Step) -> float:
        """It cannot have begun earlier."""
        return min((call.began for call in self.calls[step]), default=-math.inf)


def steps(facts: Facts, finding: Finding) -> None:
    """A step has one result, which a dispatch gave, and each later delivery carries it."""
    flows, again = Flows(facts), 0
    for flow, attempts in flows.attempts.items():
        results = [result for _, result in flows.endings[flow, "pick"]]
        offered = {call.args["fence"] for call in flows.calls[flow, "pick"]}
        if len(results) > 1:
            finding.violated(f"{flow}/pick has had the results {results}")
        elif not offered.issuperset(results):
            finding.violated(f"{flow}/pick has the result {results[0]}, which none of its dispatches gave")
        for name in ("pick", *WAITS):
            answered = [call.args["fence"] for call in flows.calls[flow, name] if _has_ending(call)]
            again += len(answered[1:])
            # The steps of a delivery that nothing confirms may have been read after another's ack.
            for later in attempts:
                if later.was_confirmed and later.fence > min(answered, default=math.inf) and name not in later.steps:
                    finding.violated(f"{flow}/{name} had ended, and the delivery {later.fence} came without it")
    finding.rests_on("flows", len(flows.attempts), 4)
    finding.rests_on("steps taken again", again, 4)


def waits(facts: Facts, finding: Finding) -> None:
    """A wait ends once, and not too soon; each suspension has one waking; an `ask` has one child, and its result."""
    flows, states = Flows(facts), Counter[str]()
    trail = Counter((event, action, step) for event, action, step in facts.history.items("stepped"))
    children = defaultdict(list)
    for attempt in facts.attempts:
        if (attempt.subscription, attempt.task) == ("chores", "answer"):
            children[attempt.subject].append(attempt)
    completed = facts.completed
    for flow, attempts in flows.attempts.items():
        event = attempts[0].event
        for name in WAITS:
            endings = flows.endings[flow, name]
            states.update(state for state, _ in endings)
            ends = sum(trail[event, f"step.{it}", name] for it in ("done", "timed_out", "failed", "cancelled"))
            if len(endings) > 1:
                finding.violated(f"{flow}/{name} has ended as {list(endings)}")
            elif ends != 1 and (endings or ("flows", event) in completed):
                finding.violated(f"{flow}/{name} has {ends} ends in the trail")
        suspended, woken = trail[event, "delivery.suspended", None], trail[event, "event.woken", None]
        if suspended != woken:
            finding.violated(f"{flow} was suspended {suspended} times, and woken {woken} times")
        for seen_at in flows.endings[flow, "nap"].values():
            if seen_at < facts.clock.earliest_end(flows.began((flow, "nap")), NAP):
                finding.violated(f"{flow}/nap ended before its time")
        if len(runs := {child.run for child in children[flow]}) > 1:
            finding.violated(f"{flow}/answer began {len(runs)} child runs")
        acks = {child.fence: child.ack_sent_at for child in children[flow] if child.may_have_completed}
        for _, result in flows.endings[flow, "answer"]:
            if result not in acks:
                finding.violated(f"{flow}/answer has the result {result}, which no completion of its child gave")
        for seen_at in flows.endings[flow, "both"].values():
            if seen_at < min(acks.values(), default=math.inf):
                finding.violated(f"{flow}/both ended before its child was acked")
    finding.rests_on("done", states["done"], 10)
    finding.rests_on("timed out", states["timed_out"], 0)
    finding.rests_on("suspensions", sum(n for (_, action, _), n in trail.items() if action == "delivery.suspended"))


def early_events(facts: Facts, finding: Finding) -> None:
    """A step gets the first event that is free for it, and never times out if that was accepted in time."""
    flows, early, late = Flows(facts), 0, 0
    accepted = {
        f"{it.subject}.late": it.ack_answered_at
        for it in facts.attempts
        if it.task == "answer" and it.ack == "acknowledged"
    }
    for call in facts.history.of("publish", "acknowledged"):
        for id in call.args["ids"]:
            accepted[id] = min(call.ended, accepted.get(id, math.inf))
    signals = defaultdict(list)
    for event in facts.logged:
        if event["type"] == "chaos.plain":
            signals[event["subject"]].append(event)
    for flow, attempts in flows.attempts.items():
        # A task's signals are all published after its run was accepted.
        own = 0 if attempts[0].task else attempts[0].sequence
        free = [event["id"] for event in signals[flow] if int(event["sequence"]) > own]
        for name in SIGNAL_STEPS:
            if not (endings := flows.endings[flow, name]):
                break
            (state, result), began = next(iter(endings)), flows.began((flow, name))
            due = free[0] if free else None
            came_at = accepted.get(str(due), math.inf)
            if state == "done" and result != due:
                finding.violated(f"{flow}/{name} got {result}, and the next event for it was {due}")
                break
            if state == "done":
                free.pop(0)
                early, late = early + (came_at < began), late + (came_at >= began)
            elif all(
                came_at < facts.clock.earliest_end(call.began, call.args["timeout"]) for call in flows.calls[flow, name]
            ):
                finding.violated(f"{flow}/{name} missed {due}, accepted {came_at - began:+.3f} s from its start")
    finding.rests_on("that came before their step", early, 3)
    finding.rests_on("after it", late, 0)


def replays(facts: Facts, finding: Finding) -> None:
    """The provider never sees a recorded call again, and a replay has the bytes that it gave for that request.

    A call counts as recorded once its caller has had the whole reply and still holds the delivery. One that is
    repeated within a dispatch, after its connection broke, is that dispatch's second equal request, and may be sent.
    """
    history, lost_claims = facts.history, LostClaims(facts)
    arrivals = history.of("model_answered")
    sent = Counter((note.args["fence"], note.args["kind"]) for note in arrivals)
    origins = {note.args["text"]: note.args for note in arrivals}
    # A reply is not recorded if its delivery is lost by then, which a step after it rules out.
    last_step = {call.args["fence"]: call.began for call in history.of("step", "acknowledged")}
    recorded_by: dict[Step, int] = {}
    counts = Counter[str]()
    for call in sorted(history.of("model"), key=lambda call: call.args["fence"]):
        fence, kind = call.args["fence"], call.args["kind"]
        attempt = facts.by_fence[fence]
        request = (str(attempt.subject), kind)
        # Only a dispatch's first try is sure of a recording: a repeat is its second equal request.
        repeats = len(call.statuses) - (call.outcome != "unknown")
        if request in recorded_by and sent[fence, kind] > repeats:
            if lost_claims.is_stale(attempt):
                counts["sent under a claim at an old primary"] += 1
            else:
                finding.violated(f"the {kind} call of {request[0]}, recorded by {recorded_by[request]}, was sent again")
        if call.outcome != "acknowledged":
            continue
        origin = origins.get(call.reply)
        if not origin or (origin["flow"], origin["kind"]) != request:
            finding.violated(f"the {kind} call of {request[0]} got a reply that the provider never gave it")
        elif origin["fence"] != fence or last_step.get(fence, -math.inf) >= call.ended:
            recorded_by.setdefault(request, origin["fence"])
            counts[f"{kind} replays"] += origin["fence"] != fence
    for what in sorted({"plain replays", "streamed replays", *counts}):
        finding.rests_on(what, counts[what])
    finding.rests_on("calls that arrived", len(arrivals))
    finding.rests_on("broken off by the provider", sum(note.args["text"] is None for note in arrivals))
    finding.rests_on("sent again after a break", len(arrivals) - len(recorded_by))


def _has_ending(call: Call) -> bool:
    return call.outcome == "acknowledged" and "ending" in call.reply
