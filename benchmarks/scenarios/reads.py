"""What a read of shared state costs beside the cheapest call, near the backends and far from them.

A read of shared state in push and in pull mode, beside `/livez`: near the backends, and with a 150 ms round trip to
both.

One client calls one sidecar, one call at a time, for a sixth of `--slice`. The value is 1 KiB, another sidecar wrote
it, and both spaces have their mode's default settings. The cost includes the client's work, such as parsing the reply.
A second sidecar reaches NATS and Redis through loopback relays that hold every byte for 75 ms each way, and is compared
with its own `/livez`. The run fails if a pull-mode read there takes less than the round trip.
"""

from functools import partial

from benchmarks.agents.over_http import Client
from benchmarks.distance import DistantSidecar
from benchmarks.driver import Driver
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Figure, Result
from benchmarks.rounds import SHORT_SLICE, figures, interleave, ratios
from benchmarks.route import Slice
from benchmarks.workload import FIRST_NUMBER, now, payload
from sidecar.cli.local.distance import ROUND_TRIP_SECONDS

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

    (far,) = driver.connect([DistantSidecar(lab).daemon])
    result = Result("Reads of shared state", [])
    for place, client in {_NEAR: near, _FAR: far}.items():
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
    return result


async def _repeat(client: Client, path: str, seconds: float) -> Slice:
    start, calls = now(), 0
    while not calls or now() - start < seconds * 1e9:
        await client.call("GET", path)
        calls += 1
    return Slice(calls, {"cost": (now() - start) / 1e3 / calls}, {})
