"""Whether a claim in per-subject order gets dearer as the queue grows.

The cost of a claim under `order: subject` with 100,000 events queued over 10,000 subjects, beside 100 over 10.

Each queue has its own NATS, Redis and two sidecars, and 10 events of 1 KiB for each subject. For a third of `--slice`,
one caller claims an event, acks it and publishes another of the same subject, which keeps the depth constant. Only the
claim is timed. The run fails if a claim is empty or out of its subject's order, or if the depth has changed.
"""

from statistics import mean

from benchmarks.agents.over_http import SUBSCRIPTION, TYPE
from benchmarks.driver import Driver
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import SHORT_SLICE, figures, interleave, ratios
from benchmarks.route import Slice
from benchmarks.stats import percentile
from benchmarks.workload import FIRST_NUMBER, now, payload
from sidecar.core.formats.limits import BATCH_ITEMS

MOST_COST_RATIO = 1.5
SHALLOW, DEEP = 100, 100_000
EVENTS_A_SUBJECT = 10


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    # Servers of its own, so that the short queue does not pay for the size of the long one's stores.
    other_lab = lab.another()
    shallow, deep = (
        Queue(it, depth, "subject", depth // EVENTS_A_SUBJECT, order="subject")
        for it, depth in ((other_lab, SHALLOW), (lab, DEEP))
    )
    entrants = {queue.name: queue.measure for queue in (shallow, deep)}
    slices = interleave(entrants, options.rounds, options.slice_seconds * SHORT_SLICE)
    ratio = Figure(
        f"mean, times that with {SHALLOW}", deep.name, ratios(slices[deep.name], slices[shallow.name], "mean")
    )
    return Result(
        "A claim with order: subject",
        [*figures(slices, {"mean": "mean, µs", "p50": "p50, µs"}), ratio],
        [Target(f"claim with {DEEP:,} queued over {SHALLOW}", ratio.median, "at most", MOST_COST_RATIO)],
    )


class Queue:
    """Keeps its depth: each event that is claimed is acked, and replaced by a new one of its subject or tenant."""

    def __init__(self, lab: Lab, depth: int, attribute: str, groups: int, **settings: object) -> None:
        self._depth = depth
        self._attribute = attribute
        self._groups = groups
        self.name = f"{depth:,} events, {groups:,} {attribute}s"
        # Event n is in group n modulo the number of groups. These are each group's next in line.
        self._due = list(range(groups))
        self._driver = Driver(lab)
        self._producer, self._consumer = self._driver.start_sidecars(["producer", "consumer"])
        self._driver.run(self._fill(settings))

    def measure(self, seconds: float) -> Slice:
        return self._driver.run(self._claim_for(seconds), seconds)

    async def _fill(self, settings: dict[str, object]) -> None:
        await self._consumer.call("PUT", SUBSCRIPTION, {"types": [TYPE], **settings})
        for first in range(0, self._depth, BATCH_ITEMS):
            numbers = range(first, min(first + BATCH_ITEMS, self._depth))
            await self._producer.call("POST", "/v1/events", list(map(self._event, numbers)))

    async def _claim_for(self, seconds: float) -> Slice:
        end = now() + seconds * 1e9
        costs: list[float] = []
        while not costs or now() < end:
            start = now()
            deliveries = (await self._consumer.call("POST", f"{SUBSCRIPTION}/next"))["deliveries"]
            costs.append((now() - start) / 1e3)
            if not deliveries:
                raise BenchmarkError(f"{self.name}: a claim came back empty.")
            number = int(deliveries[0]["event"]["id"])
            if number != self._due[number % self._groups]:
                raise BenchmarkError(f"{self.name}: event {number} came out of its {self._attribute}'s order.")
            self._due[number % self._groups] += self._groups
            await self._consumer.call("POST", f"/v1/deliveries/{deliveries[0]['id']}/ack")
            await self._producer.call("POST", "/v1/events", self._event(number + self._depth))
        if (backlog := (await self._consumer.call("GET", SUBSCRIPTION))["backlog"]) != self._depth:
            raise BenchmarkError(f"{self.name}: the backlog is {backlog}.")
        return Slice(len(costs), {"mean": mean(costs), "p50": percentile(costs, 50)}, {})

    def _event(self, number: int) -> dict[str, object]:
        group = f"s{number % self._groups}"
        return {"type": TYPE, "id": str(number), self._attribute: group, "data": payload(FIRST_NUMBER + number)}
