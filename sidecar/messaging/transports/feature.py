from sidecar.api.assembly import Assembly
from sidecar.api.feature import Feature, Parts
from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.messaging.queues.service import Queues
from sidecar.messaging.transports import api
from sidecar.messaging.transports.callback_post import OutsideAgents
from sidecar.messaging.transports.callbacks import Callbacks
from sidecar.messaging.transports.sockets import Sockets
from sidecar.messaging.transports.watchdog import Watchdog


def build(
    kernel: Kernel,
    settings: Settings,
    enforcer: Enforcer,
    assembly: Assembly,
    queues: Queues,
    outside: list[OutsideAgents],
) -> Parts:
    watchdog = Watchdog(kernel, queues, settings.watchdog_tick, settings.watchdog_stale)
    callbacks = Callbacks(kernel, queues, enforcer, outside)
    sockets = Sockets(kernel, queues, assembly)

    def stop() -> None:
        callbacks.stop()
        sockets.stop()

    return Parts([callbacks, sockets], loops=[watchdog.run], stop=stop)


TRANSPORTS = Feature("transports", build, [api.operations])
