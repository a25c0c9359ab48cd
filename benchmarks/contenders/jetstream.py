"""Bare JetStream: the floor under anything built on it."""

import asyncio

from benchmarks.agents import over_jetstream
from benchmarks.contenders.base import Contender
from benchmarks.lab import Lab
from benchmarks.route import Route
from benchmarks.workload import Load


class JetStream(Contender):
    name = "jetstream"
    steps = False

    def start(self, lab: Lab, load: Load) -> Route:
        module, url = over_jetstream.__name__, lab.nats.url
        asyncio.run(over_jetstream.declare(url))
        pids = {"consumer": self._consumer(lab, module, url, load).pid, "NATS": lab.nats.pid}
        return Route(self.name, lab, self._producer(lab, module, url), self._ledger(lab), pids)
