"""Each check holds a history to one promise of the docs."""

from collections.abc import Callable

from chaos.checks import features, handoffs, health, limits
from chaos.checks.facts import Facts
from chaos.checks.finding import Finding

CHECKS: dict[str, Callable[[Facts, Finding], None]] = {
    check.__name__: check
    for check in (
        handoffs.no_loss,
        handoffs.no_repeat,
        handoffs.emits_once,
        handoffs.state_once,
        handoffs.order,
        handoffs.delays,
        limits.leases,
        limits.once,
        limits.budgets,
        limits.proxy,
        features.joins,
        features.jobs,
        features.watches,
        features.schemas,
        features.artifacts,
        features.audit,
        health.resumes,
        health.no_500,
        health.no_traceback,
    )
}


def judge(facts: Facts) -> dict[str, Finding]:
    findings = {name: Finding() for name in CHECKS}
    for name, check in CHECKS.items():
        check(facts, findings[name])
    return findings
