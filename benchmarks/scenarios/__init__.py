"""What is measured. To add a scenario, write a function like these and list it here."""

from collections.abc import Callable

from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Result
from benchmarks.scenarios import (
    artifact,
    backlog,
    calls,
    chain,
    fanout,
    handoffs,
    handover,
    idle,
    jobs,
    memory,
    proxy,
    reads,
    watch,
    watch_load,
)

# Each gets servers of its own. None means that it applies to none of the chosen contenders.
SCENARIOS: dict[str, Callable[[Lab, Options], Result | None]] = {
    "latency": handoffs.latency,
    "throughput": handoffs.throughput,
    "batch": handoffs.batches,
    "calls": calls.run,
    "handover": handover.run,
    "backlog": backlog.run,
    "chain": chain.run,
    "fanout": fanout.run,
    "artifact": artifact.run,
    "reads": reads.run,
    "watch": watch.run,
    "watch-load": watch_load.run,
    "jobs": jobs.run,
    "proxy": proxy.run,
    "memory": memory.run,
    "idle": idle.run,
}
