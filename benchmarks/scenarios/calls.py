"""What an uncontended lease and a take cost, beside the cheapest call that a sidecar answers.

One aiohttp client calls one sidecar over keep-alive connections, for a third of `--slice`. The cost is the elapsed time
divided by the number of calls, so an acquire and its release count as two. It includes the client's own work, as the
baseline does. Each caller has a lease of its own. All take two dimensions from one budget that never runs out.

Each call is a script in Redis, which is written to its append-only file. With many callers, scripts travel together.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial

from benchmarks.agents.over_http import Client
from benchmarks.driver import Driver
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Figure, Result
from benchmarks.rounds import SHORT_SLICE, figures, interleave, ratios
from benchmarks.route import Slice
from benchmarks.workload import now

_BASELINE = "/livez"
_BUDGET = "/v1/budgets/bench"
_AMPLE = {"rate": 10**9, "per": 1}

# Given a client and the caller's number, it returns how many calls it made.
_Step = Callable[[Client, int], Awaitable[int]]


async def _probe(client: Client, caller: int) -> int:
    await client.call("GET", "/livez")
    return 1


async def _lease(client: Client, caller: int) -> int:
    grant = await client.call("POST", f"/v1/leases/{caller}", {"ttl": 30})
    if not (await client.call("POST", f"/v1/leases/{caller}/release", {"token": grant["token"]}))["released"]:
        raise BenchmarkError("A holder had lost its lease.")
    return 2


async def _take(client: Client, caller: int) -> int:
    await client.call("POST", f"{_BUDGET}/take", {"cost": {"requests": 1, "tokens": 1200}})
    return 1


_STEPS: dict[str, _Step] = {_BASELINE: _probe, "acquire and release": _lease, "take": _take}


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    driver = Driver(lab)
    (client,) = driver.start_sidecars(["caller"])
    driver.run(client.call("PUT", _BUDGET, {"limits": {"requests": _AMPLE, "tokens": _AMPLE}}))

    def timed(step: _Step, callers: int, seconds: float) -> Slice:
        return driver.run(_repeat(client, step, callers, seconds), seconds)

    result = Result("Uncontended leases and takes", [])
    for callers in sorted({1, options.callers}):
        load = "one at a time" if callers == 1 else f"{callers} callers"
        entrants = {name: partial(timed, step, callers) for name, step in _STEPS.items()}
        slices = interleave(entrants, options.rounds, options.slice_seconds * SHORT_SLICE)
        result.figures += figures(slices, {"cost": f"{load}: µs per call"})
        baseline = slices.pop(_BASELINE)
        for name, own in slices.items():
            ratio = Figure(f"{load}: times {_BASELINE}", name, ratios(own, baseline, "cost"))
            result.figures.append(ratio)
    return result


async def _repeat(client: Client, step: _Step, callers: int, seconds: float) -> Slice:
    start = now()

    async def call(caller: int) -> int:
        calls = 0
        while not calls or now() - start < seconds * 1e9:
            calls += await step(client, caller)
        return calls

    calls = sum(await asyncio.gather(*map(call, range(callers))))
    return Slice(calls, {"cost": (now() - start) / 1e3 / calls}, {})
