"""What a read of shared state costs beside the cheapest call, near the backends and far from them."""

from functools import partial

from benchmarks.agents.over_http import Client
from benchmarks.daemons import Daemon
from benchmarks.distance import DistantServer
from benchmarks.driver import Driver
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import SHORT_SLICE, figures, interleave, ratios
from benchmarks.route import Slice
from benchmarks.workload import FIRST_NUMBER, now, payload

MOST_COST_RATIO = 1.5
ROUND_TRIP_SECONDS = 0.15

_BASELINE = "/livez"
_PUSH, _PULL = "push-mode read", "pull-mode read"
_PATHS = {_BASELINE: "/livez", _PUSH: "/v1/state/push/key", _PULL: "/v1/state/pull/key"}
_NEAR, _FAR = "near", f"{ROUND_TRIP_SECONDS * 1000:g} ms away"


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    driver = Driver(lab)
    writer, near = driver.start_sidecars(["writer", "near"])
    value = payload(FIRST_NUMBER)
    for mode in ("push", "pull"):
        driver.run(writer.call("PUT", f"/v1/spaces/{mode}", {"mode": mode}))
        driver.run(writer.call("PUT", f"/v1/state/{mode}/key", {"value": value}))

    def timed(client: Client, path: str, seconds: float) -> Slice:
        return driver.run(_repeat(client, path, seconds), seconds)

    result = Result("Reads of shared state", [])
    for place, client in {_NEAR: near, _FAR: _start_far_away(lab, driver)}.items():
        if any(driver.run(client.call("GET", _PATHS[name]))["value"] != value for name in (_PUSH, _PULL)):
            raise BenchmarkError("A read did not return what was written.")
        entrants = {name: partial(timed, client, path) for name, path in _PATHS.items()}
        slices = interleave(entrants, options.rounds, options.slice_seconds * SHORT_SLICE / 2)
        if place == _FAR and min(one.values["cost"] for one in slices[_PULL]) < ROUND_TRIP_SECONDS * 1e6:
            raise BenchmarkError("A pull-mode read did not go through the relay.")
        result.figures += figures(slices, {"cost": f"{place}: µs per call"})
        for name in (_PUSH, _PULL):
            ratio = Figure(f"{place}: times {_BASELINE}", name, ratios(slices[name], slices[_BASELINE], "cost"))
            result.figures.append(ratio)
            if name == _PUSH:
                label = f"{name} over {_BASELINE}, {place}"
                result.targets.append(Target(label, ratio.median, "at most", MOST_COST_RATIO))
    return result


def _start_far_away(lab: Lab, driver: Driver) -> Client:
    nats, redis = (lab.cleanup.enter_context(DistantServer(it, ROUND_TRIP_SECONDS)) for it in (lab.nats, lab.redis))
    daemon = Daemon(lab, "far", nats.url, redis.url)
    daemon.wait_until_ready()

    async def connect() -> Client:
        return Client(daemon.url)

    client = driver.run(connect())
    driver.at_end(client.close)
    return client


async def _repeat(client: Client, path: str, seconds: float) -> Slice:
    start, calls = now(), 0
    while not calls or now() - start < seconds * 1e9:
        await client.call("GET", path)
        calls += 1
    return Slice(calls, {"cost": (now() - start) / 1e3 / calls}, {})
