"""What the scenarios need of a contender."""

from abc import ABC, abstractmethod
from dataclasses import astuple
from pathlib import Path

from benchmarks.lab import Lab
from benchmarks.processes import Child
from benchmarks.route import Route
from benchmarks.workload import Load


class Contender(ABC):
    name: str
    batches = True
    # The handlers that it is measured with: plain ones, and those that take durable steps.
    plain = steps = True

    @abstractmethod
    def start(self, lab: Lab, load: Load) -> Route:
        """Start a producer, a consumer and whatever lies between them."""

    def prepare(self) -> str | None:
        """Install what it needs. If it cannot run here, say why."""
        return None

    def producer_callers(self, load: Load) -> list[int]:
        """The producer's concurrencies to try. The best one counts."""
        return [load.callers]

    def _ledger(self, lab: Lab) -> Path:
        return lab.folder / f"{self.name}.ledger"

    def _producer(self, lab: Lab, module: str, address: str) -> Child:
        arguments = ["benchmarks.agents.producer", module, address, str(self._ledger(lab))]
        return lab.spawn(f"{self.name}-producer", arguments)

    def _consumer(self, lab: Lab, module: str, address: str, load: Load, env: dict[str, str] | None = None) -> Child:
        arguments = ["benchmarks.agents.consumer", module, address, str(self._ledger(lab))]
        return lab.spawn(f"{self.name}-consumer", [*arguments, *map(str, astuple(load))], env)
