"""How soon output reaches a reader, what a token of it costs beside an event, and what many readers cost.

Tokens come at 100 a second from each worker. Slower ones are joined less, and so each costs more.

- `output-latency`: Each token is a POST that has the time of its writing. In the second way, the run has another
  reader, which has left 32 MiB unread.
- `output-cost`: 8 workers, with no reader. CPU is that of their sidecar, NATS and Redis; bytes are those of the log,
  the audit trail and output. No queue takes the events. A proxied token is measured with and without `Sidecar-Output`,
  and output's cost is the difference.
- `output-readers`: The sidecar's RSS without mapped files, before the readers connect and after each has had 8 texts.
"""

import asyncio
import socket
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager
from functools import partial
from itertools import count

import orjson
from aiohttp import ClientResponse, ClientSession, ClientTimeout, TCPConnector

from benchmarks.agents.over_http import Client
from benchmarks.chat_provider import PACED_PATH, TOKENS_A_SECOND, WORD
from benchmarks.daemons import Daemon
from benchmarks.driver import Driver, take
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab, allow_files
from benchmarks.options import Options
from benchmarks.processes import cpu_seconds, own_mib
from benchmarks.results import Figure, Result, Target
from benchmarks.rounds import figures, interleave, ratios
from benchmarks.route import Slice
from benchmarks.scenarios import proxy
from benchmarks.stats import percentile
from benchmarks.workload import now
from sidecar.cli.local.ports import HOST

MOST_P99_MS, MOST_SHARE, READERS, MOST_ADDED_MIB = 100, 0.1, 1000, 50
SPEAKERS, STALLED_MIB = 8, 32

_QUEUE = "/v1/subscriptions/agent"
_STREAM = {"Accept": "text/event-stream"}
_EVENT, _POSTED, _CALL, _STREAMED = "an event", "a POST of output", "a proxied token", "a proxied token, as output"
_ADDED = "what output adds to a proxied token"
_ALONE, _BESIDE = "a reader", "a reader beside one that has stopped"
# For the audit records to be stored, which is part of an event's cost.
_TRAILING_SECONDS = 0.6


class _Stage:
    """A worker's sidecar with a provider, and a reader's."""

    def __init__(self, lab: Lab) -> None:
        self.driver = driver = Driver(lab)
        _, self.writing = proxy.start(lab)
        self.reading = Daemon(lab, "reader", lab.nats.url, lab.redis.url)
        self.reading.wait_until_ready()
        self.client: Client = driver.connect([self.writing])[0]
        self.session = driver.run(_connect())
        driver.at_end(self.session.close)
        self._numbers = count()
        driver.run(self.client.call("PUT", _QUEUE, {"types": ["task"], "ack_timeout": "10m"}))

    @asynccontextmanager
    async def tasks(self, number: int = 1) -> AsyncIterator[list[tuple[str, str]]]:
        """A run's id, as long as those that the sidecar makes, and its delivery's path, for each of so many."""
        for _ in range(number):
            body = {"id": f"{next(self._numbers):032x}", "tasks": {"draft": {"to": "agent"}}}
            await self.client.call("POST", "/v1/runs", body)
        taken = [(it["event"]["run"], f"/v1/deliveries/{it['id']}") for it in await take(self.client, _QUEUE, number)]
        yield taken
        for _, path in taken:
            await self.client.call("POST", f"{path}/ack")

    async def say(self, path: str, text: str) -> None:
        await self.client.call("POST", f"{path}/output", {"text": text})

    async def follow(self, run: str, exits: AsyncExitStack) -> ClientResponse:
        url = f"{self.reading.url}/v1/runs/{run}/output"
        return await exits.enter_async_context(self.session.get(url, headers=_STREAM))

    async def time_tokens(self, run: str, path: str, seconds: float, earlier: int = 0) -> Slice:
        """Each token is the time at which it was written. `earlier` characters of other text come first."""
        delays, tokens = list[float](), max(2, int(seconds * TOKENS_A_SECOND))
        async with AsyncExitStack() as exits:
            texts = _texts(await self.follow(run, exits))
            await self.say(path, " ")
            while earlier >= 0:
                earlier -= len(await anext(texts))
            writing = asyncio.create_task(_paced(tokens, lambda: self.say(path, f"{now()} ")))
            while len(delays) < tokens:
                written = (await anext(texts)).split()
                delays += [(now() - int(it)) / 1e6 for it in written]
            await writing
        return Slice(tokens, {f"p{rank}": percentile(delays, rank) for rank in (50, 99)}, {})


async def _connect() -> ClientSession:
    limits = {"connector": TCPConnector(limit=0), "timeout": ClientTimeout(total=None), "read_bufsize": 2**20}
    return ClientSession(raise_for_status=True, **limits)  # type: ignore[arg-type]


async def _texts(reply: ClientResponse) -> AsyncIterator[str]:
    async for line in reply.content:
        if line.startswith(b"data:") and (text := orjson.loads(line[5:]).get("text")):
            yield text
    raise BenchmarkError("A stream of output ended early.")


async def _paced(tokens: int, write: Callable[[], Awaitable[object]], phase: float = 0) -> None:
    start = time.monotonic()
    for number in range(tokens):
        await asyncio.sleep(start + (number + phase) / TOKENS_A_SECOND - time.monotonic())
        await write()


def latency(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    stage = _Stage(lab)

    async def timed(is_beside: bool, seconds: float) -> Slice:
        async with stage.tasks() as ((run, path),):
            with socket.socket() as stopped:
                if is_beside:
                    await _stall(stage, stopped, run, path)
                return await stage.time_tokens(run, path, seconds, is_beside * STALLED_MIB * 2**20)

    def entrant(is_beside: bool, seconds: float) -> Slice:
        return stage.driver.run(timed(is_beside, seconds), seconds)

    entrants = {_ALONE: partial(entrant, False), _BESIDE: partial(entrant, True)}
    slices = interleave(entrants, options.rounds, options.slice_seconds)
    result = Result("From a worker's write to a reader at another sidecar", figures(slices, {"p50": "p50, ms"}))
    worst = figures(slices, {"p99": "p99, ms"})
    result.figures += [
        *worst,
        Figure("p99 over a lone reader's", _BESIDE, ratios(slices[_BESIDE], slices[_ALONE], "p99")),
    ]
    result.targets += [Target(f"{it.subject}, p99, ms", it.median, "at most", MOST_P99_MS) for it in worst]
    return result


async def _stall(stage: _Stage, stopped: socket.socket, run: str, path: str) -> None:
    """Have a reader ask for the run's output and read none, and say more than the sockets hold."""
    stopped.setsockopt(socket.SOL_SOCKET, socket.SO_RCVBUF, 4096)
    stopped.connect((HOST, stage.reading.port))
    request = f"GET /v1/runs/{run}/output HTTP/1.1\r\nHost: {HOST}\r\nAccept: text/event-stream\r\n\r\n"
    stopped.sendall(request.encode())
    for _ in range(STALLED_MIB * 4):
        await stage.say(path, "x" * 2**18)
    if not stopped.recv(12).endswith(b"200"):
        raise BenchmarkError("The reader that is to stop was refused.")


def cost(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    stage = _Stage(lab)
    client, pids = stage.client, (stage.writing.child.pid, lab.nats.pid, lab.redis.pid)

    async def write(way: str, tokens: int, run: str, path: str, phase: float) -> None:
        if way == _EVENT:
            event = {"type": "token", "run": run, "data": {"text": WORD}}
            await _paced(tokens, partial(client.call, "POST", "/v1/events", event), phase)
        elif way == _POSTED:
            await _paced(tokens, partial(stage.say, path, WORD), phase)
        else:
            await asyncio.sleep(phase / TOKENS_A_SECOND)
            url, ask = f"{stage.writing.url}{path}/proxy/free{PACED_PATH}", {"stream": True, "max_tokens": tokens}
            async with stage.session.post(url, json=ask, headers={"Sidecar-Output": str(way == _STREAMED)}) as reply:
                await reply.read()

    async def stored() -> int:
        stores = (await client.call("GET", "/v1/stores"))["stores"]
        return sum(it["bytes"] for it in stores if it["name"] in ("log", "audit", "output"))

    async def measured(way: str, seconds: float) -> Slice:
        tokens = max(2, int(seconds * TOKENS_A_SECOND))
        async with stage.tasks(SPEAKERS) as tasks:
            await asyncio.sleep(_TRAILING_SECONDS)
            size, cpu = await stored(), sum(map(cpu_seconds, pids))
            await asyncio.gather(*(write(way, tokens, *it, index / SPEAKERS) for index, it in enumerate(tasks)))
            await asyncio.sleep(_TRAILING_SECONDS)
            cpu, size = sum(map(cpu_seconds, pids)) - cpu, await stored() - size
        for run, _ in tasks if way in (_POSTED, _STREAMED) else ():
            if await _text_of(client, run) != WORD * tokens:
                raise BenchmarkError(f"The output of {run} is not what was said.")
        total = tokens * SPEAKERS
        return Slice(total, {"cpu": cpu / total * 1e6, "bytes": size / total}, {})

    def entrant(way: str, seconds: float) -> Slice:
        return stage.driver.run(measured(way, seconds), seconds)

    entrants = {way: partial(entrant, way) for way in (_EVENT, _POSTED, _CALL, _STREAMED)}
    slices = interleave(entrants, options.rounds, options.slice_seconds)
    slices[_ADDED] = [
        Slice(said.count, {key: said.values[key] - silent.values[key] for key in said.values}, {})
        for said, silent in zip(slices[_STREAMED], slices[_CALL], strict=True)
    ]
    title = f"A token, from {SPEAKERS} workers at {TOKENS_A_SECOND} a second each"
    result = Result(title, figures(slices, {"cpu": "CPU, µs", "bytes": "bytes stored"}))
    for way in (_ADDED, _POSTED):
        for key, metric in (("cpu", "CPU"), ("bytes", "bytes")):
            share = Figure(f"{metric} over an event's", way, ratios(slices[way], slices[_EVENT], key))
            result.figures.append(share)
            if way == _ADDED:  # a POST for each token is not streamed, and pays for its request as an event does
                result.targets.append(Target(f"{way}, {share.metric}", share.median, "at most", MOST_SHARE))
    return result


async def _text_of(client: Client, run: str) -> str:
    text, cursor = "", "0"
    while (page := await client.call("GET", f"/v1/runs/{run}/output?limit=500&after={cursor}"))["output"]:
        text, cursor = text + "".join(it.get("text", "") for it in page["output"]), page["cursor"]
    return text


def readers(lab: Lab, options: Options) -> Result | None:
    if "sidecar" not in options.contenders:
        return None
    number = options.sized(READERS, 10)
    allow_files(2 * number + 256)
    result = Result(f"{number:,} readers of output at one sidecar", [])

    async def added_mib(stage: _Stage, runs: int) -> float:
        async with stage.tasks() as (warm_up,):
            await stage.time_tokens(*warm_up, 0.1)
        before = own_mib(stage.reading.child.pid)
        async with AsyncExitStack() as exits, stage.tasks(runs) as tasks:
            streams = [_texts(await stage.follow(tasks[it % runs][0], exits)) for it in range(number)]
            for _ in range(8):
                for _, path in tasks:
                    await stage.say(path, WORD * 5)
                if {await anext(it) for it in streams} != {WORD * 5}:
                    raise BenchmarkError("A reader did not get what was said.")
            return own_mib(stage.reading.child.pid) - before

    for subject, runs in (("all of one run", 1), ("each of its own run", number)):
        stage = _Stage(lab.another())
        added = stage.driver.run(added_mib(stage, runs))
        result.figures.append(Figure("memory added, MiB", subject, [added]))
        result.targets.append(Target(f"memory added, {subject}, MiB", added, "at most", MOST_ADDED_MIB))
    return result
