"""How soon a contended lease reaches its next holder, beside redis-py's polling lock.

A hand-over lasts from just before the holder's release call until the next holder has its grant. A slice is 100 of
them, whatever `--slice` is. The sidecar's waiters alternate between two sidecars. The others use `redis.asyncio`'s
`Lock` on the same Redis, with its default sleep of 0.1 s between tries.

- Each holder keeps the lock for 10 ms: that is a short read, change and write, where the hand-over is a large part of
  the cycle. It is also long enough for one hand-over's work to end before the next begins.
- The waiters arrive at random over 0.1 s, behind a first holder: pollers that arrive together poll in step, which is
  their worst case.
- Full line, where a new waiter arrives at a random moment of each hold: the line stays at 100. This is polling's best
  case: with so many pollers, one is always about to try.
- Draining line, where nobody else arrives: each of the 100 is served once, as after a burst. Polling slows as the line
  shortens, so its p95 comes from the last few waiters.

- Mutual exclusion. For both locks, the run fails if a grant comes before the previous holder's release call.
- Fairness. For each grant, it counts the waiters that had called earlier and still wait. Calls made almost together can
  reach Redis in either order, so even a fair lock scores slightly above 0.
- Redis requests a second. Client commands, not the calls inside Lua, from the first release to the last grant.
  `MONITOR` counts them in one extra slice, whose times are not used.

A hand-over is a release, a wake-up and an acquire, however long the line. Among 100 pollers one is always about to try,
at five times the requests and in no order.
"""

import random
from functools import partial

from redis.asyncio import Redis

from benchmarks.contention import HOLD_SECONDS, WAITERS, contend
from benchmarks.driver import Driver
from benchmarks.lab import Lab
from benchmarks.locks import Lock, PollingLock, SidecarLock
from benchmarks.monitor import monitoring
from benchmarks.options import Options
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import figures, interleave, ratios
from benchmarks.route import Slice

LEAST_P95_RATIO = 5

_PEER = "redis-py Lock"
# A poller's hand-over depends on how many others poll, so both readings of "100 waiters" are measured.
_REFILLS = {"full line": True, "draining line": False}
_METRICS = {
    "p50": "p50, ms",
    "p95": "p95, ms",
    "mean": "earlier waiters overtaken, mean",
    "most": "earlier waiters overtaken, most",
}


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    driver, chance = Driver(lab), random.Random(0)
    redis = Redis.from_url(lab.redis.url, max_connections=2 * WAITERS)
    driver.at_end(redis.aclose)
    locks: dict[str, Lock] = {"sidecar": SidecarLock(driver.start_sidecars(["one", "two"])), _PEER: PollingLock(redis)}

    def timed(lock: Lock, refill: bool, _seconds: float) -> Slice:
        return Slice(WAITERS, driver.run(contend(lock, refill, chance)).values(), {})

    def requests_a_second(lock: Lock, refill: bool) -> float:
        """In a slice of its own, because MONITOR slows Redis down."""
        with monitoring(lab.redis) as times:
            contest = driver.run(contend(lock, refill, chance))
        return sum(contest.began <= time <= contest.ended for time in times) / (contest.ended - contest.began)

    result = Result(f"Hand-over among {WAITERS} waiters, each holding for {HOLD_SECONDS * 1000:g} ms", [])
    for line, refill in _REFILLS.items():
        entrants = {name: partial(timed, lock, refill) for name, lock in locks.items()}
        slices = interleave(entrants, options.rounds, options.slice_seconds)
        sooner = Figure(f"{line}: times sooner at p95", "sidecar", ratios(slices[_PEER], slices["sidecar"], "p95"))
        result.figures += [*figures(slices, {key: f"{line}: {label}" for key, label in _METRICS.items()}), sooner]
        for name, lock in locks.items():
            result.figures.append(Figure(f"{line}: Redis requests/s", name, [requests_a_second(lock, refill)]))
        name = f"hand-over p95, {line}: times sooner than {_PEER}"
        result.targets.append(Target(name, sooner.median, "at least", LEAST_P95_RATIO))
    return result
