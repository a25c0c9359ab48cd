"""How long a sidecar takes from process start to ready, beside the bare import of its dependencies.

From starting `sidecar serve` until it is ready, beside a process that only imports the same third-party modules.
"""

from functools import partial

from benchmarks.daemons import Daemon
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.processes import START_SECONDS
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import figures, interleave, ratios
from benchmarks.route import Slice
from benchmarks.workload import now

MOST_RATIO = 1.5
POLL_SECONDS = 0.005

_READY, _IMPORT = "sidecar serve, until ready", "import of its dependencies"


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    first = Daemon(lab, "starter", lab.nats.url, lab.redis.url, ["benchmarks.agents.listing_serve"])
    first.wait_until_ready()
    modules = first.child.ask({}, START_SECONDS)
    lab.end(first.child)
    slices = interleave({_READY: partial(_start, lab), _IMPORT: partial(_import, lab, modules)}, options.rounds, 0)
    ratio = Figure("times the import", _READY, ratios(slices[_READY], slices[_IMPORT], "ms"))
    return Result(
        f"Process start, with {len(modules)} modules of dependencies",
        [*figures(slices, {"ms": "ms"}), ratio],
        [Target("start to ready over the bare import", ratio.median, "at most", MOST_RATIO)],
    )


def _start(lab: Lab, _: float) -> Slice:
    start = now()
    daemon = Daemon(lab, "starter", lab.nats.url, lab.redis.url)
    daemon.child.wait_until(daemon.is_ready, POLL_SECONDS)
    took = now() - start
    lab.end(daemon.child)
    return Slice(1, {"ms": took / 1e6}, {})


def _import(lab: Lab, modules: list[str], _: float) -> Slice:
    start = now()
    child = lab.spawn("bare-import", ["benchmarks.agents.bare_import", *modules])
    child.ask({}, START_SECONDS)
    took = now() - start
    lab.end(child)
    return Slice(1, {"ms": took / 1e6}, {})
