"""The sidecars come back into service by themselves, and never fail in a way that they do not document."""

from chaos.checks.facts import Facts
from chaos.checks.finding import Finding

# What a correct call can be told. A download's and a watch's refusals are judged by their own checks.
REFUSALS = {
    "ack": {"delivery_lost"},
    "nack": {"delivery_lost"},
    "extend": {"delivery_lost"},
    "step": {"delivery_lost"},
    "model": {"delivery_lost"},
    "chat": {"delivery_lost", "cost_cap_reached", "cost_cap_busy"},
    "say": {"delivery_lost"},
    "contest": {"not_found"},
    "mark": {"delivery_lost"},
    "retry": {"not_found"},
    "misfit": {"schema_violation"},
    "proxy": {"budget_exhausted"},
    "acquire": {"lease_held"},
    "renew": {"lease_lost"},
    "claim": {"in_progress", "already_done", "outcome_unknown"},
    "take": {"budget_exhausted"},
    "download": {"forbidden", "artifact_gone"},
    "look": {"not_found"},
    "watch": {"history_gone"},
}
BROKEN_BY_THE_PROVIDER = {("model", 502), ("chat", 502)}


def resumes(facts: Facts, finding: Finding) -> None:
    """All work ends within 90 s of the last fault and publish."""
    endings = facts.history.of("settled")
    for note in endings:
        for what in note.args["unfinished"]:
            finding.violated(f"with every fault over: {what}")
    finding.rests_on("endings", len(endings))
    finding.rests_on("faults", len(facts.history.of("fault")), 0)


def no_500(facts: Facts, finding: Finding) -> None:
    """A correct call gets only a 503, a full journal's 507, a broken provider's 502 or a documented refusal."""
    # The run's journal is so small that it is full for a while if faults keep breaking off its snapshot.
    answers, allowed = 0, (503, 507) if facts.has_journal else (503,)
    for call in facts.history.calls:
        items = call.reply if call.op == "ack" and call.outcome == "acknowledged" else []
        answers += sum(status is not None for status in call.statuses)
        for status in {*call.statuses, *items}:
            if status and status >= 500 and status not in allowed and (call.op, status) not in BROKEN_BY_THE_PROVIDER:
                finding.violated(f"{call.who}: a {call.op} at {call.began:.3f} was answered with {status}")
        if call.outcome == "refused" and call.reply["code"] not in REFUSALS.get(call.op, ()):
            finding.violated(f"{call.who}: a correct {call.op} at {call.began:.3f} was refused: {call.reply}")
        if odd := [status for status in items if 400 <= status < 500 and status != 409]:
            finding.violated(f"{call.who}: a correct ack at {call.began:.3f} was refused with {odd[0]}")
    finding.rests_on("answers", answers, 100)
    if facts.has_journal:
        finding.rests_on("that the journal is full", sum(call.statuses.count(507) for call in facts.history.calls), 0)


def no_traceback(facts: Facts, finding: Finding) -> None:
    """No process logs an exception or a failed script, or ends by itself."""
    logs = [note.args for note in facts.history.of("log")]
    for log in logs:
        for line in log["tracebacks"]:
            finding.violated(f"{log['name']}: {line[:150]} ... {line[-250:]}")
        for code in log["exits"]:
            finding.violated(f"{log['name']}: the process ended by itself, with {code}")
    finding.rests_on("lines", sum(log["lines"] for log in logs))
