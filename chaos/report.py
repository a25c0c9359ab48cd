"""What a run reached and found, as text."""

from collections import Counter
from collections.abc import Mapping
from typing import Any

from chaos.checks.facts import Facts
from chaos.checks.finding import Finding

SHOWN = 5


def describe(facts: Facts, findings: dict[str, Finding]) -> str:
    history = facts.history
    plan, faults = history.of("planned")[0].args, history.of("fault")
    actions = Counter(note.args["action"] for note in faults)
    calls = Counter(call.outcome for call in history.calls if call.statuses or call.outcome == "unknown")
    repeated = sum(len(call.statuses) > 1 for call in history.calls)
    seconds = history.calls[-1].began - history.calls[0].began
    lines = [
        f"Seed {plan['seed']}, with {plan['durability']} durability, on {plan['backends']}",
        f"{len(facts.completed):,} handoffs through {len(faults)} faults in {seconds:.0f} s: {_counts(actions)}",
        f"Calls: {_counts(calls)}; {repeated:,} were repeated after an unknown outcome",
    ]
    lines += [f"Failovers: {_counts(note.args)}" for note in history.of("failovers") if note.args]
    for name, finding in findings.items():
        lines.append(f"{'ok' if finding.passed else 'FAILED':<7}{name:<14}{_counts(finding.evidence)}")
        problems = finding.violations + finding.too_little
        lines += [f"         {problem}" for problem in problems[:SHOWN]]
        if len(problems) > SHOWN:
            lines.append(f"         and {len(problems) - SHOWN:,} more")
    return "\n".join(lines)


def _counts(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items())
