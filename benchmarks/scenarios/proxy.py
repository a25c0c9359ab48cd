"""What the proxy adds to a call and to a stream's first byte, beside calling the provider directly.

A stand-in provider in a process of its own answers an OpenAI-style chat call at once, over plain HTTP on loopback. One
client sends it 1 KiB, one call at a time over keep-alive connections, for a third of `--slice`: directly, through a
sidecar, and through the same sidecar with a budget of requests and tokens that never runs out. A call is timed until
its reply has been read. A stream is timed until the first byte of its body; its other 20 events follow a millisecond
later, and are read before the next call.

The added time is the difference between the two p50s of a round. Calls follow each other without a pause, so settling
one call can delay the next. The run fails if a reply differs from the direct one, or if the budget was not charged
exactly the usage that the stand-in reported.
"""

from contextlib import suppress
from functools import partial
from typing import Any

import orjson
from aiohttp import ClientSession

from benchmarks.chat_provider import PATH, TOKENS
from benchmarks.daemons import Daemon
from benchmarks.driver import Driver
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.probes import call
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
    provider, daemon = start(lab)
    sidecar = daemon.url
    urls = {
        _DIRECT: provider + PATH,
        "proxy": f"{sidecar}/v1/proxy/free{PATH}",
        "proxy with a budget": f"{sidecar}/v1/proxy/metered{PATH}",
    }
    session = driver.run(connect())
    driver.at_end(session.close)
    calls = dict.fromkeys(urls, 0)

    def timed(name: str, ask: bytes, is_stream: bool, expected: bytes, seconds: float) -> Slice:
        one = driver.run(repeat(session, urls[name], ask, is_stream, expected, seconds), seconds)
        calls[name] += one.count
        return one

    result = Result("The proxy", [])
    for what, is_stream in (("a call", False), ("a stream's first byte", True)):
        ask = chat_request(is_stream)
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
    driver.run(check_budget(session, sidecar, calls["proxy with a budget"]))
    return result


def start(lab: Lab) -> tuple[str, Daemon]:
    """The provider's URL, and a sidecar in front of it."""
    provider = start_provider(lab)
    return provider, start_sidecar(lab, provider)


def start_provider(lab: Lab) -> str:
    port = free_port()
    lab.spawn("provider", ["benchmarks.chat_provider", str(port)]).wait_until(partial(_answers, port))
    return f"http://{HOST}:{port}"


def start_sidecar(lab: Lab, provider: str, **settings: Any) -> Daemon:
    """It has the provider as `free`, and as `metered` with a budget."""
    free = {"kind": "openai", "base_url": provider, "api_key": "benchmark-key"}
    providers = orjson.dumps({"free": free, "metered": free | {"budget": "bench"}}).decode()
    budgets = orjson.dumps({"bench": {"limits": {"requests": _LIMIT, "tokens": _LIMIT}}}).decode()
    daemon = Daemon(lab, "caller", lab.nats.url, lab.redis.url, providers=providers, budgets=budgets, **settings)
    daemon.wait_until_ready()
    return daemon


def _answers(port: int) -> bool:
    with suppress(OSError):
        return bool(call(port, "GET", PATH))
    return False


def chat_request(is_stream: bool, turn: int = 0, model: str = "m") -> bytes:
    messages = [{"role": "user", "content": f"{turn:4} " + "word " * 186}]
    options = {"stream_options": {"include_usage": True}} if is_stream else {}
    return orjson.dumps({"model": model, "messages": messages, "max_tokens": 500, "stream": is_stream, **options})


async def connect(headers: dict[str, str] | None = None) -> ClientSession:
    return ClientSession(headers=_HEADERS | (headers or {}))


async def _call(session: ClientSession, url: str, ask: bytes, is_stream: bool) -> tuple[float, bytes]:
    start = now()
    async with session.post(url, data=ask) as reply:
        body = await (reply.content.readany() if is_stream else reply.content.read())
        return (now() - start) / 1e6, body + await reply.content.read()


async def repeat(
    session: ClientSession, url: str, ask: bytes, is_stream: bool, expected: bytes, seconds: float
) -> Slice:
    start, times = now(), []
    while not times or now() - start < seconds * 1e9:
        elapsed, body = await _call(session, url, ask, is_stream)
        if body != expected:
            raise BenchmarkError(f"{url} did not answer as the provider does: {body[:300]!r}")
        times.append(elapsed)
    return Slice(len(times), {"p50": percentile(times, 50)}, {})


async def check_budget(session: ClientSession, sidecar: str, calls: int) -> None:
    async with session.get(f"{sidecar}/v1/budgets/bench") as reply:
        remaining = (await reply.json())["remaining"]
    if remaining != {"requests": _AMPLE - calls, "tokens": _AMPLE - calls * TOKENS}:
        raise BenchmarkError(f"After {calls} calls of {TOKENS} tokens, the budget has {remaining}.")
