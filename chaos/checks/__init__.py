"""Each check holds a history to one promise of the docs."""

from collections.abc import Callable

from chaos.checks import durability, features, handoffs, health, limits, runs, steps, tenants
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
        steps.steps,
        steps.waits,
        steps.early_events,
        steps.replays,
        runs.slots,
        runs.undos,
        runs.archives,
        tenants.charges,
        tenants.caps,
        tenants.tenant_limits,
        tenants.erasures,
        durability.writes_stand,
        durability.reads_stand,
        durability.rebuilds,
        durability.reopens,
        health.resumes,
        health.no_500,
        health.no_traceback,
    )
}
JOURNAL_ONLY = ("rebuilds", "reopens")


def judge(facts: Facts) -> dict[str, Finding]:
    findings = {name: Finding() for name in CHECKS if facts.has_journal or name not in JOURNAL_ONLY}
    for name, finding in findings.items():
        CHECKS[name](facts, finding)
    return findings
