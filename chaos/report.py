"""What a run reached and found, and what the harness has, as text."""

import inspect
import textwrap
from collections import Counter
from collections.abc import Mapping
from typing import Any

from chaos.checks import CHECKS
from chaos.checks.facts import Facts
from chaos.checks.finding import Finding
from chaos.faults import ACTIONS
from chaos.kinds import kinds_for
from chaos.losses import LOSSES
from chaos.mutants import MUTATIONS

SHOWN = 5


def describe(facts: Facts, findings: dict[str, Finding]) -> str:
    history = facts.everywhere
    plan, faults = facts.plan, history.of("fault")
    actions = Counter(note.args["action"] for note in faults)
    calls = Counter(call.outcome for call in history.calls if call.statuses or call.outcome == "unknown")
    repeated = sum(len(call.statuses) > 1 for call in history.calls)
    seconds = history.calls[-1].began - history.calls[0].began
    handoffs = {region: len(there.completed) for region, there in facts.regions.items()}
    losses = sum(count for action, count in actions.items() if action in LOSSES)
    lines = [
        f"Seed {plan['seed']}, with {plan['durability']} durability, on {plan['backends']}",
        f"{sum(handoffs.values()):,} handoffs through {len(faults)} faults in {seconds:.0f} s",
        f"Faults: {_counts(actions)}; {losses} of them are losses",
        f"Calls: {_counts(calls)}; {repeated:,} were repeated after an unknown outcome",
    ]
    lines += [f"Handoffs by region: {_counts(handoffs)}"] * (len(handoffs) > 1)
    lines += [f"Failovers: {_counts(note.args)}" for note in history.of("failovers") if note.args]
    for name, finding in findings.items():
        lines.append(f"{'ok' if finding.passed else 'FAILED':<7}{name:<16}{_counts(finding.evidence)}")
        problems = finding.violations + finding.too_little
        lines += [f"         {problem}" for problem in problems[:SHOWN]]
        if len(problems) > SHOWN:
            lines.append(f"         and {len(problems) - SHOWN:,} more")
    return "\n".join(lines)


def catalogue() -> str:
    """Each fault and each check, by its docstring."""
    kinds = dict.fromkeys(kinds_for("journal", False, True) + kinds_for("journal", True))
    lines = ["Faults"]
    for action, do in (ACTIONS | LOSSES).items():
        targets = ", ".join(target for it, target in kinds if it == action)
        lines += _entry(action, f"{inspect.getdoc(do)} {'A loss.' if action in LOSSES else f'Targets: {targets}.'}")
    lines += ["", "Checks"]
    for name, check in CHECKS.items():
        lines += _entry(name, f"{inspect.getdoc(check)} Mutant: {MUTATIONS[name].effect}.")
    lines += ["", "Mutants of the journal's rules, which may fail any check"]
    for name, it in MUTATIONS.items():
        lines += [] if name in CHECKS else _entry(name, f"Under {it.losses[0]}: {it.effect}.")
    return "\n".join(lines)


def _entry(name: str, text: str) -> list[str]:
    return textwrap.wrap(" ".join(text.split()), 120, initial_indent=f"  {name:<22}", subsequent_indent=" " * 24)


def _counts(counts: Mapping[Any, int]) -> str:
    return ", ".join(f"{count:,} {what}" for what, count in counts.items())
