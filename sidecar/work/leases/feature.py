from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.work.leases import abroad, api, models
from sidecar.work.leases.holding import Holds
from sidecar.work.leases.service import LeaseService


def build(kernel: Kernel) -> Parts:
    service = LeaseService(kernel)
    holds = Holds(kernel)
    return Parts(
        [service, holds, *abroad.served(service)],
        timers={"lease": service.on_timer, "untie": service.untie},
        stop=holds.stop,
    )


LEASES = Feature("leases", build, [api.operations], rights=[models.LEASES, api.BREAKING], model_prefix="Lease")
