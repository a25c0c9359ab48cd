from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.ops.namespace import api
from sidecar.ops.namespace.service import NamespaceService
from sidecar.ops.presence.service import Presence


def build(kernel: Kernel, presence: Presence) -> Parts:
    return Parts([NamespaceService(kernel, presence)])


NAMESPACE = Feature("namespace", build, [api.operations], rights=[api.CHANGING_DURABILITY])
