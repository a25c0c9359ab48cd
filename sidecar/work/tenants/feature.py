from sidecar.api.feature import Feature, Parts
from sidecar.api.policy.rights import TENANTS as BINDING
from sidecar.core.declarations import Applier
from sidecar.core.kernel import Kernel
from sidecar.messaging.queues.models import TENANTS_FEATURE
from sidecar.work.tenants import api
from sidecar.work.tenants.models import TenantSettings
from sidecar.work.tenants.service import TenantService


def build(kernel: Kernel) -> Parts:
    service = TenantService(kernel)
    return Parts([service], declares={"tenants": Applier(service.put)})


TENANTS = Feature(
    TENANTS_FEATURE,
    build,
    [api.operations],
    rights=[BINDING, api.STEERING],
    tables={"tenants": TenantSettings},
    format=2,
)
