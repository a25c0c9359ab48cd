from sidecar.api.assembly import Assembly
from sidecar.api.feature import Feature, Parts
from sidecar.core.credentials import Rotation
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.messaging.queues.models import A2A_FEATURE
from sidecar.messaging.transports.callback_post import OutsideAgents
from sidecar.messaging.transports.callbacks import Callbacks
from sidecar.work.a2a import api
from sidecar.work.a2a.adapters import Adapters
from sidecar.work.a2a.clients import TABLE, Clients, ClientSettings


def build(kernel: Kernel, settings: Settings, rotation: Rotation, assembly: Assembly, callbacks: Callbacks) -> Parts:
    clients, adapters = Clients(settings), Adapters(kernel, assembly.services, callbacks)
    rotation.add(clients.read, clients.secret_files())
    return Parts([clients, adapters, OutsideAgents(adapters.work)], ticks=[adapters.on_tick])


A2A = Feature(A2A_FEATURE, build, [api.operations], tables={TABLE: ClientSettings}, format=2)
