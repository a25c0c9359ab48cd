from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.work.links import api
from sidecar.work.links.models import NAME
from sidecar.work.links.service import LinkService
from sidecar.work.output.service import OutputService


def build(kernel: Kernel, settings: Settings, output: OutputService) -> Parts:
    service = LinkService(kernel, output, settings.public_url)
    return Parts([service], ticks=[service.on_tick])


# In format 2, since an older sidecar would destroy a run and leave its links.
LINKS = Feature(NAME, build, [api.operations], rights=[api.LINKING], format=2)
