from collections.abc import Callable, Coroutine
from typing import Any

from sidecar.api.assembly import Assembly
from sidecar.api.feature import Feature, Parts
from sidecar.core.credentials import Rotation
from sidecar.core.declarations import Applier
from sidecar.core.errors import StorageFull
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.messaging.artifacts.service import ArtifactService
from sidecar.messaging.events.service import PublishStep
from sidecar.messaging.regions import api
from sidecar.messaging.regions.calls.service import Calls
from sidecar.messaging.regions.connections import Connections
from sidecar.messaging.regions.models import NAME, Kind
from sidecar.messaging.regions.peers import Peers
from sidecar.messaging.regions.rights import PeerRights
from sidecar.messaging.regions.service import RegionService
from sidecar.messaging.regions.settings import PeerSettings


def build(
    kernel: Kernel,
    settings: Settings,
    rotation: Rotation,
    assembly: Assembly,
    artifacts: ArtifactService,
    kinds: list[Kind],
    steps: list[PublishStep],
) -> Parts:
    connections = Connections(kernel, settings, rotation)
    rights = PeerRights(kernel, settings, assembly, connections)
    peers = Peers(kernel, settings.region)
    service = RegionService(kernel, peers, kinds, artifacts)
    calls = Calls(kernel, assembly, connections, peers, rights)
    kernel.streams.of_features[NAME] = kernel.streams.regions
    loops: list[Callable[[], Coroutine[Any, Any, object]]] = []
    on_stop: list[Callable[[], None]] = []

    def stop() -> None:
        for callback in on_stop:
            callback()

    def link() -> None:
        if connections.links:
            from sidecar.messaging.regions.linking import link_loops  # most sidecars never need it

            checks = [step.apply for step in steps if step.sees_other_regions]
            loops.extend(
                link_loops(
                    kernel, connections, peers, service, rights, kinds, checks, artifacts, settings.tick, on_stop
                )
            )
            loops.append(calls.serve)

    return Parts(
        [
            connections,
            rights,
            peers,
            service,
            calls,
            PublishStep(peers.require_room, [StorageFull], sees_other_regions=False),
        ],
        timers={"region_pack": service.pack_now, "region_snapshot": service.send_snapshots},
        ticks=[peers.reconcile, service.reconcile],
        loops=loops,
        declares={"regions": Applier(peers.declare)},
        link=link,
        stop=stop,
    )


REGIONS = Feature(NAME, build, [api.operations], rights=[api.RETIRING], tables={"regions": PeerSettings}, format=2)
