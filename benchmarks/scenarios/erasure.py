"""Whether the time of an erasure grows in step with what there is to erase.

The time to erase a tenant with 10,000 events, beside one with 2,000.

Each size has fresh servers and one sidecar, and runs once. Two tenants have as many events of 1 KiB, in turn, in one
fair queue, and a run for every 50. The clock runs from the request until the erasure of one is `done`. Meanwhile the
other publishes an event that no queue takes, with pauses of 20 ms. Growth counts as linear if an event takes at most
1.2 times as long at the full size. The run fails if the erasure counts too little, or if the backlog that is left is
not the other tenant's.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any

from benchmarks.agents.over_http import NAME, SUBSCRIPTION, TYPE, Client
from benchmarks.driver import Driver, call_all, publish_all
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.processes import cpu_seconds
from benchmarks.results import Figure, Result, Target
from benchmarks.stats import percentile
from benchmarks.workload import FIRST_NUMBER, now, payload

EVENTS, EVENTS_A_RUN = 10_000, 50
TIMES, MOST_GROWTH = 5, 1.2

_CALLERS = 32
_PAUSE_SECONDS = 0.02


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    full = options.sized(EVENTS, TIMES * EVENTS_A_RUN)
    result, each = Result("An erasure of one of two tenants", []), []
    for own, events in ((lab.another(), full // TIMES), (lab, full)):
        driver, runs = Driver(own), events // EVENTS_A_RUN
        (client,) = driver.start_sidecars(["operator"])
        driver.run(_fill(client, events))
        pids = {"the sidecar": own.children[0].pid, "Redis": own.redis.pid, "NATS": own.nats.pid}
        cpu, start = {name: cpu_seconds(pid) for name, pid in pids.items()}, now()
        publishes = driver.run(_publish_during(client, erase(client, "leaving", events=events, runs=runs)))
        seconds = (now() - start) / 1e9
        values = {"seconds": seconds, "a publish meanwhile: p95, ms": percentile(publishes, 95)}
        values |= {f"CPU µs an event, {it}": (cpu_seconds(pids[it]) - cpu[it]) / events * 1e6 for it in pids}
        result.figures += [Figure(metric, f"{events:,} events", [value]) for metric, value in values.items()]
        each.append(seconds / events)
        if (left := driver.run(client.call("GET", SUBSCRIPTION))["backlog"]) != events + runs:
            raise BenchmarkError(f"The erasure left a backlog of {left:,}, which is not the other tenant's.")
    name = f"time to erase an event among {full:,} over {full // TIMES:,}"
    result.targets.append(Target(name, each[1] / each[0], "at most", MOST_GROWTH))
    return result


async def erase(client: Client, tenant: str, **least: int) -> None:
    """`least` has what it must count."""
    erasure: Any = await client.call("POST", "/v1/erasures", {"tenant": tenant})
    while erasure["state"] != "done":
        erasure = await client.call("GET", f"/v1/erasures/{erasure['id']}?wait=60")
    if any(erasure["counts"][what] < count for what, count in least.items()):
        raise BenchmarkError(f"An erasure of at least {least} counted {erasure['counts']}.")


async def _publish_during(client: Client, work: Coroutine[Any, Any, None]) -> list[float]:
    """How many milliseconds each publish of the other tenant took."""
    task, times = asyncio.create_task(work), []
    while not task.done():
        start = now()
        await client.call("POST", "/v1/events", {"type": "bench.unwanted", "tenant": "staying"})
        times.append((now() - start) / 1e6)
        await asyncio.wait([task], timeout=_PAUSE_SECONDS)
    task.result()
    return times


async def _fill(client: Client, events: int) -> None:
    tenants, task = ("leaving", "staying"), {"to": NAME}
    await client.call("PUT", SUBSCRIPTION, {"types": [TYPE], "fair": {}})
    runs = (("POST", "/v1/runs", {"tenant": it, "tasks": {"only": task}}) for it in tenants * (events // EVENTS_A_RUN))
    await call_all(client, runs, _CALLERS)
    await publish_all(client, [{"type": TYPE, "tenant": it, "data": payload(FIRST_NUMBER)} for it in tenants] * events)
