"""One namespace's ceiling, throughput and idle memory, beside the latest release.

`sidecar-released` is unpacked from git history, and has no socket. All take turns under the load of `throughput`, on
the same servers, each turn for a third of `--slice`. A round is five turns.

A namespace's decisions run on one Redis thread, so its ceiling is a second divided by Redis's CPU time for a handoff in
a round. It is computed, since a small machine cannot offer that load.
"""

import time
from functools import partial
from statistics import median

from benchmarks.contenders.sidecar import ReleasedSidecar, Sidecar, SocketSidecar
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.processes import rss_mib
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import SHORT_SLICE, interleave, ratios, summarise
from benchmarks.route import Slice
from benchmarks.scenarios.handoffs import CEILING, RATE
from benchmarks.scenarios.memory import QUIET_SECONDS
from benchmarks.workload import Load
from tests.release.releases import RELEASES

MOST_WORSE = 0.03
LEAST_CEILING = {"sidecar": 1.5, "sidecar-socket": 1.7}
TURNS_A_ROUND = 5
OVER_RELEASE = "ceiling over the release"


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    load = Load(options.callers)
    ours, theirs = Sidecar(), ReleasedSidecar(tree=RELEASES[-1].tree)
    routes = {it.name: it.start(lab, load) for it in (ours, SocketSidecar(), theirs)}
    for route in routes.values():
        route.wait_until_open()
    time.sleep(QUIET_SECONDS)
    idle = {it.name: [rss_mib(daemon.child.pid) for daemon in it.daemons] for it in (ours, theirs)}

    entrants = {name: partial(route.flood, load=load) for name, route in routes.items()}
    slices = interleave(entrants, options.rounds * TURNS_A_ROUND, options.slice_seconds * SHORT_SLICE)
    for route in routes.values():
        route.check_no_stragglers()
    result = summarise(f"Beside the release, {options.callers} callers", slices, {"rate": RATE})
    result.figures += [Figure("idle, MiB", name, sizes) for name, sizes in idle.items()]
    throughput = median(ratios(slices[ours.name], slices[theirs.name], "rate"))
    result.targets.append(Target("throughput over the release", throughput, "at least", 1 - MOST_WORSE))
    ceilings = {name: _ceilings(own) for name, own in slices.items()}
    result.figures += [Figure(CEILING, name, values) for name, values in ceilings.items()]
    for name, limit in LEAST_CEILING.items():
        pairs = zip(ceilings[name], ceilings[theirs.name], strict=True)
        result.figures.append(ratio := Figure(OVER_RELEASE, name, [our / their for our, their in pairs]))
        result.targets.append(Target(f"{name}: {OVER_RELEASE}", ratio.median, "at least", limit))
    return result


def _ceilings(turns: list[Slice]) -> list[float]:
    """One for each round, since a turn is too short for the kernel's count of CPU time."""
    rounds = [turns[first : first + TURNS_A_ROUND] for first in range(0, len(turns), TURNS_A_ROUND)]
    return [sum(it.count for it in own) / sum(it.cpu_seconds["Redis"] for it in own) for own in rounds]
