from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.messaging.regions.models import Kind
from sidecar.messaging.regions.rights import PeerRights
from sidecar.work.global_spaces.service import GlobalSpaces
from sidecar.work.state import models
from sidecar.work.state.service import StateService


def build(kernel: Kernel, state: StateService, rights: PeerRights) -> Parts:
    service = GlobalSpaces(kernel, state.spaces, rights)
    return Parts(
        [service, Kind("space", "global_messages", service.prepare, service.share)],
        timers={"global_space": service.tend, "global_fold": service.fold, "global_spaces": service.review},
        ticks=[service.on_tick],
    )


GLOBAL_SPACES = Feature(models.GLOBAL_SPACES, build, format=2)
