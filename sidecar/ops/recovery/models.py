"""What a recovery will do, and how that is told to the operator."""

from msgspec import Struct

from sidecar.core.errors import SidecarError


class RecoverySuperseded(SidecarError):
    code = "recovery_superseded"
    status = 409
    detail = "Another recovery of this namespace has begun or finished meanwhile; let that one run."


class Plan(Struct):
    """Kept in Redis while the recovery runs, so that one that is interrupted is resumed as it began."""

    cause: str
    redis_lost: bool
    audit_lost: bool
    # Up to this sequence, the log is the one that the queues in Redis point into.
    trusted: int
    # The highest sequence that Redis had admitted.
    top: int


class Losses(Struct):
    """What the queues in Redis point to that the log cannot be trusted to have."""

    subscriptions: int = 0
    pointers: int = 0


class Report(Struct):
    needed: bool
    cause: str | None = None
    gone: list[str] = []
    may_repeat: list[str] = []
    kept: list[str] = []
    recovered: bool = False


def describe(plan: Plan, losses: Losses, copies: dict[str, int], log_entries: int) -> Report:
    report = Report(needed=True, cause=plan.cause, gone=[], may_repeat=[], kept=[])
    if plan.redis_lost:
        report.gone += [
            "Claims and attempt counts: deliveries that are out can no longer be acked.",
            "All shared state. The settings of its spaces are kept.",
            "Runs, with their results. Submit those that had not ended again.",
            "Providers' jobs. Register those that had not ended again.",
            "Leases, what budgets had spent, and all `once` records: a side effect that they guarded may be repeated.",
            "Idempotency-Key receipts, and audit records that had not reached the audit trail.",
        ]
        report.may_repeat += [
            "Deliveries that were out, and those acked so recently that the audit trail does not show it. "
            "Events that they emitted are not emitted again."
        ]
        report.kept += [
            f"Subscriptions ({copies.get('subscription', 0)}), budgets ({copies.get('budget', 0)}), "
            f"schemas ({copies.get('schema', 0)}) and dead letters ({copies.get('dead', 0)}), "
            "from their copies in JetStream."
        ]
    else:
        if plan.trusted < plan.top or losses.pointers:
            report.gone += [
                f"Events that the log has lost. Up to {losses.pointers} of them were still queued or claimed; "
                "their producers must publish them again."
            ]
            report.may_repeat += [
                "Events that are published again, because the dedup window has forgotten the lost ones; "
                "and events that the log kept but whose acks the audit trail lost."
            ]
        report.kept += [f"Subscriptions ({losses.subscriptions}) and dead letters, which Redis has."]
    if plan.audit_lost:
        report.gone += ["The audit trail so far. A new chain begins."]
    report.kept += [f"The log's events ({log_entries}). Those that a subscription has not finished are queued."]
    return report
