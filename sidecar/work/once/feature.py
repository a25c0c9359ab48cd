from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.work.once import api
from sidecar.work.once.service import OnceService


def build(kernel: Kernel) -> Parts:
    service = OnceService(kernel)
    return Parts([service], timers={"once": service.on_timer})


ONCE = Feature("once", build, [api.operations], rights=[api.ONCE], model_prefix="Once")
