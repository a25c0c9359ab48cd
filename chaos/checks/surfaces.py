"""What readers of live output, and callers by MCP and A2A, are given."""

from collections import Counter, defaultdict

from chaos.checks.facts import Facts
from chaos.checks.finding import Finding
from chaos.checks.runs import last_views
from chaos.workload import ANSWERERS


def output(facts: Facts, finding: Finding) -> None:
    """A reader who drops what is reset has only the words of each task's completion, in order and none twice."""
    views, counts = last_views(facts), Counter[str]()
    said = {call.args["word"]: call for call in facts.everywhere.of("say")}
    for note in facts.history.of("heard"):
        run, items = note.args["id"], note.args["items"]
        standing: list[dict[str, str]] = []
        for item in items:
            counts[item["kind"]] += 1
            if item["kind"] == "text":
                standing.append(item)
            elif item["kind"] == "reset":
                standing = [it for it in standing if it["dispatch"] != item["dispatch"]]
            elif item["kind"] == "gap":
                finding.violated(f"the reader of {run} was told of a gap")
        for task, (_, fence) in views.get(run, {}).get("tasks", {}).items():
            words = "".join(it["text"] for it in standing if it["task"] == task).split()
            # Without a key, a word may be lost with its sidecar, and each repeat of its call may say it again.
            loose, keyed = f"{fence}.loose", f"{fence}.keyed"
            tries = len(said[loose].statuses) if loose in said else 0
            if words.count(keyed) != 1 or words.count(loose) > tries or set(words) - {loose, keyed}:
                finding.violated(f"{run}/{task} was completed by {fence}, and its reader has {words}")
            elif tries == 1 and words[-1] != keyed:
                finding.violated(f"the reader of {run}/{task} has {words}, which is out of order")
    finding.rests_on("texts", counts["text"], 6)
    finding.rests_on("resets", counts["reset"])


def mcp_calls(facts: Facts, finding: Finding) -> None:
    """A tool call that is repeated under its Idempotency-Key is one task, and its caller gets that task's result."""
    _each_one_task("mcp", facts, finding)


def a2a_calls(facts: Facts, finding: Finding) -> None:
    """A message that is repeated under its `messageId` is one task, and its caller gets that task's result."""
    _each_one_task("a2a", facts, finding)


def _each_one_task(op: str, facts: Facts, finding: Finding) -> None:
    attempts, answers = defaultdict(list), defaultdict(list)
    for attempt in facts.attempts:
        if attempt.subscription == ANSWERERS:
            attempts[attempt.subject].append(attempt)
    for call in facts.history.of(op, "acknowledged"):
        answers[call.args["id"]] += [call.reply] if call.reply else []
    for id, own in answers.items():
        possible = [{"result": it.fence} for it in attempts[id] if it.may_have_completed]
        if (starts := len({it.sequence for it in attempts[id]})) > 1:
            finding.violated(f"{id} became {starts} tasks")
        elif any(it not in possible or it != own[0] for it in own):
            finding.violated(f"{id} was answered with {own}, and its completions gave {possible}")
    finding.rests_on("answered twice", sum(len(own) > 1 for own in answers.values()), 2)
