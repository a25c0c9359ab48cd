from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.messaging.offload.service import NAME, Offloader
from sidecar.messaging.queues.upkeep import Upkeep


def build(kernel: Kernel, upkeep: Upkeep) -> Parts:
    offloader = Offloader(kernel)
    upkeep.on_held.append(offloader.offload)
    kernel.log.other_places.append(offloader.find)
    kernel.streams.of_features[NAME] = kernel.streams.blobs
    return Parts([offloader], timers={"offload": offloader.drop_copies})


OFFLOAD = Feature(NAME, build, format=2)
