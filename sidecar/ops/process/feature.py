from sidecar.api.feature import Feature, Parts
from sidecar.core.declarations import Declarations
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.ops.process import api
from sidecar.ops.process.health import Health


def build(kernel: Kernel, settings: Settings, declarations: Declarations) -> Parts:
    return Parts([Health(kernel, declarations, settings.is_ingress_only)])


PROCESS = Feature("process", build, [api.operations])
