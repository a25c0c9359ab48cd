"""Whether the sidecars' memory stays flat over a million events.

Slow. RSS, less the pages of files, after each slice of a million events in batches. Growth is from the second fifth of
the samples to the last.
"""

from benchmarks.contenders import CONTENDERS
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.processes import own_mib, peak_rss_mib
from benchmarks.results import Figure, Result, Target
from benchmarks.scenarios.memory import MOST_LOADED_MIB
from benchmarks.stats import growth
from benchmarks.workload import BATCH, Load

EVENTS = 1_000_000
# A leak of 4 bytes an event would exceed it.
MOST_GROWTH_MIB = 2


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    load = Load(options.batch_callers, BATCH)
    route = CONTENDERS["sidecar"].start(lab, load)
    route.wait_until_open()
    pids = {role: pid for role, pid in route.pids.items() if role.endswith("sidecar")}
    samples: dict[str, list[float]] = {role: [] for role in pids}
    count = 0
    while count < options.sized(EVENTS):
        count += route.flood(options.slice_seconds, load).count
        for role, pid in pids.items():
            samples[role].append(own_mib(pid))
    route.check_no_stragglers()

    sizes = [Figure("RSS less files, after each slice, MiB", role, own) for role, own in samples.items()]
    grown = [Figure("growth, MiB", role, [growth(own)]) for role, own in samples.items()]
    peaks = [Figure("peak, MiB", role, [peak_rss_mib(pid)]) for role, pid in pids.items()]
    over = f"over {options.sized(EVENTS):,} events, MiB"
    targets = [
        Target(f"RSS growth {over}", max(it.median for it in grown), "at most", MOST_GROWTH_MIB),
        Target(f"peak RSS {over}", max(it.median for it in peaks), "at most", MOST_LOADED_MIB),
    ]
    return Result(f"Resident memory over {count:,} events, in batches of {BATCH}", sizes + grown + peaks, targets)
