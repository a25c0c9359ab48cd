"""What many watchers ask of the backends when one change comes a minute, beside the same readers polling.

The readers of `watch` poll for a sixth of `--watch-seconds` and then watch for all of it, with one change in the middle
of each window. Counting starts once every reader has its first value, and counts are scaled to a minute.

- Redis requests but the tick: Every client command in Redis's `MONITOR` but the tick, including the write and any
  watchdog's checks. The target is judged on this figure.
- Redis ticks: The periodic script that each sidecar runs even when idle. A watcher's confirmation that it has missed
  nothing rides on it.
- All Redis requests: Both together, with its own percentage.
- NATS operations: All that the readers' sidecars send, with `PING` and `PONG`, counted by a relay in front of the
  server.

The sidecars start together and so tick nearly together. The pollers' short window can therefore hold too many or too
few ticks and NATS operations; their true rate of ticks is the watchers'. A shorter `--watch-seconds` overstates the
watchers' reads, since its one change is scaled up too.
"""

import asyncio
import time

from benchmarks.audience import POLLING, PROCESSES, READERS, WATCHING, Audience
from benchmarks.driver import Driver
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.monitor import count_ticks, monitoring_lines, request_times
from benchmarks.options import Options
from benchmarks.relay import Relay
from benchmarks.results import Figure, Result, Target
from benchmarks.wire import read_nats_operation

LEAST_PERCENT_FEWER = 95
# The pollers' rate is steady, so this share of the watchers' window is enough.
POLLING_SHARE = 1 / 6

_READS, _TICKS, _REDIS, _NATS = "Redis requests but the tick", "Redis ticks", "all Redis requests", "NATS operations"


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    driver = Driver(lab)
    nats = lab.cleanup.enter_context(Relay(lab.nats, read_nats_operation))
    audience = Audience(lab, driver, nats.url)
    windows = {POLLING: options.watch_seconds * POLLING_SHARE, WATCHING: options.watch_seconds}
    rates = {way: driver.run(_count(lab, nats, audience, way, it), it) for way, it in windows.items()}
    if not rates[POLLING][_READS]:
        raise BenchmarkError("Redis reported none of the pollers' reads.")

    result = Result(f"Backend requests of {READERS} sidecars in {PROCESSES} processes", [])
    for kind in (_READS, _TICKS, _REDIS, _NATS):
        for way, seconds in windows.items():
            result.figures.append(Figure(f"{kind}, a minute", f"{way}, over {seconds:.3g} s", [rates[way][kind]]))
    fewer = {kind: 100 * (1 - rates[WATCHING][kind] / rates[POLLING][kind]) for kind in (_READS, _REDIS)}
    result.figures += [Figure(f"{kind}, % fewer", WATCHING, [percent]) for kind, percent in fewer.items()]
    result.targets.append(Target(f"watchers' {_READS}, % fewer", fewer[_READS], "at least", LEAST_PERCENT_FEWER))
    return result


async def _count(lab: Lab, nats: Relay, audience: Audience, way: str, seconds: float) -> dict[str, float]:
    """Requests a minute, from a window with one change in it."""
    async with audience.reading(way):
        with monitoring_lines(lab.redis) as lines:
            nats.take_counts()
            start = time.monotonic()
            await asyncio.sleep(seconds / 2)
            await audience.change(way)
            await asyncio.sleep(start + seconds - time.monotonic())
            elapsed, operations = time.monotonic() - start, nats.take_counts().total()
    requests, ticks = len(request_times(lines)), count_ticks(lines)
    counts = {_READS: requests - ticks, _TICKS: ticks, _REDIS: requests, _NATS: operations}
    return {kind: count * 60 / elapsed for kind, count in counts.items()}
