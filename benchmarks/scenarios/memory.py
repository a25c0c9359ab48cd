"""The sidecars' resident memory, idle and at its peak under load.

Each sidecar's RSS when idle, with 32 waiting calls and after one handoff. Then its peak after concurrent load and a
burst of batches. Outside Linux, the peak is the size after that load.
"""

import time

from benchmarks.contenders import CONTENDERS
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.processes import peak_rss_mib, rss_mib
from benchmarks.results import Figure, Result, Target
from benchmarks.workload import BATCH, Load

MOST_IDLE_MIB = 72
MOST_LOADED_MIB = 100
QUIET_SECONDS = 2


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    route = CONTENDERS["sidecar"].start(lab, Load(options.callers))
    route.wait_until_open()
    pids = {role: pid for role, pid in route.pids.items() if role.endswith("sidecar")}
    time.sleep(QUIET_SECONDS)
    idle = [Figure("idle, MiB", role, [rss_mib(pid)]) for role, pid in pids.items()]

    route.flood(2 * options.slice_seconds, Load(options.callers))
    # A burst of batches outruns the consumer, so that the peak also covers working off a backlog.
    route.flood(options.slice_seconds / 2, Load(options.batch_callers, BATCH))
    peak = [Figure("peak, MiB", role, [peak_rss_mib(pid)]) for role, pid in pids.items()]

    targets = [
        Target("idle RSS, MiB", max(figure.median for figure in idle), "at most", MOST_IDLE_MIB),
        Target("peak RSS under load, MiB", max(figure.median for figure in peak), "at most", MOST_LOADED_MIB),
    ]
    return Result("Resident memory", idle + peak, targets)
