"""A running contender, driven one verified slice at a time."""

import time
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.ledger import Ledger, check_exactly_once
from benchmarks.processes import Child, cpu_seconds
from benchmarks.stats import percentile
from benchmarks.workload import FIRST_NUMBER, Load

# Work that trails a slice is charged to it, and not left to slow the next contender.
TRAILING_SECONDS = 0.2


@dataclass(frozen=True)
class Slice:
    count: int
    values: dict[str, float]
    cpu_seconds: dict[str, float]


class Route:
    def __init__(self, name: str, lab: Lab, producer: Child, ledger: Path, pids: Mapping[str, int]) -> None:
        self.pids = {"producer": producer.pid, **pids}
        self._name = name
        self._lab = lab
        self._producer = producer
        self._ledger = Ledger(ledger)
        lab.cleanup.callback(self._ledger.close)
        self._checked = 0

    def pace(self, seconds: float, settle: float) -> Slice:
        count, answer, cpu = self._run(do="pace", seconds=seconds, settle=settle)
        values = {f"p{rank}": percentile(answer["latencies_ns"], rank) / 1e6 for rank in (50, 99)}
        return Slice(count, values, cpu)

    def flood(self, seconds: float, load: Load, most: int | None = None) -> Slice:
        count, answer, cpu = self._run(do="flood", seconds=seconds, callers=load.callers, batch=load.batch, most=most)
        return Slice(count, {"rate": count / answer["seconds"]}, cpu)

    def wait_until_open(self) -> None:
        """Hand over one event, which shows that every process has started."""
        self.pace(0, 0)

    def check_no_stragglers(self) -> None:
        self._check(self._checked)

    def _run(self, **order: Any) -> tuple[int, Any, dict[str, float]]:
        before = self._cpu()
        answer = self._producer.ask(order, timeout=60 + 20 * order["seconds"])
        time.sleep(TRAILING_SECONDS)
        self._lab.check_running()
        cpu = {role: seconds - before[role] for role, seconds in self._cpu().items()}
        return self._check(answer["sent"]), answer, cpu

    def _cpu(self) -> dict[str, float]:
        return {role: cpu_seconds(pid) for role, pid in self.pids.items()}

    def _check(self, total_sent: int) -> int:
        sent = range(FIRST_NUMBER + self._checked, FIRST_NUMBER + total_sent)
        try:
            check_exactly_once(sent, self._ledger.read(self._checked))
        except BenchmarkError as error:
            raise BenchmarkError(f"{self._name}: {error}") from None
        self._checked = total_sent
        return len(sent)
