"""DBOS: a library in the consumer's process, which keeps workflows and their steps in Postgres."""

from functools import partial

from benchmarks import postgres
from benchmarks.contenders.base import Contender
from benchmarks.lab import Lab
from benchmarks.probes import is_ok
from benchmarks.route import Route
from benchmarks.workload import Load
from sidecar.cli.local.ports import HOST, free_port

_MODULE = "benchmarks.agents.over_dbos"


class Dbos(Contender):
    name = "dbos"
    batches = plain = False

    def prepare(self) -> str | None:
        return None if postgres.find() else postgres.MISSING

    def start(self, lab: Lab, load: Load) -> Route:
        database, port = postgres.Postgres(lab), free_port()
        consumer = self._consumer(lab, _MODULE, str(port), load, {"BENCH_DATABASE": database.url})
        consumer.wait_until(partial(is_ok, port, "/health"))
        producer = self._producer(lab, _MODULE, f"http://{HOST}:{port}")
        pids = {"consumer": consumer.pid, "Postgres": database.child.pid}
        return Route(self.name, lab, producer, self._ledger(lab), pids)
