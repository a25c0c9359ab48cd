from functools import partial

from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.ops.audit.service import AuditService
from sidecar.ops.recovery import api
from sidecar.ops.recovery.joining import Joining
from sidecar.ops.recovery.lost_runs import period_of_lost_run
from sidecar.ops.recovery.service import RecoveryService
from sidecar.work.runs.service import RunService


def build(kernel: Kernel, audit: AuditService, runs: RunService) -> Parts:
    joining = Joining(kernel, audit)
    kernel.gate.before_opening.append(joining.join)
    runs.find_lost = partial(period_of_lost_run, kernel, audit)
    return Parts([RecoveryService(kernel, audit, joining)], finish=joining.leave)


RECOVERY = Feature("recovery", build, [api.operations], rights=[api.RECOVERING], model_prefix="Recovery")
