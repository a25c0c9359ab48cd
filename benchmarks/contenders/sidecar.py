"""Two agents, each with a sidecar: on default settings, or with one thing changed."""

from collections.abc import Sequence
from pathlib import Path

from benchmarks.agents import for_tenants, over_http, over_socket
from benchmarks.contenders.base import Contender
from benchmarks.daemons import SERVE, Daemon
from benchmarks.lab import Lab
from benchmarks.options import Durability
from benchmarks.route import Route
from benchmarks.workload import Load
from sidecar.cli.local.servers import RedisServer


class Sidecar(Contender):
    name = "sidecar"
    sender = consumer = over_http.__name__

    def __init__(self, module: Sequence[str] = SERVE, tree: Path | None = None, **settings: object) -> None:
        self._settings = settings
        self._tree = tree
        self._module = module
        self.daemons: list[Daemon] = []

    def start(self, lab: Lab, load: Load) -> Route:
        return self._start(lab, load, lab.redis)

    def _start(self, lab: Lab, load: Load, redis: RedisServer, **own: str) -> Route:
        settings = self._settings | own
        sending, receiving = self.daemons = [
            Daemon(lab, agent, lab.nats.url, redis.url, self._module, self._tree, namespace=self.name, **settings)
            for agent in ("producer", "consumer")
        ]
        sending.wait_until_ready()
        receiving.wait_until_ready()
        self._subscribe(receiving)
        pids = {
            "producer's sidecar": sending.child.pid,
            "consumer's sidecar": receiving.child.pid,
            "consumer": self._consumer(lab, self.consumer, receiving.url, load).pid,
            "Redis": redis.pid,
            "NATS": lab.nats.pid,
        }
        return Route(self.name, lab, self._producer(lab, self.sender, sending.url), self._ledger(lab), pids)

    def _subscribe(self, daemon: Daemon) -> None:
        daemon.subscribe()


class SocketSidecar(Sidecar):
    name = "sidecar-socket"
    sender = consumer = over_socket.__name__


class JournalSidecar(Sidecar):
    name = "sidecar-journal"
    batches = False

    def start(self, lab: Lab, load: Load) -> Route:
        return self._start(lab, load, lab.redis, durability="journal")


class SocketJournalSidecar(SocketSidecar, JournalSidecar):
    name = "sidecar-socket-journal"


class FairSidecar(Sidecar):
    name = "sidecar-fair"
    sender = for_tenants.__name__

    def _subscribe(self, daemon: Daemon) -> None:
        daemon.subscribe(fair={})


class PlainSidecar(Sidecar):
    name = "sidecar-plain"

    def start(self, lab: Lab, load: Load) -> Route:
        return self._start(lab, load, lab.redis, metrics="off")


class DurableSidecar(Sidecar):
    def __init__(self, durability: Durability) -> None:
        super().__init__()
        self.name = durability

    def start(self, lab: Lab, load: Load) -> Route:
        return self._start(lab, load, lab.redis, durability=self.name)


class ReleasedSidecar(Sidecar):
    name = "sidecar-released"


class SyncingSidecar(Sidecar):
    name = "sidecar-fsync"
    batches = False

    def start(self, lab: Lab, load: Load) -> Route:
        redis = RedisServer(lab.binaries, lab.folder / "syncing-redis", options=["appendfsync always"])
        return self._start(lab, load, lab.cleanup.enter_context(redis))
