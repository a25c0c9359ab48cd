"""Celery on the same Redis as the sidecar.

Tasks are acked late and their results ignored. Under load, each sending thread keeps its own producer.
"""

from benchmarks.contenders.base import Contender
from benchmarks.lab import Lab
from benchmarks.route import Route
from benchmarks.workload import Load

_MODULE = "benchmarks.agents.over_celery"
_WORKER_OPTIONS = "-c 4 --prefetch-multiplier 16 --without-gossip --without-mingle --without-heartbeat"


class Celery(Contender):
    batches = steps = False

    def __init__(self, pool: str, database: int) -> None:
        self.name = f"celery-{pool}"
        self._pool = pool
        self._database = database  # one each, because all queues of a database share one table of unacked tasks

    def producer_callers(self, load: Load) -> list[int]:
        return sorted({1, load.callers})

    def start(self, lab: Lab, load: Load) -> Route:
        url = f"{lab.redis.url}/{self._database}"
        command = ["celery", "--quiet", "-A", _MODULE, "-b", url, "worker", "--pool", self._pool]
        worker = lab.spawn(
            f"{self.name}-consumer", [*command, *_WORKER_OPTIONS.split()], {"BENCH_LEDGER": str(self._ledger(lab))}
        )
        pids = {"consumer": worker.pid, "Redis": lab.redis.pid}
        return Route(self.name, lab, self._producer(lab, _MODULE, url), self._ledger(lab), pids)
