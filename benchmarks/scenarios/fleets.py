"""What a large fleet asks of one namespace's backends: idle, for each handoff, and after a backend's restart.

`fleet-processes`, `fleet-instances`: Slow. 100 sidecar processes, or 1,000 instances in a few processes, on one
namespace: the backends' load when idle, for each handoff, and after each backend's restart.

Every sidecar but the publisher has an agent in a long poll. Handoffs come at 20 a second, first with 2 sidecars and
then with all: to one agent, and to a subscription that all others share. Ticks are the idle load, so they are taken out
of the count per handoff. "No growth" allows 10% for housekeeping that falls into one window. Then each backend is
stopped for a second. The time until all are ready includes asking each of them in turn.
"""

import asyncio
import time
from collections import Counter
from collections.abc import Callable

from benchmarks.backends import FROM_NATS, NATS_CPU, REDIS, REDIS_CPU, REDIS_KIB, TO_NATS, Backends
from benchmarks.driver import Driver
from benchmarks.fleet import HOSTS, PAIR, POOL, Fleet, start_instances, start_processes
from benchmarks.lab import Lab, allow_files
from benchmarks.monitor import count_ticks, monitoring_lines
from benchmarks.options import Options
from benchmarks.results import Figure, Result, Target
from benchmarks.scenarios.idle import MOST_REQUESTS_A_SECOND, TICK_SECONDS

PROCESSES, INSTANCES = 100, 1000
# Enough that it hardly matters into which window a pass of the audit index falls.
HANDOFFS, PAUSE_SECONDS = 300, 0.05
# Longer than a sidecar holds back its signals, so that what a handoff sets off later is counted too.
TRAILING_SECONDS = 2.5
DOWN_SECONDS = 1
# "No growth", with room for housekeeping that falls into one window and not the other.
MOST_RATIO = 1.1

_COUNTS = (REDIS, TO_NATS, FROM_NATS)
_SHAPES = {PAIR: "to one agent", POOL: "to any agent"}


def processes(lab: Lab, options: Options) -> Result | None:
    size = options.sized(PROCESSES, 3)
    return _run(lab, options, f"{size:,} sidecar processes", size, start_processes)


def instances(lab: Lab, options: Options) -> Result | None:
    size = options.sized(INSTANCES, 2 + HOSTS)
    return _run(lab, options, f"{size:,} sidecars, all but 2 in {HOSTS} processes", size, start_instances)


def _run(lab: Lab, options: Options, title: str, size: int, start: Callable[[Lab, int], list[int]]) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    allow_files(4 * size + 256)
    backends, driver, fleet = Backends(lab), Driver(lab), Fleet()
    driver.at_end(fleet.close)
    driver.run(fleet.add(start_processes(lab, 2)))
    driver.run(fleet.hand_over(PAIR, 1, 0))
    driver.run(asyncio.sleep(TRAILING_SECONDS))
    small = driver.run(_per_handoff(lab, backends, fleet, PAIR))
    driver.run(fleet.add(start(lab, size - 2)))
    driver.run(asyncio.sleep(TRAILING_SECONDS))

    result = Result(title, [])
    driver.run(_add_idle(result, backends, fleet))
    large = {shape: driver.run(_per_handoff(lab, backends, fleet, name)) for name, shape in _SHAPES.items()}
    for kind in _COUNTS:
        result.figures.append(Figure(f"{kind} per handoff", "fleet of 2", [small[kind]]))
        for shape, counts in large.items():
            result.figures.append(Figure(f"{kind} per handoff", f"fleet of {size:,}, {shape}", [counts[kind]]))
    for shape, counts in large.items():
        worst = max(_COUNTS, key=lambda kind: counts[kind] / small[kind])
        name = f"{worst} per handoff {shape}, {size:,} sidecars over 2"
        result.targets.append(Target(name, counts[worst] / small[worst], "at most", MOST_RATIO))
    for backend in ("Redis", "NATS"):
        result.figures += driver.run(_restart(lab, backends, fleet, backend))
    return result


async def _add_idle(result: Result, backends: Backends, fleet: Fleet) -> None:
    before, start = backends.totals(), time.monotonic()
    await asyncio.sleep(TICK_SECONDS)
    seconds, used = time.monotonic() - start, backends.since(before)
    result.figures += [Figure("idle, a second", it, [used[it] / seconds]) for it in (*_COUNTS, REDIS_CPU, NATS_CPU)]
    each = (used[REDIS] + used[TO_NATS]) / seconds / len(fleet)
    result.targets.append(Target(f"idle requests/s of each of {len(fleet):,}", each, "at most", MOST_REQUESTS_A_SECOND))


async def _per_handoff(lab: Lab, backends: Backends, fleet: Fleet, subscription: str) -> dict[str, float]:
    with monitoring_lines(lab.redis) as lines:
        before = backends.totals()
        await fleet.hand_over(subscription, HANDOFFS, PAUSE_SECONDS)
        await asyncio.sleep(TRAILING_SECONDS)
        used = backends.since(before)
    # A tick is the idle load: one request to each backend, and NATS's reply.
    ticks = count_ticks(lines)
    return {kind: (used[kind] - ticks) / HANDOFFS for kind in _COUNTS}


async def _restart(lab: Lab, backends: Backends, fleet: Fleet, backend: str) -> list[Figure]:
    server, of_other = (lab.redis, backends.of_nats) if backend == "Redis" else (lab.nats, backends.of_redis)
    before = Counter(of_other())  # the restarted server's own counters begin again at 0
    await asyncio.to_thread(server.stop)
    await asyncio.sleep(DOWN_SECONDS)
    await asyncio.to_thread(server.start)
    back = time.monotonic()
    seconds = await asyncio.to_thread(fleet.wait_until_ready) - back
    await asyncio.sleep(TRAILING_SECONDS)
    used = backends.since(before)
    await fleet.hand_over(POOL, 1, 0)
    metric = f"restart of {backend}"
    return [
        Figure(metric, "seconds until all are ready", [seconds]),
        *(Figure(metric, f"{kind} per sidecar", [used[kind] / len(fleet)]) for kind in (*_COUNTS, REDIS_KIB)),
        *(Figure(metric, kind, [used[kind]]) for kind in (REDIS_CPU, NATS_CPU)),
    ]
