"""What a step in a chain of tasks costs, beside a plain handoff between the same two agents.

Two agents, each with its own sidecar and subscription, take 10 steps in turn, one chain at a time, for a third of
`--slice`. The clock runs from just before the first post until the tenth ack has returned, and a step is a tenth of
that. In all three kinds, an agent gets each step by a long poll, and 1 KiB passes from step to step.

- A task in a chain starts with submitting the 10 tasks, and a step ends with an ack with a `result`.
- A handoff by an ack's emit starts with a publish, and a step ends with an ack that emits the next event.
- A handoff by ack, then publish, starts with a publish, and a step ends with an ack and then the next publish.

So a task's figure includes a tenth of creating and ending the run, and its announcements. The benchmark fails if a step
comes out of turn, or if a run is not `done` after its last ack.
"""

import asyncio
from collections.abc import Awaitable, Callable
from functools import partial
from itertools import count
from statistics import mean

from benchmarks.driver import Driver
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import SHORT_SLICE, figures, interleave, ratios
from benchmarks.route import Slice
from benchmarks.stats import percentile
from benchmarks.workload import FIRST_NUMBER, now, payload

MOST_COST_RATIO = 1.5
STEPS = 10
AGENTS = ("even", "odd")
WAIT_SECONDS = 30

TASK, EMIT, PUBLISH = "task in a chain", "handoff by an ack's emit", "handoff by ack, then publish"
_DATA = payload(FIRST_NUMBER)


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    pair = _Pair(lab)
    ways = {TASK: pair.chain, EMIT: pair.relay_by_emit, PUBLISH: pair.relay_by_publish}
    entrants = {name: partial(pair.measure, way) for name, way in ways.items()}
    slices = interleave(entrants, options.rounds, options.slice_seconds * SHORT_SLICE)
    over = [Figure("p50, a task over this", it, ratios(slices[TASK], slices[it], "p50")) for it in (EMIT, PUBLISH)]
    return Result(
        f"A step in a chain of {STEPS}",
        [*figures(slices, {"p50": "p50, µs a step", "mean": "mean, µs a step"}), *over],
        [Target("chain step over the faster plain handoff", max(it.median for it in over), "at most", MOST_COST_RATIO)],
    )


class _Pair:
    """Two agents, each with a sidecar and a subscription, that take the steps in turn.

    Each way of doing so takes an id for the whole chain, and returns how many nanoseconds it took.
    """

    def __init__(self, lab: Lab) -> None:
        self._driver = Driver(lab)
        self._clients = self._driver.start_sidecars(AGENTS)
        self._ids = map(str, count())
        for name, client in zip(AGENTS, self._clients, strict=True):
            self._driver.run(client.call("PUT", f"/v1/subscriptions/{name}", {"types": [f"step.{name}"]}))

    def measure(self, way: Callable[[str], Awaitable[int]], seconds: float) -> Slice:
        async def repeat() -> Slice:
            end = now() + seconds * 1e9
            costs: list[float] = []
            while not costs or now() < end:
                costs.append(await way(next(self._ids)) / STEPS / 1e3)
            return Slice(len(costs) * STEPS, {"mean": mean(costs), "p50": percentile(costs, 50)}, {})

        return self._driver.run(repeat(), seconds)

    async def chain(self, chain: str) -> int:
        tasks = {
            f"s{step}": {"to": AGENTS[step % 2], "subject": f"{chain}.{step}", "needs": [f"s{step - 1}"][:step]}
            for step in range(STEPS)
        }

        async def finish(step: int, ack: str) -> None:
            await self._clients[step % 2].call("POST", ack, {"result": _DATA} if step + 1 < STEPS else None)

        body = {"id": chain, "tasks": tasks | {"s0": tasks["s0"] | {"data": _DATA}}}
        took = await self._time(chain, "/v1/runs", body, finish)
        if (state := (await self._clients[1].call("GET", f"/v1/runs/{chain}"))["state"]) != "done":
            raise BenchmarkError(f"After its last ack, a chain is {state}.")
        return took

    async def relay_by_emit(self, chain: str) -> int:
        async def finish(step: int, ack: str) -> None:
            body = {"emit": [_event(chain, step + 1)]} if step + 1 < STEPS else None
            await self._clients[step % 2].call("POST", ack, body)

        return await self._time(chain, "/v1/events", _event(chain, 0), finish)

    async def relay_by_publish(self, chain: str) -> int:
        async def finish(step: int, ack: str) -> None:
            await self._clients[step % 2].call("POST", ack)
            if step + 1 < STEPS:
                await self._clients[step % 2].call("POST", "/v1/events", _event(chain, step + 1))

        return await self._time(chain, "/v1/events", _event(chain, 0), finish)

    async def _time(self, chain: str, path: str, body: object, finish: Callable[[int, str], Awaitable[None]]) -> int:
        """From just before the post that starts it until the last ack has returned."""

        async def work(agent: int) -> None:
            for step in range(agent, STEPS, 2):
                take = f"/v1/subscriptions/{AGENTS[agent]}/next?wait={WAIT_SECONDS}"
                deliveries = (await self._clients[agent].call("POST", take))["deliveries"]
                if [it["event"]["subject"] for it in deliveries] != [f"{chain}.{step}"]:
                    raise BenchmarkError(f"Step {step} of a chain did not come in its turn.")
                await finish(step, f"/v1/deliveries/{deliveries[0]['id']}/ack")

        start = now()
        await asyncio.gather(work(0), work(1), self._clients[1].call("POST", path, body))
        return now() - start


def _event(chain: str, step: int) -> dict[str, object]:
    return {"type": f"step.{AGENTS[step % 2]}", "subject": f"{chain}.{step}", "data": _DATA}
