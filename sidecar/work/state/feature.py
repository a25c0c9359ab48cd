from functools import partial

from sidecar.api.feature import Feature, Parts
from sidecar.core.declarations import Applier
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.work.state import api, watch_api
from sidecar.work.state.models import READ_SPACES, SPACES, SpaceSettings
from sidecar.work.state.service import StateService
from sidecar.work.state.staging import Staging
from sidecar.work.state.writes import state_part


def build(kernel: Kernel, settings: Settings) -> Parts:
    service = StateService(kernel, settings.state_cache_bytes)
    staging = Staging(kernel.scripts)
    kernel.on_drain.append(service.replicas.end_waits)
    return Parts(
        [service, state_part(service.after_ack, staging)],
        timers={"space": service.on_timer, "history": service.on_history_timer, "staged_values": staging.place},
        ticks=[service.spaces.reconcile, service.replicas.reconcile],
        loops=[partial(service.replicas.watch_over, settings.watchdog_tick)],
        declares={"spaces": Applier(service.put_space)},
    )


STATE = Feature(
    "state",
    build,
    [api.operations, watch_api.operations],
    rights=[SPACES, READ_SPACES, api.DEFINING],
    tables={"spaces": SpaceSettings},
    model_prefix="State",
)
