"""How soon many watchers see a change, beside the same readers polling.

How soon 50 watching sidecars' readers see a change, beside the same readers polling every 500 ms.

Each of 50 readers has a sidecar on default settings, with its own port and backend connections. The sidecars are
`Daemon` instances in two processes, because starting 50 processes takes too long on a small machine. So they queue
behind each other on two event loops, and the kernel switches between fewer processes than it would for 50.

The readers watch a push space over SSE, or poll a key of a pull space every 500 ms with evenly spread phases. The two
ways take turns. A slice is two changes of 1 KiB through another sidecar, whatever `--slice` is, so it has 100 delays.
Each runs from just before the write until a reader has the value. The run fails unless every reader sees every change.
"""

import asyncio
import random
from functools import partial

from benchmarks.audience import POLL_SECONDS, POLLING, PROCESSES, READERS, WATCHING, Audience
from benchmarks.driver import Driver
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import figures, interleave, ratios
from benchmarks.route import Slice
from benchmarks.stats import percentile

LEAST_TIMES_SOONER = 10
CHANGES_A_SLICE = 2


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    driver = Driver(lab)
    audience = Audience(lab, driver, lab.nats.url)

    def timed(way: str, _seconds: float) -> Slice:
        return driver.run(_time_changes(audience, way))

    slices = interleave({way: partial(timed, way) for way in (WATCHING, POLLING)}, options.rounds, 0)
    sooner = Figure("times sooner at p95", WATCHING, ratios(slices[POLLING], slices[WATCHING], "p95"))
    return Result(
        f"Change to visible, at {READERS} sidecars in {PROCESSES} processes",
        [*figures(slices, {"p50": "p50 ms", "p95": "p95 ms"}), sooner],
        [Target("watchers see a change, times sooner at p95", sooner.median, "at least", LEAST_TIMES_SOONER)],
    )


async def _time_changes(audience: Audience, way: str) -> Slice:
    delays: list[float] = []
    async with audience.reading(way):
        for _ in range(CHANGES_A_SLICE):
            # The last reader has only just seen the previous change, and the next must not be in step with its poll.
            await asyncio.sleep(random.uniform(0.05, 0.25) * POLL_SECONDS)
            delays += await audience.change(way)
    return Slice(len(delays), {f"p{rank}": percentile(delays, rank) for rank in (50, 95)}, {})
