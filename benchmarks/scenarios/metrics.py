"""What metrics and signals cost the handoff.

The load of `throughput`, beside `sidecar-plain`, which has `SIDECAR_METRICS=off`. Each round is ten turns of a third of
`--slice`.
"""

from functools import partial

from benchmarks.contenders.sidecar import PlainSidecar, Sidecar
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import SHORT_SLICE, interleave, ratios, summarise
from benchmarks.workload import Load

MOST_PERCENT = 5
# A few percent show only in many turns that follow each other closely.
TURNS_A_ROUND = 10


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    load = Load(options.callers)
    routes = {it.name: it.start(lab, load) for it in (Sidecar(), PlainSidecar())}
    for route in routes.values():
        route.wait_until_open()
    entrants = {name: partial(route.flood, load=load) for name, route in routes.items()}
    slices = interleave(entrants, options.rounds * TURNS_A_ROUND, options.slice_seconds * SHORT_SLICE)
    result = summarise(f"With metrics and without, {options.callers} callers", slices, {"rate": "handoffs/s"})
    shares = ratios(slices["sidecar"], slices["sidecar-plain"], "rate")
    cost = Figure("cost, % of throughput", "sidecar", [100 * (1 - it) for it in shares])
    result.figures.append(cost)
    result.targets.append(Target("cost of metrics and signals, % of throughput", cost.median, "at most", MOST_PERCENT))
    return result
