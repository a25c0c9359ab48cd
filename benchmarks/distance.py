"""A sidecar that is an ocean away from its servers."""

from benchmarks.daemons import Daemon
from benchmarks.lab import Lab
from sidecar.cli.local.distance import DistantServer


class DistantSidecar:
    """One that reaches both of a lab's servers from afar."""

    def __init__(self, lab: Lab) -> None:
        self.relays = nats, redis = [lab.cleanup.enter_context(DistantServer(it)) for it in (lab.nats, lab.redis)]
        self.daemon = Daemon(lab, "far", nats.url, redis.url)
        self.daemon.wait_until_ready()
