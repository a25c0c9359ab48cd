from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.messaging.artifacts.service import ArtifactService
from sidecar.messaging.regions.rights import PeerRights
from sidecar.messaging.regions.service import RegionService
from sidecar.ops.erasure import api
from sidecar.ops.erasure.models import NAME
from sidecar.ops.erasure.regions import kind
from sidecar.ops.erasure.removing import Stores
from sidecar.ops.erasure.service import ErasureService
from sidecar.work.archive.service import Archive
from sidecar.work.output.service import OutputService
from sidecar.work.state.service import StateService


def build(
    kernel: Kernel,
    artifacts: ArtifactService,
    archive: Archive,
    state: StateService,
    output: OutputService,
    regions: RegionService,
    rights: PeerRights,
) -> Parts:
    service = ErasureService(kernel, Stores(artifacts.sweeper, archive, state, output, regions))
    return Parts([service, kind(kernel, rights)], timers={"erasure": service.go_on})


ERASURE = Feature(NAME, build, [api.operations], rights=[api.ERASING], format=2)
