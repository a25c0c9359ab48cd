"""Where the two sidecars spend their CPU time under concurrent load.

Which Python function each sidecar is in, after every 4 ms of its CPU time under the load of `throughput`. Time in C and
in the kernel counts towards the caller, or the next function to run.
"""

from collections import Counter

from benchmarks.contenders.sidecar import Sidecar
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.processes import START_SECONDS
from benchmarks.results import Figure, Result
from benchmarks.rounds import WARM_UP_SECONDS
from benchmarks.workload import Load

_OWN, _HTTP, _CLIENTS = "the sidecar's own code", "aiohttp", "nats-py and redis-py"
_PARTS = {"sidecar": _OWN, "aiohttp": _HTTP, "yarl": _HTTP, "nats": _CLIENTS, "redis": _CLIENTS}
_REST = "asyncio and the standard library"
_FUNCTIONS = 5


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    contender, load = Sidecar(["benchmarks.agents.sampled_serve"]), Load(options.callers)
    route = contender.start(lab, load)

    def samples() -> Counter[str]:
        return sum((Counter(it.child.ask({}, START_SECONDS)) for it in contender.daemons), Counter())

    route.wait_until_open()
    route.flood(WARM_UP_SECONDS, load)
    before = samples()
    route.flood(options.rounds * options.slice_seconds, load)
    functions = samples() - before

    parts: Counter[str] = Counter()
    for function, count in functions.items():
        parts[_PARTS.get(function.partition(":")[0].partition(".")[0], _REST)] += count
    own = [(f"`{name}`", count) for name, count in functions.most_common() if name.startswith("sidecar.")]
    figures = [
        Figure(metric, name, [100 * count / functions.total()])
        for metric, rows in (("% of CPU", parts.most_common()), ("% in its costliest functions", own[:_FUNCTIONS]))
        for name, count in rows
    ]
    return Result(f"Both sidecars' CPU time with {options.callers} callers, in {functions.total():,} samples", figures)
