from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.messaging.regions.service import RegionService
from sidecar.ops.metrics import api
from sidecar.ops.metrics.service import MetricService
from sidecar.ops.presence.service import Presence
from sidecar.ops.stores.service import StoreService


def build(
    kernel: Kernel, settings: Settings, presence: Presence, stores: StoreService, regions: RegionService
) -> Parts:
    service = MetricService(
        kernel, stores, regions, lambda: presence.is_fleet_large, with_namespace_gauges=settings.metrics == "all"
    )
    return Parts([service], finish=service.window.flush)


METRICS = Feature("metrics", build, [api.operations], model_prefix="Signal")
