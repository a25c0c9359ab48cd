"""Two agents, each with a sidecar on default settings."""

from benchmarks.agents import over_http
from benchmarks.contenders.base import Contender
from benchmarks.daemons import Daemon
from benchmarks.lab import Lab
from benchmarks.route import Route
from benchmarks.workload import Load


class Sidecar(Contender):
    name = "sidecar"

    def start(self, lab: Lab, load: Load) -> Route:
        sending, receiving = (Daemon(lab, agent, lab.nats.url, lab.redis.url) for agent in ("producer", "consumer"))
        sending.wait_until_ready()
        receiving.wait_until_ready()
        receiving.subscribe()
        pids = {
            "producer's sidecar": sending.child.pid,
            "consumer's sidecar": receiving.child.pid,
            "consumer": self._consumer(lab, over_http.__name__, receiving.url, load).pid,
            "Redis": lab.redis.pid,
            "NATS": lab.nats.pid,
        }
        return Route(self.name, lab, self._producer(lab, over_http.__name__, sending.url), self._ledger(lab), pids)
