"""The journal with much data: how soon it rebuilds Redis, how large it grows, and how long its scripts take.

`journal-rebuild`: A rebuild of 100,000 state keys, and of a backlog of 100,000, beside writing them and beside a fifth
as many.

In `journal-rebuild`, each kind and size gets fresh servers and one sidecar with the journal. `--callers` callers write
one item a call: a key with about 120 bytes, or an event of 1 KiB for one subscription. Then Redis gets `FLUSHALL`. The
rebuild lasts from there until the subscription shows its whole backlog again, which is asked every 20 ms. That includes
noticing the loss, and 0.5 s in which the sidecar asks whether another Redis still serves the namespace. Growth counts
as linear if, without that wait, an item takes at most 1.2 times as long at the full size as at a fifth. The run fails
unless every key has its value and the backlog its length.

A journal's size depends on when the last snapshot fell, and each size is rebuilt once, so that ratio is noisy.

`journal-size`: The journal's largest size while the same keys are written again and again, beside the live data.

`journal-size` writes 1,000 keys of 10 kB 15 times, in a space with `history: 1`. It reads the stream's size at every
hundredth write, and Redis's `used_memory` at the end.

`journal-snapshot`: The longest script in a snapshot, a replay and a wipe, with large Redis keys and the largest values.

`journal-snapshot` fills a namespace under `redis` durability, so that the move to the journal takes one snapshot of it
all. It has a backlog of 50,000, a run of 10,000 tasks, and 32 values of 500 kB both as state and as a run's data. That
is near the API's limit of 512 KiB for a value. The large values are then written again, so that a replay meets both
pages and records. The replay follows `FLUSHALL`. For the wipe, Redis loses only its place in the journal, so every key
is removed before the replay. Each rebuild runs twice, and the lower figure counts.
"""

import asyncio
import time
from collections.abc import Callable, Iterator
from typing import Any

import redis

from benchmarks.agents.over_http import SUBSCRIPTION, TYPE, Refused
from benchmarks.backends import JOURNAL_BYTES, Backends
from benchmarks.driver import Driver, Request, call_all
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab, open_lab
from benchmarks.options import Options
from benchmarks.results import Figure, Result, Target
from benchmarks.scenarios.scripts import BATCH, LARGE_VALUE, LARGE_VALUES, TASKS
from benchmarks.slowlog import MOST_SCRIPT_MS, SlowLog
from benchmarks.workload import FIRST_NUMBER, payload
from sidecar.core.namespace import Namespace
from sidecar.core.timing import RIVAL_SECONDS

ITEMS, SMALLER_BY = 100_000, 5
MOST_REBUILD_SHARE, MOST_GROWTH = 0.25, 1.2
LIVE_KEYS, LIVE_VALUE_BYTES, OVERWRITES = 1000, 10_000, 15
MOST_REBUILDS = 2

_SPACE = "/v1/state/bench"
_TEXT = "x" * 100
_POLL_SECONDS = 0.02
_MIB = 2**20


class _Namespace:
    """One sidecar, with a subscription that nobody works on."""

    def __init__(self, lab: Lab, options: Options) -> None:
        self.backends = Backends(lab)
        self.driver = Driver(lab)
        self.redis = lab.cleanup.enter_context(redis.Redis.from_url(lab.redis.url))
        (self._client,) = self.driver.start_sidecars(["agent"])
        self._callers = options.callers
        self.call("PUT", SUBSCRIPTION, {"types": [TYPE], "max_backlog": 10**7})

    def call(self, method: str, path: str, body: object = None) -> Any:
        return self.driver.run(self._client.call(method, path, body))

    def write(self, requests: Iterator[Request]) -> float:
        """The seconds that it took."""
        start = time.monotonic()
        self.driver.run(call_all(self._client, requests, self._callers), 600)
        return time.monotonic() - start

    def wait_for_journal(self) -> None:
        self.driver.run(self._until("/v1/namespace", lambda it: it["durability"] == "journal"))

    def rebuild(self, backlog: int, is_flushed: bool = True) -> float:
        """The seconds from the loss until the backlog is back. Unless Redis is flushed, it has to be wiped first."""
        if is_flushed:
            self.redis.flushall(asynchronous=True)
        elif not self.redis.unlink(f"{Namespace('default').key_prefix}journal"):
            raise BenchmarkError("Redis had no record of its place in the journal.")
        start = time.monotonic()
        # A publish does not wait for the journal, so the last events are queued again from the log.
        self.driver.run(self._until(SUBSCRIPTION, lambda status: status["backlog"] >= backlog))
        return time.monotonic() - start

    async def _until(self, path: str, holds: Callable[[Any], bool]) -> None:
        while True:
            try:
                if holds(await self._client.call("GET", path)):
                    return
            except Refused as refusal:
                if refusal.status != 503:
                    raise
            await asyncio.sleep(_POLL_SECONDS)

    def check(self, values: dict[str, object], backlog: int) -> None:
        pages = [self.call("GET", f"{_SPACE}?limit={BATCH}")]
        while cursor := pages[-1]["cursor"]:
            pages.append(self.call("GET", f"{_SPACE}?limit={BATCH}&cursor={cursor}"))
        if {it["key"]: it["value"] for page in pages for it in page["items"]} != values:
            raise BenchmarkError("The state is not what was written.")
        if (found := self.call("GET", SUBSCRIPTION)["backlog"]) != backlog:
            raise BenchmarkError(f"Of {backlog:,} events, {found:,} are queued.")


def _puts(values: dict[str, object]) -> Iterator[Request]:
    return (("PUT", f"{_SPACE}/{key}", {"value": value}) for key, value in values.items())


def rebuild(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    large = options.sized(ITEMS)
    small = large // SMALLER_BY
    result = Result("A rebuild after FLUSHALL", [])
    for kind in ("keys", "queued events"):
        runs = {number: _write_and_rebuild(lab, options, kind, number) for number in (small, large)}
        for number, values in runs.items():
            result.figures += [Figure(metric, f"{number:,} {kind}", [value]) for metric, value in values.items()]
        share = runs[large]["rebuilding, s"] / runs[large]["writing, s"]
        # The fixed wait for another primary would make any growth look smaller.
        each = {number: (values["rebuilding, s"] - RIVAL_SECONDS) / number for number, values in runs.items()}
        growth = each[large] / each[small]
        result.targets += [
            Target(f"rebuilding {large:,} {kind} over writing them", share, "at most", MOST_REBUILD_SHARE),
            Target(f"rebuilding each of {large:,} {kind} over each of {small:,}", growth, "at most", MOST_GROWTH),
        ]
    return result


def _write_and_rebuild(outer: Lab, options: Options, kind: str, number: int) -> dict[str, float]:
    keys, events = (number, 0) if kind == "keys" else (0, number)
    values: dict[str, object] = {f"k{it}": {"n": it, "text": _TEXT} for it in range(keys)}
    publishes = (("POST", "/v1/events", {"type": TYPE, "data": payload(FIRST_NUMBER + it)}) for it in range(events))
    with open_lab(outer.binaries, "journal") as lab:
        namespace = _Namespace(lab, options)
        figures = {
            "writing, s": namespace.write(_puts(values) if keys else publishes),
            "the journal, MiB": namespace.backends.of_journal()[JOURNAL_BYTES] / _MIB,
            "Redis, MiB": namespace.backends.redis_bytes() / _MIB,
            "rebuilding, s": namespace.rebuild(events),
        }
        namespace.check(values, events)
    return figures


def size(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    lab.durability = "journal"
    namespace, keys = _Namespace(lab, options), options.sized(LIVE_KEYS)
    namespace.call("PUT", "/v1/spaces/bench", {"history": 1})
    sizes: list[float] = []

    def overwrites() -> Iterator[Request]:
        for number in range(keys * OVERWRITES):
            if number % 100 == 0:
                sizes.append(namespace.backends.of_journal()[JOURNAL_BYTES] / _MIB)
            yield "PUT", f"{_SPACE}/k{number % keys}", {"value": f"{number:x>{LIVE_VALUE_BYTES}}"}

    namespace.write(overwrites())
    live = keys * LIVE_VALUE_BYTES / _MIB
    in_redis = namespace.backends.redis_bytes() / _MIB
    mebibytes = {"written": live * OVERWRITES, "live values": live, "Redis": in_redis, "the journal's peak": max(sizes)}
    return Result(
        f"The journal's size, while {keys:,} keys are written {OVERWRITES} times",
        [
            *(Figure("MiB", name, [value]) for name, value in mebibytes.items()),
            *(Figure("the journal's peak over", it, [max(sizes) / mebibytes[it]]) for it in ("live values", "Redis")),
        ],
    )


def snapshot(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    lab.durability = "redis"  # so that the migration takes one snapshot of all that is there
    namespace, slowlog = _Namespace(lab, options), SlowLog(lab)
    events, tasks = options.sized(ITEMS // 2 // BATCH) * BATCH, options.sized(TASKS)
    values: dict[str, object] = {f"k{it}": f"{it}{LARGE_VALUE}" for it in range(LARGE_VALUES)}
    namespace.write(("POST", "/v1/events", [{"type": TYPE}] * BATCH) for _ in range(events // BATCH))
    namespace.write(_puts(values))
    namespace.call("POST", "/v1/runs", {"tasks": {f"t{it}": {"manual": True} for it in range(tasks)}})
    laden = {"tasks": {key: {"manual": True, "data": value} for key, value in values.items()}}
    namespace.call("POST", "/v1/runs", laden)

    with slowlog.watching("a snapshot"):
        namespace.driver.start_sidecars(["migrator"], durability="journal")
        namespace.wait_for_journal()
    # A replay also meets the records of large calls, which are cut differently from a snapshot's pages.
    values = {key: f"{value}." for key, value in values.items()}
    namespace.write(_puts(values))
    namespace.call("POST", "/v1/runs", laden)
    for _ in range(min(options.rounds, MOST_REBUILDS)):
        for phase, is_flushed in (("a replay", True), ("a wipe and a replay", False)):
            with slowlog.watching(phase):
                namespace.rebuild(events, is_flushed)
    namespace.check(values, events)

    least = {phase: min(times) for phase, times in slowlog.longest_ms.items()}
    return Result(
        f"The journal's longest script, with {events:,} queued events, {tasks:,} tasks and 48 MB of large values",
        [Figure("longest script, ms", phase, [value]) for phase, value in least.items()],
        [Target(f"longest script in {phase}, ms", value, "at most", MOST_SCRIPT_MS) for phase, value in least.items()],
    )
