from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.messaging.artifacts import api
from sidecar.messaging.artifacts.service import ArtifactService
from sidecar.messaging.offload.service import Offloader


def build(kernel: Kernel, settings: Settings, offloader: Offloader) -> Parts:
    service = ArtifactService(kernel, offloader, settings.artifact_retention, settings.artifact_max_bytes)
    return Parts([service, *service.handoff.extensions], ticks=[service.sweeper.reconcile])


ARTIFACTS = Feature("artifacts", build, [api.operations], rights=[api.ARTIFACTS])
