from sidecar.api.feature import Feature, Parts
from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.kernel import Kernel
from sidecar.messaging.regions.calls.service import Calls
from sidecar.work.runs.service import RunService
from sidecar.work.spending import api
from sidecar.work.spending.service import SpendingService
from sidecar.work.usage import models
from sidecar.work.usage.service import UsageService


def build(kernel: Kernel, enforcer: Enforcer, usage: UsageService, runs: RunService, calls: Calls) -> Parts:
    service = SpendingService(kernel, enforcer, usage, runs.reader, calls)
    return Parts(
        [service, *service.extensions],
        timers={"spending": service.on_timer},
        ticks=[service.on_tick],
        finish=service.finish,
    )


SPENDING = Feature(models.SPENDING, build, [api.operations], format=2)
