from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.messaging.queues.service import Queues
from sidecar.ops.presence import api
from sidecar.ops.presence.service import Presence


def build(kernel: Kernel, settings: Settings, queues: Queues) -> Parts:
    presence = Presence(kernel, settings.tick, queues.handouts.__len__)
    return Parts([presence], finish=presence.leave)


PRESENCE = Feature("presence", build, [api.operations])
