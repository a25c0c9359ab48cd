from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.work.usage import api
from sidecar.work.usage.service import UsageService


def build(kernel: Kernel, settings: Settings) -> Parts:
    service = UsageService(kernel, settings.usage_retention)
    return Parts([service], finish=service.finish)


USAGE = Feature("usage", build, [api.operations])
