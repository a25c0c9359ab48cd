"""What the proxy adds to a call and to a stream's first byte, beside calling the provider directly."""

from contextlib import closing, suppress
from functools import partial
from http.client import HTTPConnection

import orjson
from aiohttp import ClientSession

from benchmarks.chat_provider import PATH, TOKENS
from benchmarks.driver import Driver
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import SHORT_SLICE, figures, interleave
from benchmarks.route import Slice
from benchmarks.stats import percentile
from benchmarks.workload import now
from sidecar.cli.local.ports import HOST, free_port

MOST_ADDED_MS = 2

_DIRECT = "direct"
_AMPLE = 10**9
# So slow to refill that what remains tells what was charged.
_LIMIT = {"rate": 1, "per": "365d", "burst": _AMPLE}
_HEADERS = {"Content-Type": "application/json", "Authorization": "Bearer placeholder"}


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    driver = Driver(lab)
    provider, sidecar = _start(lab)
    urls = {
        _DIRECT: provider + PATH,
        "proxy": f"{sidecar}/v1/proxy/free{PATH}",
        "proxy with a budget": f"{sidecar}/v1/proxy/metered{PATH}",
    }
    session = driver.run(_connect())
    driver.at_end(session.close)
    calls = dict.fromkeys(urls, 0)

    def timed(name: str, ask: bytes, is_stream: bool, expected: bytes, seconds: float) -> Slice:
        one = driver.run(_repeat(session, urls[name], ask, is_stream, expected, seconds), seconds)
        calls[name] += one.count
        return one

    result = Result("The proxy", [])
    for what, is_stream in (("a call", False), ("a stream's first byte", True)):
        messages = [{"role": "user", "content": "word " * 187}]
        ask = orjson.dumps({"model": "m", "messages": messages, "max_tokens": 500, "stream": is_stream})
        _, expected = driver.run(_call(session, urls[_DIRECT], ask, is_stream))
        entrants = {name: partial(timed, name, ask, is_stream, expected) for name in urls}
        slices = interleave(entrants, options.rounds, options.slice_seconds * SHORT_SLICE)
        result.figures += figures(slices, {"p50": f"{what}: p50 in ms"})
        direct = slices.pop(_DIRECT)
        for name, own in slices.items():
            differences = [ours.values["p50"] - theirs.values["p50"] for ours, theirs in zip(own, direct, strict=True)]
            added = Figure(f"{what}: ms added", name, differences)
            result.figures.append(added)
            result.targets.append(Target(f"ms added to {what} by the {name}", added.median, "at most", MOST_ADDED_MS))
    driver.run(_check_budget(session, sidecar, calls["proxy with a budget"]))
    return result


def _start(lab: Lab) -> tuple[str, str]:
    """The URLs of the provider and of a sidecar that is configured with it."""
    provider_port = free_port()
    provider = lab.spawn("provider", ["benchmarks.chat_provider", str(provider_port)])
    provider.wait_until(lambda: _status(provider_port, PATH) is not None)
    port = free_port()
    free = {"kind": "openai", "base_url": f"http://{HOST}:{provider_port}", "api_key": "benchmark-key"}
    env = {
        "SIDECAR_AGENT": "caller",
        "SIDECAR_LISTEN": f"{HOST}:{port}",
        "SIDECAR_NATS_URL": lab.nats.url,
        "SIDECAR_REDIS_URL": lab.redis.url,
        "SIDECAR_PROVIDERS": orjson.dumps({"free": free, "metered": free | {"budget": "bench"}}).decode(),
        "SIDECAR_BUDGETS": orjson.dumps({"bench": {"limits": {"requests": _LIMIT, "tokens": _LIMIT}}}).decode(),
    }
    lab.spawn("sidecar", ["sidecar", "serve"], env).wait_until(lambda: _status(port, "/readyz") == 200)
    return free["base_url"], f"http://{HOST}:{port}"


def _status(port: int, path: str) -> int | None:
    with suppress(OSError), closing(HTTPConnection(HOST, port, timeout=10)) as connection:
        connection.request("GET", path)
        return connection.getresponse().status
    return None


async def _connect() -> ClientSession:
    return ClientSession(headers=_HEADERS)


async def _call(session: ClientSession, url: str, ask: bytes, is_stream: bool) -> tuple[float, bytes]:
    start = now()
    async with session.post(url, data=ask) as reply:
        body = await (reply.content.readany() if is_stream else reply.content.read())
        return (now() - start) / 1e6, body + await reply.content.read()


async def _repeat(
    session: ClientSession, url: str, ask: bytes, is_stream: bool, expected: bytes, seconds: float
) -> Slice:
    start, times = now(), []
    while not times or now() - start < seconds * 1e9:
        elapsed, body = await _call(session, url, ask, is_stream)
        if body != expected:
            raise BenchmarkError(f"{url} did not answer as the provider does: {body[:300]!r}")
        times.append(elapsed)
    return Slice(len(times), {"p50": percentile(times, 50)}, {})


async def _check_budget(session: ClientSession, sidecar: str, calls: int) -> None:
    async with session.get(f"{sidecar}/v1/budgets/bench") as reply:
        remaining = (await reply.json())["remaining"]
    if remaining != {"requests": _AMPLE - calls, "tokens": _AMPLE - calls * TOKENS}:
        raise BenchmarkError(f"After {calls} calls of {TOKENS} tokens, the budget has {remaining}.")
