"""Each check holds a history to one promise of the docs."""

from collections.abc import Callable

from chaos.checks import durability, features, handoffs, health, limits, regions, runs, steps, surfaces, tenants
from chaos.checks.facts import Facts
from chaos.checks.finding import Finding

OF_THE_WORLD = (
    regions.sent_events,
    regions.remote_tasks,
    regions.global_counters,
    regions.convergence,
    regions.world_leases,
    regions.remote_caps,
)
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
        surfaces.output,
        surfaces.mcp_calls,
        surfaces.a2a_calls,
        durability.writes_stand,
        durability.reads_stand,
        durability.rebuilds,
        durability.reopens,
        health.resumes,
        health.no_500,
        health.no_traceback,
        *OF_THE_WORLD,
    )
}
JOURNAL_ONLY = ("rebuilds", "reopens")


def judge(facts: Facts) -> dict[str, Finding]:
    """A region's checks hold in every region. Only home has the whole workload, so the evidence is that of home."""
    findings: dict[str, Finding] = {}
    _, *abroad = facts.regions.items()
    for name, check in CHECKS.items():
        if (name in JOURNAL_ONLY and not facts.has_journal) or (check in OF_THE_WORLD and not abroad):
            continue
        check(facts, findings.setdefault(name, Finding()))
        for region, there in () if check in OF_THE_WORLD else abroad:
            check(there, found := Finding())
            findings[name].violations += [f"in {region}: {it}" for it in found.violations]
    return findings
