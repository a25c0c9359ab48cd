"""How long one script holds Redis, for the largest legal requests and in a namespace of ten times the usual size.

`scripts`: The longest script in Redis's `SLOWLOG`, for the largest legal requests, for the limits of steps, and with
ten times the usual backlog, subscriptions and keys. Each phase runs twice and the lower figure counts, since other load
can only add to it.

`journal-scripts`: `scripts` with `journal` durability.

The tasks that an ack adds are stored by the ack's own script, since every release that reads format 1 must find them
whole at once. That takes about 10 µs a task and 7 ms a megabyte. A run that is submitted is sent ahead in pieces. The
journal copies each write once more, so with it both pass the target at 16 MB, and so does an ack of 5,000 tasks.
"""

import asyncio
from collections.abc import Awaitable, Callable, Iterable
from itertools import count
from typing import Any

from benchmarks.driver import Driver, Request, call_all, take
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab, allow_files
from benchmarks.options import Options
from benchmarks.results import Figure, Result, Target
from benchmarks.scenarios import tenfold
from benchmarks.slowlog import MOST_SCRIPT_MS, SlowLog

MOST_ROUNDS = 2
# The API's limits.
BATCH, PERMITS, TASKS, STEPS, RESULT_BYTES = 500, 1000, 10_000, 10_000, 16 * 2**20
LARGE_VALUE, LARGE_VALUES = "x" * 500_000, 32

_CALLERS = 32
_POLL_SECONDS = 0.05


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    allow_files(options.sized(PERMITS) + 256)
    driver = Driver(lab)
    return longest(lab, options, driver, _Work(driver, options), "script")


def longest(lab: Lab, options: Options, driver: Driver, work: "Work", what: str) -> Result:
    slowlog = SlowLog(lab)
    for _ in range(min(options.rounds, MOST_ROUNDS)):
        work.begin_round()
        for phase, step in work.phases.items():
            with slowlog.watching(phase):
                driver.run(step())
    # Whatever else runs on the machine can only add to a script's time.
    least = {phase: min(values) for phase, values in slowlog.longest_ms.items()}
    worst = max(least, key=least.__getitem__)
    suffix = " with the journal" if lab.durability == "journal" else ""
    return Result(
        f"The longest {what}{suffix}",
        [Figure("longest script, ms", phase, [value]) for phase, value in least.items()],
        [Target(f"longest {what}{suffix}, ms: {worst}", least[worst], "at most", MOST_SCRIPT_MS)],
    )


def with_journal(lab: Lab, options: Options) -> Result | None:
    lab.durability = "journal"
    return run(lab, options)


class Work:
    """The phases of a round build on each other. A round has names of its own."""

    phases: dict[str, Callable[[], Any]]

    def __init__(self, driver: Driver) -> None:
        (self._client,) = driver.start_sidecars(["agent"])
        self._call = self._client.call
        self._rounds = count()
        self._name = ""

    def begin_round(self) -> None:
        self._name = f"r{next(self._rounds)}"

    async def _all(self, requests: Iterable[Request]) -> None:
        await call_all(self._client, requests, _CALLERS)

    async def _until(self, path: str, holds: Callable[[Any], object]) -> None:
        while not holds(await self._call("GET", path)):
            await asyncio.sleep(_POLL_SECONDS)

    async def _read_pages(self, path: str) -> None:
        page = await self._call("GET", f"{path}?limit={BATCH}")
        while page["cursor"]:
            page = await self._call("GET", f"{path}?limit={BATCH}&cursor={page['cursor']}")

    def _queue(self, suffix: object = "main") -> str:
        return f"/v1/subscriptions/{self._name}-{suffix}"

    async def _publish(self, kind: str, number: int) -> None:
        events = [{"type": f"{self._name}.{kind}", "subject": str(it)} for it in range(number)]
        for first in range(0, number, BATCH):
            await self._call("POST", "/v1/events", events[first : first + BATCH])

    async def _take(self, queue: str, number: int, options: str = "") -> list[Any]:
        return await take(self._client, queue, number, options)

    async def _begin_work(self, suffix: str, number: int = 1) -> list[str]:
        """The paths of that many deliveries."""
        await self._call("PUT", self._queue(suffix), {"types": [f"{self._name}.{suffix}"], "max_in_flight": 10**6})
        await self._publish(suffix, number)
        return [f"/v1/deliveries/{it['id']}" for it in await self._take(self._queue(suffix), number)]


class _Work(Work):
    def __init__(self, driver: Driver, options: Options) -> None:
        super().__init__(driver)
        self._events, self._subscriptions, self._keys = (
            options.sized(10 * it, BATCH // 5) for it in (tenfold.EVENTS, tenfold.SUBSCRIPTIONS, tenfold.KEYS)
        )
        self._permits, self._tasks = options.sized(PERMITS, 2), options.sized(TASKS, 2 * BATCH)
        self._steps = options.sized(STEPS, BATCH)
        self.phases = {
            f"create {self._subscriptions:,} subscriptions on one type": self._subscribe,
            "publish 40 events to all of them, and 500 to 60": self._publish_widely,
            "list them, and read the signals": self._list_subscriptions,
            "delete them": self._unsubscribe,
            f"publish {self._events:,} events, and back-fill them": self._back_fill,
            "change their order": self._change_order,
            "claim and ack 500 at a time": self._claim_and_ack,
            "let 2,000 deliveries die, then list and retry them": self._die,
            "delete a subscription with 2,000 deliveries out": self._delete_busy,
            "ack with 16 MB of emits": self._emit,
            "bury, list and drop 16 MB of dead letters": self._bury,
            f"break a lease with {self._permits:,} holders and as many waiters": self._break_lease,
            f"delete a budget with {self._permits:,} waiters": self._delete_budget,
            f"submit a run of {self._tasks:,} tasks, work on it and cancel it": self._run,
            f"fork a run of {self._tasks:,} done tasks, and undo it": self._fork_and_undo,
            f"add {self._tasks // 2:,} tasks to a run in an ack": self._extend_run,
            "add tasks with 16 MB of data in an ack": self._extend_run_with_data,
            "submit a run with 16 MB of data": self._run_with_data,
            f"write and list {self._keys:,} keys": self._write_keys,
            "write, patch and list 16 MB of state": self._write_large_values,
            f"take {self._steps:,} steps, wait for them all, and forget them": self._take_steps,
            f"ack work with {self._steps:,} open steps": self._cancel_steps,
            "record and replay a step's result of 16 MiB": self._take_large_step,
            f"end {self._steps:,} waits with one event": self._end_waits,
        }

    async def _subscribe(self) -> None:
        def settings(index: int) -> object:
            kinds = ["all", "some"] if index < 60 else ["all"]
            return {"types": [f"{self._name}.{it}" for it in kinds], "start": "new", "max_backlog": 10**6}

        await self._all(("PUT", self._queue(index), settings(index)) for index in range(self._subscriptions))

    async def _publish_widely(self) -> None:
        await self._publish("all", 40)
        await self._publish("some", BATCH)
        await self._take(self._queue(0), 40 + BATCH)
        await self._take(self._queue(self._subscriptions - 1), 40)

    async def _list_subscriptions(self) -> None:
        await self._read_pages("/v1/subscriptions")
        await self._call("GET", "/v1/subscriptions?sort=trouble")
        await self._call("GET", "/v1/signals")

    async def _unsubscribe(self) -> None:
        await self._all(("DELETE", self._queue(index), None) for index in range(self._subscriptions))

    async def _put_main(self, **settings: object) -> None:
        usual = {"types": [f"{self._name}.main"], "max_in_flight": 10**6, "max_attempts": 1}
        await self._call("PUT", self._queue(), usual | settings)

    async def _back_fill(self) -> None:
        await self._publish("main", self._events)
        await self._put_main()
        await self._until(self._queue(), lambda status: status["backlog"] == self._events)

    async def _change_order(self) -> None:
        await self._take(self._queue(), self._events // 50)
        await self._put_main(order="subject")

    async def _claim_and_ack(self) -> None:
        async def work() -> None:
            taken = await self._take(self._queue(), min(BATCH, self._events // 50))
            await self._call("POST", "/v1/acks", [{"id": it["id"], "emit": [{"type": "other"}]} for it in taken])

        await asyncio.gather(*(work() for _ in range(4)))

    async def _die(self) -> None:
        number = self._events // 25
        await self._take(self._queue(), number, "&ttl=0.5")
        await self._until(self._queue(), lambda status: status["dead"] == number)
        await self._read_pages("/v1/dead")
        await self._call("GET", "/v1/dead-groups")
        await self._call("POST", "/v1/dead/retry", {"subscription": f"{self._name}-main"})

    async def _delete_busy(self) -> None:
        await self._take(self._queue(), self._events // 50)
        await self._call("DELETE", self._queue())
        await self._until("/v1/deliveries?limit=1", lambda page: not page["deliveries"])

    async def _emit(self) -> None:
        await self._call("PUT", self._queue("large"), {"types": [f"{self._name}.large"], "max_attempts": 1})
        await self._publish("large", 1)
        (delivery,) = await self._take(self._queue("large"), 1)
        emit = [{"type": f"{self._name}.large", "data": f"{it}{LARGE_VALUE}"} for it in range(LARGE_VALUES)]
        await self._call("POST", f"/v1/deliveries/{delivery['id']}/ack", {"emit": emit})

    async def _bury(self) -> None:
        await self._take(self._queue("large"), LARGE_VALUES, "&ttl=0.1")
        await self._until(self._queue("large"), lambda status: status["dead"] == LARGE_VALUES)
        await asyncio.sleep(1)  # no route shows when the letters have their copies
        await self._read_pages("/v1/dead")
        await self._call("DELETE", self._queue("large"))
        await self._until("/v1/dead?limit=1", lambda page: not page["dead"])

    async def _line_up(self, path: str, call: Callable[[], Awaitable[object]]) -> "asyncio.Future[list[Any]]":
        waiters = asyncio.gather(*(call() for _ in range(self._permits)), return_exceptions=True)
        await self._until(path, lambda state: state["waiting"] == self._permits)
        return waiters

    async def _break_lease(self) -> None:
        path, terms = f"/v1/leases/{self._name}", {"permits": self._permits, "ttl": "5m", "wait": 120}
        await self._all([("POST", path, terms)] * self._permits)
        waiters = await self._line_up(path, lambda: self._call("POST", path, terms))
        await self._call("DELETE", path)
        if failures := [it for it in await waiters if isinstance(it, Exception)]:
            raise BenchmarkError(f"A waiter got no permit: {failures[0]}")
        await self._read_pages("/v1/leases")

    async def _delete_budget(self) -> None:
        path = f"/v1/budgets/{self._name}"
        await self._call("PUT", path, {"limits": {"requests": {"rate": 1, "per": "1m"}}})
        await self._call("POST", f"{path}/take")
        waiters = await self._line_up(path, lambda: self._call("POST", f"{path}/take", {"wait": 300}))
        await self._call("DELETE", path)
        await waiters

    async def _submit(self, suffix: str, tasks: dict[str, Any]) -> str:
        await self._call("PUT", self._queue(suffix), {})
        to = {"to": f"{self._name}-{suffix}"}
        body = {"id": f"{self._name}-{suffix}", "tasks": {name: task | to for name, task in tasks.items()}}
        await self._call("POST", "/v1/runs", body)
        return f"/v1/runs/{body['id']}"

    async def _run(self) -> None:
        parts = {f"part-{it}": {"data": it} for it in range(self._tasks - 1)}
        path = await self._submit("run", {**parts, "join": {"needs": list(parts)}})
        taken = await self._take(self._queue("run"), BATCH)
        await self._call("POST", "/v1/acks", [{"id": it["id"], "result": 1} for it in taken])
        await self._call("GET", path)
        await self._call("POST", f"{path}/cancel")

    async def _fork_and_undo(self) -> None:
        parts = {f"part-{it}": {"undo": {"to": "nobody"}} for it in range(self._tasks - 1)}
        path = await self._submit("saga", {**parts, "last": {"needs": list(parts)}})
        for first in range(0, len(parts), BATCH):
            taken = await self._take(self._queue("saga"), min(BATCH, len(parts) - first))
            await self._call("POST", "/v1/acks", [{"id": it["id"], "result": 1} for it in taken])
        fork = await self._call("POST", f"{path}/fork", {})
        await self._call("POST", f"/v1/runs/{fork['id']}/cancel")

    async def _extend_run(self) -> None:
        chain = {f"old-{it}": {"needs": ["first"]} for it in range(self._tasks // 2 - 1)}
        path = await self._submit("grown", {"first": {}, **chain})
        (delivery,) = await self._take(self._queue("grown"), 1)
        added = {f"new-{name}": {"manual": True, "needs": [name]} for name in ("first", *chain)}
        await self._call("POST", f"/v1/deliveries/{delivery['id']}/ack", {"tasks": added})
        await self._call("POST", f"{path}/cancel")

    async def _extend_run_with_data(self) -> None:
        path = await self._submit("laden", {"first": {}})
        (delivery,) = await self._take(self._queue("laden"), 1)
        added = {f"part-{it}": {"manual": True, "data": f"{it}{LARGE_VALUE}"} for it in range(LARGE_VALUES)}
        await self._call("POST", f"/v1/deliveries/{delivery['id']}/ack", {"tasks": added})
        await self._call("POST", f"{path}/cancel")

    async def _run_with_data(self) -> None:
        path = await self._submit("data", {f"part-{it}": {"data": f"{it}{LARGE_VALUE}"} for it in range(LARGE_VALUES)})
        await self._take(self._queue("data"), LARGE_VALUES)
        await self._call("POST", f"{path}/cancel")

    async def _write_keys(self) -> None:
        await self._all(("PUT", f"/v1/state/{self._name}/k{it}", {"value": it}) for it in range(self._keys))
        await self._read_pages(f"/v1/state/{self._name}")

    async def _write_large_values(self) -> None:
        space = f"/v1/state/{self._name}-large"
        await self._all(("PUT", f"{space}/k{it}", {"value": {"text": LARGE_VALUE}}) for it in range(LARGE_VALUES))
        await self._all(("PATCH", f"{space}/k{it}", {"incr": {"count": 1}}) for it in range(LARGE_VALUES))
        await self._read_pages(space)

    async def _take_steps(self) -> None:
        (path,) = await self._begin_work("long")
        names = [f"step-{it}" for it in range(self._steps - 2)]
        await self._all(("POST", f"{path}/steps/{name}", {"result": LARGE_VALUE[:1000]}) for name in names)
        await self._call("POST", f"{path}/steps/go", {"event": {"type": f"{self._name}.go"}, "suspend": False})
        await self._call("POST", f"{path}/steps/all", {"all": [*names, "go"]})
        await self._publish("go", 1)
        (delivery,) = await self._take(self._queue("long"), 1)
        if [it["state"] for it in delivery["steps"].values()] != ["done"] * self._steps:
            raise BenchmarkError(f"The work came back without its {self._steps:,} done steps.")
        await self._call("POST", f"/v1/deliveries/{delivery['id']}/nack", {"forget": "all", "delay": 0})
        (delivery,) = await self._take(self._queue("long"), 1)
        await self._call("POST", f"/v1/deliveries/{delivery['id']}/ack")

    async def _cancel_steps(self) -> None:
        (path,) = await self._begin_work("wide")
        body = {"sleep": "1d", "suspend": False}
        await self._all(("POST", f"{path}/steps/step-{it}", body) for it in range(self._steps))
        await self._call("POST", f"{path}/ack")
        await asyncio.sleep(1)  # no route shows when the steps are gone

    async def _take_large_step(self) -> None:
        (path,) = await self._begin_work("heavy")
        result = "x" * (RESULT_BYTES - len('""'))
        await self._call("POST", f"{path}/steps/large", {"result": result})
        if (await self._call("POST", f"{path}/steps/large", {}))["result"] != result:
            raise BenchmarkError("A step's replay differs from its result.")
        await self._call("POST", f"{path}/ack")

    async def _end_waits(self) -> None:
        body = {"event": {"type": f"{self._name}.start"}}
        await self._all(("POST", f"{it}/steps/start", body) for it in await self._begin_work("crowd", self._steps))
        await self._publish("start", 1)
        await self._until(self._queue("crowd"), lambda status: status["backlog"] == self._steps)
        await self._call("DELETE", self._queue("crowd"))
        await asyncio.sleep(1)  # likewise
