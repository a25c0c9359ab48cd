"""Whether an operation gets dearer in a namespace with ten times the backlog, subscriptions, runs and keys.

Nine operations in a namespace with ten times the usual backlog, subscriptions, runs and keys, beside the usual.
"""

import asyncio
import random
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count

from benchmarks.agents.over_http import SUBSCRIPTION, TYPE
from benchmarks.driver import Driver
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import interleave, ratios
from benchmarks.route import Slice
from benchmarks.stats import percentile
from benchmarks.workload import BATCH, FIRST_NUMBER, now, payload

# The usual amounts.
EVENTS, SUBSCRIPTIONS, RUNS, KEYS = 5000, 100, 500, 1000
# "No more", with room for the noise of short slices.
MOST_COST_RATIO = 1.2
SLICE_SHARE = 1 / 15
PAGE = 20

_DATA = payload(FIRST_NUMBER)
_FILLERS = 32

Operation = Callable[[], Awaitable[object]]


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    usual = _Namespace(lab.another(), options, 1)
    tenfold = _Namespace(lab, options, 10)
    amounts = f"{tenfold.events:,} events, {tenfold.subscriptions:,} subscriptions, {tenfold.runs:,} runs"
    result = Result(f"Ten times the usual: {amounts} and {tenfold.keys:,} keys", [])
    over = []
    for name in usual.operations:
        entrants = {"usual": partial(usual.measure, name), "tenfold": partial(tenfold.measure, name)}
        slices = interleave(entrants, options.rounds, options.slice_seconds * SLICE_SHARE)
        over.append(Figure(name, "times the usual", ratios(slices["tenfold"], slices["usual"], "p50")))
        for size, own in slices.items():
            result.figures.append(Figure(name, f"{size}, p50 µs", [one.values["p50"] for one in own]))
        result.figures.append(over[-1])
    worst = max(over, key=lambda figure: figure.median)
    result.targets.append(
        Target(f"tenfold over usual, at worst: {worst.metric}", worst.median, "at most", MOST_COST_RATIO)
    )
    return result


class _Namespace:
    """On servers of its own. The operations leave its backlog, subscriptions, open runs and keys as many as before."""

    def __init__(self, lab: Lab, options: Options, factor: int) -> None:
        self.events, self.subscriptions, self.runs, self.keys = (
            factor * options.sized(it, PAGE) for it in (EVENTS, SUBSCRIPTIONS, RUNS, KEYS)
        )
        self._ids = count()
        self._random = random.Random(0)
        self._driver = Driver(lab)
        self._call = self._driver.start_sidecars(["agent"])[0].call
        self._driver.run(self._fill())
        self.operations: dict[str, Operation] = {
            "publish, claim and ack": self._hand_over,
            "show the queue": partial(self._call, "GET", SUBSCRIPTION),
            "add and delete a subscription": self._subscribe,
            "list subscriptions": partial(self._call, "GET", f"/v1/subscriptions?limit={PAGE}"),
            "list runs": partial(self._call, "GET", f"/v1/runs?limit={PAGE}"),
            "submit and finish a run": self._finish_run,
            "write a key": lambda: self._call("PUT", self._any_key(), {"value": _DATA}),
            "read a key": lambda: self._call("GET", self._any_key()),
            "list keys": partial(self._call, "GET", f"/v1/state/memory?limit={PAGE}"),
        }

    def measure(self, name: str, seconds: float) -> Slice:
        async def repeat() -> Slice:
            end = now() + seconds * 1e9
            costs: list[float] = []
            while not costs or now() < end:
                start = now()
                await self.operations[name]()
                costs.append((now() - start) / 1e3)
            return Slice(len(costs), {"p50": percentile(costs, 50)}, {})

        return self._driver.run(repeat(), seconds)

    async def _fill(self) -> None:
        await self._call("PUT", SUBSCRIPTION, {"types": [TYPE]})
        for index in range(self.subscriptions - 1):
            await self._call("PUT", f"/v1/subscriptions/s{index}", {"types": [f"other.s{index}"]})
        for first in range(0, self.events, BATCH):
            await self._call("POST", "/v1/events", [{"type": TYPE, "data": _DATA}] * min(BATCH, self.events - first))
        runs = [("POST", "/v1/runs", {"tasks": {"only": {"to": "s0"}}})] * self.runs
        calls = iter(runs + [("PUT", f"/v1/state/memory/k{it}", {"value": _DATA}) for it in range(self.keys)])

        async def fill() -> None:
            for call in calls:
                await self._call(*call)

        await asyncio.gather(*(fill() for _ in range(_FILLERS)))

    def _any_key(self) -> str:
        return f"/v1/state/memory/k{self._random.randrange(self.keys)}"

    async def _hand_over(self) -> None:
        await self._call("POST", "/v1/events", {"type": TYPE, "data": _DATA})
        await self._take(SUBSCRIPTION)

    async def _subscribe(self) -> None:
        path = f"/v1/subscriptions/new{next(self._ids)}"
        await self._call("PUT", path, {"types": ["other.new"]})
        await self._call("DELETE", path)

    async def _finish_run(self) -> None:
        await self._call("POST", "/v1/runs", {"tasks": {"only": {"to": "s0"}}})
        await self._take("/v1/subscriptions/s0")

    async def _take(self, subscription: str) -> None:
        if not (deliveries := (await self._call("POST", f"{subscription}/next"))["deliveries"]):
            raise BenchmarkError(f"A claim from {subscription} came back empty.")
        await self._call("POST", f"/v1/deliveries/{deliveries[0]['id']}/ack")
