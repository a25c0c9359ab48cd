"""What a search by label costs among a hundred times as many runs.

Searches by label among 1,000 and among 100,000 runs. The target compares the quickest of each. Two common labels that
never meet are shown, and left out of the target.
"""

from benchmarks.agents.over_http import Client
from benchmarks.driver import Driver, Request, call_all
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Figure, Result, Target
from benchmarks.workload import now

FEW, MANY = 1000, 100_000
MOST_COST_RATIO = 1.5

_CALLERS, _SECONDS, _PAGE = 64, 1, 20
_WORST = "two common labels that never meet"
# Each search, and how many runs it finds.
_SEARCHES = {
    "a label of one run": ("label=order:0", 1),
    "a label of all runs": ("label=env:prod", _PAGE),
    "both": ("label=env:prod&label=order:0", 1),
    "a label of all runs, and a rare state": ("label=env:prod&state=cancelled", 1),
    _WORST: ("label=odd:yes&label=even:yes", 0),
}


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    driver = Driver(lab)
    (client,) = driver.start_sidecars(["agent"])
    result, costs, made = Result("A search among many runs", []), [], 0
    for total in (FEW, options.sized(MANY, FEW)):
        for first in range(made, total, FEW):
            driver.run(call_all(client, map(_submission, range(first, min(first + FEW, total))), _CALLERS))
        made = total
        driver.run(client.call("POST", "/v1/runs/r0/cancel"))
        costs.append({name: driver.run(_time(client, *search)) for name, search in _SEARCHES.items()})
        title = f"ms among {total:,} runs"
        result.figures += [Figure(title, name, values) for name, values in costs[-1].items()]
    # The two sizes are minutes apart, and whatever else runs on the machine can only add to a time.
    ratio = max(min(costs[1][name]) / min(costs[0][name]) for name in _SEARCHES if name != _WORST)
    result.targets.append(Target(f"a search among {made:,} runs over {FEW:,}", ratio, "at most", MOST_COST_RATIO))
    return result


def _submission(number: int) -> Request:
    labels = {"env": "prod", "order": str(number), "odd" if number % 2 else "even": "yes"}
    return "POST", "/v1/runs", {"id": f"r{number}", "labels": labels, "tasks": {"a": {"to": "nobody"}}}


async def _time(client: Client, query: str, expected: int) -> list[float]:
    times, end = [], now() + _SECONDS * 1e9
    while (start := now()) < end:
        page = await client.call("GET", f"/v1/runs?limit={_PAGE}&{query}")
        times.append((now() - start) / 1e6)
        if len(page["runs"]) != expected:
            raise BenchmarkError(f"{query} found {len(page['runs'])} runs, not {expected}.")
    return times
