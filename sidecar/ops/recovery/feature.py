from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.messaging.offload.service import Offloader
from sidecar.ops.audit.service import AuditService
from sidecar.ops.recovery import api
from sidecar.ops.recovery.joining import Joining
from sidecar.ops.recovery.service import RecoveryService


def build(kernel: Kernel, audit: AuditService, offloader: Offloader) -> Parts:
    joining = Joining(kernel, audit)
    kernel.gate.before_opening.append(joining.join)
    return Parts([RecoveryService(kernel, audit, joining, offloader)], finish=joining.leave)


RECOVERY = Feature("recovery", build, [api.operations], rights=[api.RECOVERING], model_prefix="Recovery")
