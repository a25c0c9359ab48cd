"""Whether a fan-out and join grows in proportion to its tasks, and how long its scripts hold Redis.

A fan-out and join of 10,000 tasks from submit to end, beside one of 1,000. Also the longest script in Redis.

A size counts the join, which needs all the other tasks. One sidecar takes the submission. At another, `--batch-callers`
callers take and ack up to 100 tasks at a time, each with a number as its result. The clock runs from just before the
submission until that and the join's ack have returned. After a warm-up, the two sizes take turns for `--rounds`, but at
most 3. The benchmark fails unless each task is delivered once and the join has every result.

The longest script is the longest entry in Redis's `SLOWLOG` in any round: from submit to end, while the whole run is
shown, and while one more run of 10,000 is queued with no agent and then cancelled. `SLOWLOG` counts elapsed time, so a
busy machine inflates it. Nothing under 0.2 ms is recorded.
"""

import asyncio
from itertools import count

from benchmarks.driver import Driver
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Figure, Result, Target
from benchmarks.slowlog import MOST_SCRIPT_MS, SlowLog
from benchmarks.workload import BATCH, now

MOST_TIME_RATIO = 12
SMALL, LARGE = 1_000, 10_000
MOST_ROUNDS = 3
WAIT_SECONDS = 60
POLL_SECONDS = 0.05


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    driver = Driver(lab)
    fan, slowlog = _Fan(driver, options.batch_callers), SlowLog(lab)
    driver.run(fan.work_off(SMALL))  # the warm-up
    seconds: dict[int, list[float]] = {SMALL: [], LARGE: []}
    for number in range(min(options.rounds, MOST_ROUNDS)):
        for size in sorted(seconds, reverse=number % 2 == 1):
            with slowlog.watching(f"{size:,} tasks, submit to end"):
                seconds[size].append(driver.run(fan.work_off(size)))
            with slowlog.watching(f"{size:,} tasks, show"):
                driver.run(fan.check_done(size))
    with slowlog.watching(f"{LARGE:,} tasks, submit with no agent"):
        driver.run(fan.queue(LARGE))
    with slowlog.watching(f"{LARGE:,} tasks, cancel"):
        driver.run(fan.cancel())

    paired = [large / small for large, small in zip(seconds[LARGE], seconds[SMALL], strict=True)]
    ratio = Figure(f"times that of {SMALL:,}", f"{LARGE:,} tasks", paired)
    times = [Figure("submit to end, s", f"{size:,} tasks", values) for size, values in seconds.items()]
    holds = [Figure("longest script, ms", phase, values) for phase, values in slowlog.longest_ms.items()]
    longest = max(value for figure in holds for value in figure.values)
    return Result(
        "A fan-out and join",
        [*times, ratio, *holds],
        [
            Target(f"fan-out of {LARGE:,} over {SMALL:,}", ratio.median, "at most", MOST_TIME_RATIO),
            Target("longest script in a fan-out, ms", longest, "at most", MOST_SCRIPT_MS),
        ],
    )


class _Fan:
    """One run at a time. Its size counts the join, which needs all the other tasks."""

    def __init__(self, driver: Driver, callers: int) -> None:
        self._client, self._worker = driver.start_sidecars(["client", "worker"])
        self._callers = callers
        self._ids = map(str, count())
        self._id = ""
        for name in ("part", "join"):
            driver.run(self._worker.call("PUT", f"/v1/subscriptions/{name}", {}))

    async def work_off(self, size: int) -> float:
        """Seconds from just before the submission until the join's ack has returned."""
        body, start = self._new_run(size), now()
        worked: list[int] = []
        callers = [asyncio.create_task(self._work(worked, size - 1)) for _ in range(self._callers)]
        whole = asyncio.gather(self._client.call("POST", "/v1/runs", body), self._join(size - 1))
        try:
            # The callers end only by failing.
            for first in (await asyncio.wait([whole, *callers], return_when=asyncio.FIRST_COMPLETED))[0]:
                first.result()
            took = (now() - start) / 1e9
        finally:
            for pending in (whole, *callers):
                pending.cancel()
            await asyncio.gather(whole, *callers, return_exceptions=True)
        if sorted(worked) != list(range(size - 1)):
            raise BenchmarkError(f"{size - 1:,} tasks were not each delivered once: {len(worked):,} deliveries.")
        return took

    async def check_done(self, size: int) -> None:
        run = await self._client.call("GET", f"/v1/runs/{self._id}")
        if (run["state"], run["counts"]["done"]) != ("done", size):
            raise BenchmarkError(f"After its join, a run is {run['state']}: {run['counts']}")

    async def queue(self, size: int) -> None:
        await self._client.call("POST", "/v1/runs", self._new_run(size))
        for _ in range(int(WAIT_SECONDS / POLL_SECONDS)):
            state = await self._client.call("GET", "/v1/subscriptions/part")
            if state["backlog"] + state["in_flight"] == size - 1:
                return
            await asyncio.sleep(POLL_SECONDS)
        raise BenchmarkError(f"A run's tasks were not all queued in {WAIT_SECONDS} s.")

    async def cancel(self) -> None:
        if (state := (await self._client.call("POST", f"/v1/runs/{self._id}/cancel"))["state"]) != "cancelled":
            raise BenchmarkError(f"After a cancel, a run is {state}.")

    def _new_run(self, size: int) -> dict[str, object]:
        self._id = next(self._ids)
        parts = {f"part-{number}": {"to": "part", "data": number} for number in range(size - 1)}
        return {"id": self._id, "tasks": {**parts, "join": {"to": "join", "needs": list(parts)}}}

    async def _work(self, worked: list[int], parts: int) -> None:
        take = f"/v1/subscriptions/part/next?wait={WAIT_SECONDS}&max={BATCH}"
        while deliveries := (await self._worker.call("POST", take))["deliveries"]:
            worked += [it["event"]["data"] for it in deliveries]
            acks = [{"id": it["id"], "result": it["event"]["data"]} for it in deliveries]
            replies = (await self._worker.call("POST", "/v1/acks", acks))["acks"]
            if refused := [reply for reply in replies if reply["status"] != 200]:
                raise BenchmarkError(f"An ack was refused: {refused[0]}")
        raise BenchmarkError(f"After {len(worked):,} of {parts:,} tasks, nothing came for {WAIT_SECONDS} s.")

    async def _join(self, parts: int) -> None:
        take = f"/v1/subscriptions/join/next?wait={2 * WAIT_SECONDS}"
        deliveries = (await self._worker.call("POST", take))["deliveries"]
        if not deliveries or sorted(deliveries[0]["results"].values()) != list(range(parts)):
            raise BenchmarkError("The join did not come with every task's result.")
        await self._worker.call("POST", f"/v1/deliveries/{deliveries[0]['id']}/ack")
