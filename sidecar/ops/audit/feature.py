from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.ops.audit import api
from sidecar.ops.audit.lost_runs import AuditedRuns
from sidecar.ops.audit.service import AuditService


def build(kernel: Kernel) -> Parts:
    service = AuditService(kernel)
    timers = {"audit": service.run_once, "audit_index": service.indexer.run_once}
    provided = [service, service.runs, AuditedRuns(kernel, service)]
    return Parts(provided, timers=timers, ticks=[service.reconcile], finish=service.run_once)


AUDIT = Feature("audit", build, [api.operations], model_prefix="Audit")
