from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.ops.audit.service import AuditService
from sidecar.ops.recovery import api
from sidecar.ops.recovery.service import RecoveryService


def build(kernel: Kernel, audit: AuditService) -> Parts:
    return Parts([RecoveryService(kernel, audit)])


RECOVERY = Feature("recovery", build, [api.operations], rights=[api.RECOVERING], model_prefix="Recovery")
