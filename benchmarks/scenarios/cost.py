"""What pricing and two caps add to a call, beside what a budget adds in the release, which has neither.

What pricing and two caps add to a proxied call, beside what a budget adds. Whether a sidecar that proxies nothing loads
the price table.

The stand-in and the calls are those of `proxy`, for a model with a list price. Each round has three turns of a ninth of
`--slice`. A capped call names a run with a cap, whose tenant has one too. The peer is the latest release, which prices
nothing, so that pricing is not hidden in the baseline. Each figure is a difference of p50s:

- A budget: the release with a budget, less the release without.
- Pricing and two caps, to a call with a budget: a capped call with a budget, less the release with a budget.
- The same, to a call without: a capped call, less the release without.

Before its first proxied call, the sidecar sets both caps, takes a tool's cost and reports usage, and then lists its
modules. The run fails unless the price table is among them after the calls, and every capped call was charged to the
run.

Pricing and caps share the budget's two round trips, but reserving, settling and counting take about as much CPU as the
budget does. No function has much of it.
"""

import asyncio
from collections import Counter
from functools import partial

from benchmarks.agents.over_http import SUBSCRIPTION, TYPE, Client
from benchmarks.chat_provider import PATH, REPLY
from benchmarks.daemons import Daemon
from benchmarks.driver import Driver, take
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.processes import START_SECONDS, cpu_seconds, rss_mib
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import SHORT_SLICE, figures, interleave
from benchmarks.route import Slice
from benchmarks.scenarios import proxy
from tests.release.releases import RELEASES

MOST_SHARE, TURNS_A_ROUND = 0.5, 3
MODEL, RUN, TENANT, AMPLE_DOLLARS = "gpt-4o", "capped", "customer", 100_000

_BARE, _BUDGET = "the release", "the release, with a budget"
_CAPS, _BOTH = "priced, with two caps", "priced, with two caps and a budget"
_TABLE = "genai_prices"


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    driver, provider = Driver(lab), proxy.start_provider(lab)
    ours = proxy.start_sidecar(lab, provider, module=["benchmarks.agents.listing_serve"])
    released = proxy.start_sidecar(lab, provider, tree=RELEASES[-1].tree, namespace="released")
    (client,) = driver.connect([ours])
    driver.run(_set_caps(client))
    unused, before = _table_modules(ours), rss_mib(ours.child.pid)

    nobody, payer = (driver.run(proxy.connect(it)) for it in ({}, {"Sidecar-Run": RUN}))
    driver.at_end(nobody.close)
    driver.at_end(payer.close)
    ways = {
        _BARE: (released, nobody, "free"),
        _BUDGET: (released, nobody, "metered"),
        "priced": (ours, nobody, "free"),
        "priced, with a budget": (ours, nobody, "metered"),
        _CAPS: (ours, payer, "free"),
        _BOTH: (ours, payer, "metered"),
    }
    ask, calls = proxy.chat_request(False, model=MODEL), Counter[str]()

    def timed(name: str, seconds: float) -> Slice:
        daemon, session, path = ways[name]
        pids = {"sidecar": daemon.child.pid, "Redis": lab.redis.pid}
        cpu = {role: cpu_seconds(pid) for role, pid in pids.items()}
        one = driver.run(proxy.repeat(session, f"{daemon.url}/v1/proxy/{path}{PATH}", ask, False, REPLY, seconds))
        calls[name] += one.count
        return Slice(one.count, one.values, {role: cpu_seconds(pid) - cpu[role] for role, pid in pids.items()})

    entrants = {name: partial(timed, name) for name in ways}
    slices = interleave(entrants, options.rounds * TURNS_A_ROUND, options.slice_seconds * SHORT_SLICE / TURNS_A_ROUND)
    driver.run(_check_charges(client, calls[_CAPS] + calls[_BOTH]))
    if not _table_modules(ours):
        raise BenchmarkError(f"Calls were priced without {_TABLE}, so its absence before them shows nothing.")

    def added(what: str, name: str, baseline: str) -> Figure:
        pairs = zip(slices[name], slices[baseline], strict=True)
        return Figure("ms added", what, [our.values["p50"] - their.values["p50"] for our, their in pairs])

    result = Result("Pricing and caps", figures(slices, {"p50": "a call: p50 in ms"}))
    for role in ("sidecar", "Redis"):
        for name, own in slices.items():
            each = sum(it.cpu_seconds[role] for it in own) / sum(it.count for it in own)
            result.figures.append(Figure(f"CPU µs a call: {role}", name, [each * 1e6]))
    budget = added("a budget", _BUDGET, _BARE)
    result.figures.append(budget)
    for where, name, baseline in (("with", _BOTH, _BUDGET), ("without", _CAPS, _BARE)):
        caps = added(f"pricing and two caps, to a call {where} a budget", name, baseline)
        result.figures.append(caps)
        # Where noise hides what a budget adds, there is no verdict of "met".
        share = caps.median / budget.median if budget.median > 0 else float("inf")
        result.targets.append(Target(f"{caps.subject}, over what a budget adds", share, "at most", MOST_SHARE))
    sizes = {"before its first proxied call": before, "after its last": rss_mib(ours.child.pid)}
    result.figures += [Figure("RSS, MiB", when, [size]) for when, size in sizes.items()]
    result.targets.append(Target("modules of the price table in a sidecar that proxies nothing", unused, "at most", 0))
    return result


def _table_modules(daemon: Daemon) -> int:
    return sum(name.partition(".")[0] == _TABLE for name in daemon.child.ask({}, START_SECONDS))


async def _set_caps(client: Client) -> None:
    """Also uses what there is of cost without the proxy: a tool's cost, and the report of usage."""
    await client.call("PUT", SUBSCRIPTION, {"types": [TYPE]})
    await client.call("PUT", f"/v1/tenants/{TENANT}", {"max_cost": {"usd": AMPLE_DOLLARS, "per": "month"}})
    tasks = {"only": {"manual": True}}
    await client.call("POST", "/v1/runs", {"id": RUN, "tenant": TENANT, "max_cost": AMPLE_DOLLARS, "tasks": tasks})
    await client.call("POST", "/v1/events", {"type": TYPE})
    (delivery,) = await take(client, SUBSCRIPTION, 1)
    await client.call("POST", f"/v1/deliveries/{delivery['id']}/usage", {"usd": 0.01})
    await client.call("POST", f"/v1/deliveries/{delivery['id']}/ack")
    await client.call("GET", "/v1/usage")


async def _check_charges(client: Client, calls: int) -> None:
    await asyncio.sleep(0.5)  # the last call is settled after its reply
    usage = (await client.call("GET", f"/v1/runs/{RUN}"))["usage"]
    if (usage["calls"], usage["unpriced_calls"]) != (calls, 0) or not usage["usd"]:
        raise BenchmarkError(f"After {calls} calls, the run has the usage {usage}.")
