"""What is measured. To add a scenario, write a function like these and list it here."""

from collections.abc import Callable

from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Result
from benchmarks.scenarios import (
    archive,
    artifact,
    backlog,
    calls,
    chain,
    fanout,
    fleets,
    handoffs,
    handover,
    idle,
    jobs,
    journal_cost,
    journal_data,
    memory,
    metrics,
    million,
    polling,
    profile,
    proxy,
    reads,
    recording,
    release,
    scripts,
    search,
    startup,
    steps,
    storage,
    suspended,
    tenfold,
    watch,
    watch_load,
)

# Each gets servers of its own. None means that it applies to none of the chosen contenders.
SCENARIOS: dict[str, Callable[[Lab, Options], Result | None]] = {
    "latency": handoffs.latency,
    "throughput": handoffs.throughput,
    "batch": handoffs.batches,
    "metrics": metrics.run,
    "release": release.run,
    "profile": profile.run,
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
    "recording": recording.run,
    "steps-latency": steps.latency,
    "steps-throughput": steps.throughput,
    "suspended": suspended.run,
    "storage": storage.run,
    "archive": archive.run,
    "memory": memory.run,
    "polling": polling.run,
    "tenfold": tenfold.run,
    "scripts": scripts.run,
    "search": search.run,
    "startup": startup.run,
    "idle": idle.run,
    "journal-throughput": journal_cost.throughput,
    "journal-latency": journal_cost.latency,
    "journal-idle": journal_cost.idle,
    "journal-rebuild": journal_data.rebuild,
    "journal-size": journal_data.size,
    "journal-snapshot": journal_data.snapshot,
    "journal-scripts": scripts.with_journal,
    "million": million.run,
    "fleet-processes": fleets.processes,
    "fleet-instances": fleets.instances,
}

# These run only when they are asked for.
SLOW = ("million", "fleet-processes", "fleet-instances")
USUAL = tuple(name for name in SCENARIOS if name not in SLOW)
