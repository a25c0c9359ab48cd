"""What recording adds to a model call and what a replay takes, beside a plain handoff; and a large reply's memory.

The stand-in and the calls are those of `proxy`, and the plain handoff is that of `latency`. Each round has three turns
of a twelfth of `--slice`, with a pause of `--settle-ms` before each call or event. A piece of work makes 10 different
calls, is nacked, and makes them again as replays; only the calls are timed. What recording adds is the p50 of a
recorded call less that of a proxied call with no delivery. The first byte's target compares a recorded stream that has
no budget with a budgeted one that is not recorded. A stream with both is shown too.

Then one reply of 32 MiB is recorded and replayed. The figure is the sidecar's peak RSS, less its RSS just before, and
"flat" allows a quarter of the reply. The run fails if a reply differs from the stand-in's, if a second attempt's call
is not replayed, or if a replay is charged to the budget.

Before a call is sent, Redis is asked whether its delivery still stands and whether it has a recording.
"""

import asyncio
from collections import Counter
from collections.abc import Awaitable, Callable
from functools import partial
from hashlib import sha256
from statistics import median

from benchmarks.agents.over_http import Client
from benchmarks.chat_provider import LARGE_MIB, LARGE_PATH, PATH, large_reply
from benchmarks.contenders.sidecar import Sidecar
from benchmarks.driver import Driver, take
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.options import Options
from benchmarks.processes import peak_rss_mib, rss_mib
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import figures, interleave, ratios
from benchmarks.route import Slice
from benchmarks.scenarios import proxy
from benchmarks.workload import Load, now

CALLS_A_DELIVERY = 10
# The first bytes are a few percent apart, which shows only in turns that follow each other closely.
TURNS_A_ROUND, TURN_SHARE = 3, 1 / 12
MOST_ADDED_MIB = LARGE_MIB // 4

_QUEUE = "/v1/subscriptions/agent"
_HANDOFF, _CALL, _RECORDED = "a plain handoff", "a call", "a recorded call"
_BUDGETED, _STREAM, _BOTH = "first byte, with a budget", "first byte, recorded", "first byte, recorded with a budget"

# Makes calls under a delivery, given its path and whether they are to be replays.
Attempt = Callable[[str, bool], Awaitable[None]]


def run(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    driver, settle = Driver(lab), options.settle_ms / 1000
    provider, daemon = proxy.start(lab)
    route = Sidecar().start(lab, Load())
    route.wait_until_open()
    agent = _Agent(driver, driver.connect([daemon])[0], provider, daemon.url, settle)
    entrants = {
        _HANDOFF: partial(route.pace, settle=settle),
        _CALL: partial(agent.time_calls, "free", False, False),
        _RECORDED: partial(agent.time_calls, "free", False, True),
        _BUDGETED: partial(agent.time_calls, "metered", True, False),
        _STREAM: partial(agent.time_calls, "free", True, True),
        _BOTH: partial(agent.time_calls, "metered", True, True),
    }
    turns = options.rounds * TURNS_A_ROUND
    slices = interleave(entrants, turns, options.slice_seconds * TURN_SHARE)
    driver.run(proxy.check_budget(agent.session, daemon.url, agent.sent["metered"]))

    rounds = [{name: own[it].values for name, own in slices.items()} for it in range(turns)]
    added = [(it[_RECORDED]["p50"] - it[_CALL]["p50"]) / it[_HANDOFF]["p50"] for it in rounds]
    replays = [it[_RECORDED]["replay"] / it[_HANDOFF]["p50"] for it in rounds]
    judged = [
        Figure(f"over {_HANDOFF}", "what recording adds", added),
        Figure(f"over {_HANDOFF}", "a replay", replays),
        *(Figure("over a budget alone", it, ratios(slices[it], slices[_BUDGETED], "p50")) for it in (_STREAM, _BOTH)),
    ]
    result = Result("Recorded calls", figures(slices, {"p50": "p50, ms"}))
    result.figures += [Figure("p50, ms", "a replay", [it[_RECORDED]["replay"] for it in rounds]), *judged]
    result.targets += [Target(f"{it.subject} {it.metric}", it.median, "at most", 1) for it in judged[:3]]

    before = rss_mib(daemon.child.pid)
    driver.run(agent.twice(agent.fetch_large_reply))
    growth = peak_rss_mib(daemon.child.pid) - before
    result.figures.append(Figure("RSS added, MiB", f"recording and replaying {LARGE_MIB} MiB", [growth]))
    result.targets.append(Target(f"RSS added by a reply of {LARGE_MIB} MiB, MiB", growth, "at most", MOST_ADDED_MIB))
    return result


class _Agent:
    def __init__(self, driver: Driver, client: Client, provider: str, sidecar: str, settle: float) -> None:
        self.session = driver.run(proxy.connect())
        driver.at_end(self.session.close)
        self.sent: Counter[str] = Counter()
        self._driver = driver
        self._client = client
        self._sidecar = sidecar
        self._settle = settle
        self._expected = {it: driver.run(self._post(provider + PATH, it, 0, False))[1] for it in (False, True)}
        driver.run(client.call("PUT", _QUEUE, {"types": ["question"]}))

    async def twice(self, attempt: Attempt) -> None:
        """One piece of work, whose second attempt repeats the first."""
        await self._client.call("POST", "/v1/events", {"type": "question"})
        for is_replay, end, body in ((False, "nack", {"forget": "none", "delay": 0}), (True, "ack", None)):
            (delivery,) = await take(self._client, _QUEUE, 1)
            await attempt(path := f"/v1/deliveries/{delivery['id']}", is_replay)
            await self._client.call("POST", f"{path}/{end}", body)

    def time_calls(self, provider: str, is_stream: bool, is_recorded: bool, seconds: float) -> Slice:
        times: dict[str, list[float]] = {}

        async def attempt(path: str, is_replay: bool) -> None:
            url = f"{self._sidecar}{path}/proxy/{provider}{PATH}"
            for turn in range(CALLS_A_DELIVERY):
                await asyncio.sleep(self._settle)
                elapsed, body = await self._post(url, is_stream, turn, is_replay)
                if body != self._expected[is_stream]:
                    raise BenchmarkError(f"{url} did not answer as the provider does: {body[:300]!r}")
                times.setdefault("replay" if is_replay else "p50", []).append(elapsed)

        start = now()
        while not times or now() - start < seconds * 1e9:
            self._driver.run(self.twice(attempt) if is_recorded else attempt("/v1", False))
        self.sent[provider] += len(times["p50"])
        return Slice(len(times["p50"]), {name: median(own) for name, own in times.items()}, {})

    async def _post(self, url: str, is_stream: bool, turn: int, is_replay: bool) -> tuple[float, bytes]:
        ask, start = proxy.chat_request(is_stream, turn), now()
        async with self.session.post(url, data=ask) as reply:
            body = await (reply.content.readany() if is_stream else reply.content.read())
            elapsed = (now() - start) / 1e6
            _check_replay(url, "Sidecar-Replayed" in reply.headers, is_replay)
            return elapsed, body + await reply.content.read()

    async def fetch_large_reply(self, path: str, is_replay: bool) -> None:
        url, digest = f"{self._sidecar}{path}/proxy/free{LARGE_PATH}", sha256()
        async with self.session.post(url, data=b"{}") as reply:
            _check_replay(url, "Sidecar-Replayed" in reply.headers, is_replay)
            async for piece in reply.content.iter_any():
                digest.update(piece)
        if digest.digest() != sha256(b"".join(large_reply())).digest():
            raise BenchmarkError(f"{url} did not answer as the provider does.")


def _check_replay(url: str, was_replayed: bool, is_expected: bool) -> None:
    if was_replayed != is_expected:
        raise BenchmarkError(f"A call to {url} was {'' if was_replayed else 'not '}replayed.")
