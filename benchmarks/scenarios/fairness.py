"""What fair dispatch gives a small tenant, and what it costs.

`fair-wait`: How long a tenant's event waits behind another's backlog of 100,000, beside an empty queue with equally
busy workers.

Two fair queues have servers of their own and two sidecars each. One is filled up to 100,000 events of one tenant before
each slice. Each has 4 workers, who claim without waiting and then work for 20 to 60 ms at random. They do so after an
empty claim too, so both queues are asked equally often. A second tenant publishes one event at a time. Its wait runs
from just before the publish until a worker has it, and the target compares the means.

`fair-throughput`: The load of `throughput` on a fair subscription, with events that go round 100 tenants, beside a
plain one. Each round is three turns of a third of `--slice`.

`fair-claim`: The cost of a fair claim with 20,000 events queued for 10,000 tenants, beside as many for 2, by the method
of `backlog`.
"""

import asyncio
import random
from functools import partial
from statistics import mean, median

from benchmarks.agents.for_tenants import TENANTS
from benchmarks.agents.over_http import SUBSCRIPTION, TYPE
from benchmarks.contenders.sidecar import FairSidecar, Sidecar
from benchmarks.driver import Driver, publish_all
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import SHORT_SLICE, figures, interleave, ratios, summarise
from benchmarks.route import Slice
from benchmarks.scenarios.backlog import Queue
from benchmarks.stats import percentile
from benchmarks.workload import Load, now

BACKLOG, MOST_WAIT_RATIO = 100_000, 2
LEAST_THROUGHPUT_RATIO, TURNS_A_ROUND = 0.85, 3
FEW, MANY, MOST_CLAIM_RATIO = 2, 10_000, 1.3
WORKERS, WORK_SECONDS = 4, (0.02, 0.06)

_STARVED_SECONDS = 10


def wait(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    backlog = options.sized(BACKLOG, 1000)
    empty, full = "on an empty queue", f"behind {backlog:,}"
    entrants = {empty: _BusyWorkers(lab.another(), 0).measure, full: _BusyWorkers(lab, backlog).measure}
    slices = interleave(entrants, options.rounds, options.slice_seconds)
    ratio = Figure(f"mean, times that {empty}", full, ratios(slices[full], slices[empty], "mean"))
    return Result(
        "Another tenant's wait",
        [*figures(slices, {"mean": "mean, ms", "p95": "p95, ms"}), ratio],
        [Target(f"a tenant's wait {full} over that {empty}", ratio.median, "at most", MOST_WAIT_RATIO)],
    )


def throughput(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    load = Load(options.callers)
    routes = {it.name: it.start(lab, load) for it in (Sidecar(), FairSidecar())}
    for route in routes.values():
        route.wait_until_open()
    entrants = {name: partial(route.flood, load=load) for name, route in routes.items()}
    slices = interleave(entrants, options.rounds * TURNS_A_ROUND, options.slice_seconds * SHORT_SLICE)
    result = summarise(f"Fair among {TENANTS} tenants, {options.callers} callers", slices, {"rate": "handoffs/s"})
    ratio = median(ratios(slices[FairSidecar.name], slices[Sidecar.name], "rate"))
    result.targets.append(Target("fair throughput over plain", ratio, "at least", LEAST_THROUGHPUT_RATIO))
    return result


def claim(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    tenants = options.sized(MANY)
    few, many = (Queue(it, 2 * tenants, "tenant", n, fair={}) for it, n in ((lab.another(), FEW), (lab, tenants)))
    entrants = {queue.name: queue.measure for queue in (few, many)}
    slices = interleave(entrants, options.rounds, options.slice_seconds * SHORT_SLICE)
    ratio = Figure(f"mean, times that among {FEW}", many.name, ratios(slices[many.name], slices[few.name], "mean"))
    return Result(
        "A fair claim",
        [*figures(slices, {"mean": "mean, µs", "p50": "p50, µs"}), ratio],
        [Target(f"claim among {tenants:,} tenants over {FEW}", ratio.median, "at most", MOST_CLAIM_RATIO)],
    )


class _BusyWorkers:
    """They work as long after an empty claim as after a delivery, so they ask equally often whatever is queued."""

    def __init__(self, lab: Lab, backlog: int) -> None:
        self._backlog = backlog
        self._random = random.Random(0)
        self._arrivals: asyncio.Queue[int] = asyncio.Queue()
        self._driver = Driver(lab)
        self._producer, self._consumer = self._driver.start_sidecars(["producer", "consumer"])
        self._driver.run(self._consumer.call("PUT", SUBSCRIPTION, {"types": [TYPE], "fair": {}}))

    def measure(self, seconds: float) -> Slice:
        self._driver.run(self._top_up())
        waits = self._driver.run(self._time_waits(seconds), seconds)
        return Slice(len(waits), {"mean": mean(waits), "p95": percentile(waits, 95)}, {})

    async def _top_up(self) -> None:
        missing = self._backlog - (await self._consumer.call("GET", SUBSCRIPTION))["backlog"]
        await publish_all(self._producer, [{"type": TYPE, "tenant": "large"}] * missing)

    async def _time_waits(self, seconds: float) -> list[float]:
        timing = asyncio.create_task(self._publish_for(seconds))
        await asyncio.gather(*(self._work(timing) for _ in range(WORKERS)))
        return timing.result()

    async def _publish_for(self, seconds: float) -> list[float]:
        end = now() + seconds * 1e9
        waits: list[float] = []
        while not waits or now() < end:
            await asyncio.sleep(self._random.uniform(*WORK_SECONDS) / WORKERS)
            start = now()
            await self._producer.call("POST", "/v1/events", {"type": TYPE, "tenant": "small"})
            try:
                waits.append((await asyncio.wait_for(self._arrivals.get(), _STARVED_SECONDS) - start) / 1e6)
            except TimeoutError:
                raise BenchmarkError(f"The small tenant's event did not come in {_STARVED_SECONDS} s.") from None
        return waits

    async def _work(self, timing: "asyncio.Task[list[float]]") -> None:
        while not timing.done():
            deliveries = (await self._consumer.call("POST", f"{SUBSCRIPTION}/next"))["deliveries"]
            if deliveries and deliveries[0]["event"]["tenant"] == "small":
                self._arrivals.put_nowait(now())
            await asyncio.sleep(self._random.uniform(*WORK_SECONDS))
            for delivery in deliveries:
                await self._consumer.call("POST", f"/v1/deliveries/{delivery['id']}/ack")
