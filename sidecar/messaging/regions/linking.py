"""Puts together both directions of each link, in a sidecar that has `regions`."""

from collections.abc import Callable, Coroutine, Sequence
from typing import Any

from sidecar.core.kernel import Kernel
from sidecar.messaging.artifacts.service import ArtifactService
from sidecar.messaging.regions.carrying import Carrier
from sidecar.messaging.regions.connections import Connections
from sidecar.messaging.regions.events import Arrivals, Check
from sidecar.messaging.regions.models import Kind
from sidecar.messaging.regions.peers import Peers
from sidecar.messaging.regions.receiving import Receiver, Reception
from sidecar.messaging.regions.rights import PeerRights
from sidecar.messaging.regions.service import RegionService


def link_loops(
    kernel: Kernel,
    connections: Connections,
    peers: Peers,
    service: RegionService,
    rights: PeerRights,
    kinds: Sequence[Kind],
    checks: Sequence[Check],
    artifacts: ArtifactService,
    tick: float,
    on_stop: list[Callable[[], None]],
) -> list[Callable[[], Coroutine[Any, Any, object]]]:
    names, by_name = connections.links, {kind.name: kind for kind in kinds}
    receivers = {it: Receiver(kernel, it, by_name, Arrivals(kernel, it, rights[it], checks, artifacts)) for it in names}
    carriers = [Carrier(kernel, connections, peers, service.packer(it), tick) for it in names]
    on_stop += [it.stop for it in carriers]
    return [
        Reception(kernel, connections, receivers).start,
        *(it.run for it in names.values()),
        *(it.run for it in carriers),
    ]
