"""How the feature is built, and what it adds to a sidecar."""

from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.ops.stores import api
from sidecar.ops.stores.service import StoreService
from sidecar.ops.stores.upkeep import StoreUpkeep


def build(kernel: Kernel, settings: Settings) -> Parts:
    given = {"log": settings.log_when_full, "audit": settings.audit_when_full, "artifacts": settings.artifact_when_full}
    service = StoreService(kernel)
    upkeep = StoreUpkeep(kernel, service, {name: choice for name, choice in given.items() if choice})
    return Parts([service], ticks=[upkeep.reconcile])


STORES = Feature("stores", build, [api.operations])
