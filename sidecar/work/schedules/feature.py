from sidecar.api.feature import Feature, Parts
from sidecar.core.declarations import Applier
from sidecar.core.kernel import Kernel
from sidecar.messaging.events.service import EventService
from sidecar.work.runs.service import RunService
from sidecar.work.schedules import api, models, store
from sidecar.work.schedules.firing import Firer
from sidecar.work.schedules.service import ScheduleService


def build(kernel: Kernel, events: EventService, runs: RunService) -> Parts:
    firer = Firer(kernel, events, runs)
    service = ScheduleService(kernel, runs, firer)
    return Parts(
        [service], timers={"schedule": firer.on_timer}, declares={"schedules": Applier(service.put, service.check)}
    )


SCHEDULES = Feature(
    store.FEATURE,
    build,
    [api.operations],
    rights=[models.SCHEDULES],
    tables={"schedules": models.ScheduleSettings},
    format=2,
)
