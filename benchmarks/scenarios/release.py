"""Throughput and idle memory, beside the latest release."""

import time
from functools import partial
from statistics import median

from benchmarks.contenders.sidecar import ReleasedSidecar, Sidecar
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.processes import rss_mib
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import SHORT_SLICE, interleave, ratios, summarise
from benchmarks.scenarios.memory import QUIET_SECONDS
from benchmarks.scenarios.metrics import TURNS_A_ROUND
from benchmarks.workload import Load
from tests.release.releases import RELEASES

MOST_WORSE = 0.03


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    load = Load(options.callers)
    ours, theirs = Sidecar(), ReleasedSidecar(tree=RELEASES[-1].tree)
    routes = {it.name: it.start(lab, load) for it in (ours, theirs)}
    for route in routes.values():
        route.wait_until_open()
    time.sleep(QUIET_SECONDS)
    idle = {it.name: [rss_mib(daemon.child.pid) for daemon in it.daemons] for it in (ours, theirs)}

    entrants = {name: partial(route.flood, load=load) for name, route in routes.items()}
    slices = interleave(entrants, options.rounds * TURNS_A_ROUND, options.slice_seconds * SHORT_SLICE)
    result = summarise(f"Beside the release, {options.callers} callers", slices, {"rate": "handoffs/s"})
    result.figures += [Figure("idle, MiB", name, sizes) for name, sizes in idle.items()]
    throughput = median(ratios(slices[ours.name], slices[theirs.name], "rate"))
    result.targets += [
        Target("throughput over the release", throughput, "at least", 1 - MOST_WORSE),
        Target("idle RSS over the release", max(idle[ours.name]) / max(idle[theirs.name]), "at most", 1 + MOST_WORSE),
    ]
    return result
