"""The same pipeline with long polls, and with agents that poll.

A pipeline of 10 agents with long polls, beside the same with agents that poll every 500 ms and every 5 s.

The three pipelines run at the same time, each with 10 sidecar processes and servers of its own. Eleven items enter
evenly over 5 s, and each agent's ack emits the next step. A poller asks again at once for as long as it gets work, and
neighbours' phases cover the period evenly. Requests are Redis scripts and messages to NATS, by the servers' own
counters: first for one idle tick, and then until the slowest pipeline is done.
"""

import asyncio
import time
from itertools import pairwise
from statistics import mean

from benchmarks.backends import REDIS, TO_NATS, Backends
from benchmarks.driver import Driver
from benchmarks.fleet import start_processes
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.pipeline import AGENTS, Pipeline
from benchmarks.results import Figure, Result
from benchmarks.scenarios.idle import TICK_SECONDS
from benchmarks.stats import percentile

PERIODS = {"push": None, "poll every 500 ms": 0.5, "poll every 5 s": 5.0}
# The items enter evenly over the longest period, and fall evenly within the shorter one too.
ITEMS, ENTRY_SECONDS = 11, 5.0
SETTLE_SECONDS = 3

END_TO_END, P95 = "end to end, mean ms", "handoff, p95 ms"
BUSY, IDLE = "backend requests until the slowest is done", "backend requests a minute, idle"


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    labs = {way: lab.another() for way in PERIODS}
    backends = {way: Backends(it) for way, it in labs.items()}
    pipelines = {way: Pipeline(start_processes(labs[way], AGENTS), period) for way, period in PERIODS.items()}
    driver = Driver(lab)
    for pipeline in pipelines.values():
        driver.at_end(pipeline.close)
        driver.run(pipeline.start())

    def requests() -> dict[str, int]:
        totals = {way: it.totals() for way, it in backends.items()}
        return {way: it[REDIS] + it[TO_NATS] for way, it in totals.items()}

    driver.run(asyncio.sleep(SETTLE_SECONDS))
    at_first, start = requests(), time.monotonic()
    driver.run(asyncio.sleep(TICK_SECONDS))
    after_idling, idled = requests(), time.monotonic()
    driver.run(_carry(list(pipelines.values())))
    at_last, seconds = requests(), time.monotonic() - idled

    values = {}
    for way, pipeline in pipelines.items():
        items = pipeline.moments.values()
        values[way] = {
            END_TO_END: mean(moments[-1] - moments[0] for moments in items) * 1000,
            P95: percentile([later - earlier for it in items for earlier, later in pairwise(it)], 95) * 1000,
            BUSY: at_last[way] - after_idling[way],
            IDLE: (after_idling[way] - at_first[way]) * 60 / (idled - start),
        }
    figures = [Figure(metric, way, [values[way][metric]]) for metric in (END_TO_END, P95, BUSY, IDLE) for way in values]
    return Result(f"Push against polling: {ITEMS} items through {AGENTS} agents, all done in {seconds:.0f} s", figures)


async def _carry(pipelines: list[Pipeline]) -> None:
    start, gap = time.monotonic(), ENTRY_SECONDS / ITEMS
    # Staggered, so that the pipelines do not all work in the same instant.
    await asyncio.gather(
        *(
            pipeline.carry([start + gap * (item + index / len(pipelines)) for item in range(ITEMS)])
            for index, pipeline in enumerate(pipelines)
        )
    )
