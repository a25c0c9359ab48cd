"""Many readers of one key, each with a sidecar of its own, who watch it or poll it; and the key's writer."""

import asyncio
from collections.abc import AsyncIterator, Callable
from contextlib import asynccontextmanager, suppress

import orjson
from aiohttp import ClientSession, ClientTimeout, TCPConnector

from benchmarks.driver import Driver
from benchmarks.errors import BenchmarkError
from benchmarks.fleet import start_instances
from benchmarks.lab import Lab
from benchmarks.workload import FIRST_NUMBER, now, payload
from sidecar.cli.local.ports import HOST

READERS = 50
PROCESSES = 2
POLL_SECONDS = 0.5
WATCHING = "watching"
POLLING = f"polling every {POLL_SECONDS * 1000:g} ms"

# Each way of reading has a space, which is named after its mode.
_SPACES = {WATCHING: "push", POLLING: "pull"}
_PATIENCE_SECONDS = 30


class Audience:
    def __init__(self, lab: Lab, driver: Driver, nats_url: str) -> None:
        (self._writer,) = driver.start_sidecars(["writer"])
        self._number = FIRST_NUMBER
        self._sightings: asyncio.Queue[tuple[int, int] | Exception] = asyncio.Queue()
        for space in _SPACES.values():
            driver.run(self._writer.call("PUT", f"/v1/spaces/{space}", {"mode": space}))
        self._ports = start_instances(lab, READERS, PROCESSES, nats_url)

    @asynccontextmanager
    async def reading(self, way: str) -> AsyncIterator[None]:
        """Inside, every reader has seen the key, and goes on reading it."""
        self._sightings = asyncio.Queue()
        await self._write(way)
        async with ClientSession(connector=TCPConnector(limit=0), timeout=ClientTimeout(total=None)) as session:
            readers = [asyncio.create_task(self._read(session, way, index)) for index in range(READERS)]
            try:
                await self._seen_by_all()
                yield
                for reader in readers:
                    if reader.done():
                        raise BenchmarkError(f"A reader stopped: {self._sightings.get_nowait()!r}")
            finally:
                for reader in readers:
                    reader.cancel()
                await asyncio.gather(*readers, return_exceptions=True)

    async def change(self, way: str) -> list[float]:
        """For each reader, the milliseconds from just before the write until it had the new value."""
        start = now()
        await self._write(way)
        return [(moment - start) / 1e6 for moment in await self._seen_by_all()]

    async def _write(self, way: str) -> None:
        self._number += 1
        await self._writer.call("PUT", f"/v1/state/{_SPACES[way]}/key", {"value": payload(self._number)})

    async def _seen_by_all(self) -> list[int]:
        moments: list[int] = []
        with suppress(TimeoutError):
            async with asyncio.timeout(_PATIENCE_SECONDS):
                while len(moments) < READERS:
                    sighting = await self._sightings.get()
                    if isinstance(sighting, Exception) or sighting[0] != self._number:
                        raise BenchmarkError(f"A reader got {sighting!r} in place of the latest value.")
                    moments.append(sighting[1])
                return moments
        raise BenchmarkError(f"Only {len(moments)} of {READERS} readers saw a change in {_PATIENCE_SECONDS} s.")

    async def _read(self, session: ClientSession, way: str, index: int) -> None:
        url = f"http://{HOST}:{self._ports[index]}/v1"

        def saw(number: int) -> None:
            self._sightings.put_nowait((number, now()))

        try:
            if way == WATCHING:
                await watch(session, f"{url}/watch/{_SPACES[way]}", saw)
            else:
                await _poll(session, f"{url}/state/{_SPACES[way]}/key", POLL_SECONDS * index / READERS, saw)
        except Exception as error:
            self._sightings.put_nowait(error)


async def watch(session: ClientSession, url: str, saw: Callable[[int], None]) -> None:
    async with session.get(url, headers={"Accept": "text/event-stream"}, raise_for_status=True) as reply:
        async for line in reply.content:
            if line.startswith(b"data:"):
                event = orjson.loads(line.removeprefix(b"data:"))
                saw(event.get("items", [event])[0]["value"]["n"])
    raise BenchmarkError("A watch ended.")


async def _poll(session: ClientSession, url: str, phase: float, saw: Callable[[int], None]) -> None:
    known = None
    while True:
        await asyncio.sleep((phase - now() / 1e9) % POLL_SECONDS)
        async with session.get(url, raise_for_status=True) as reply:
            number = orjson.loads(await reply.read())["value"]["n"]
        if number != known:
            saw(known := number)
        await asyncio.sleep(POLL_SECONDS / 10)  # a timer that fires early must not poll twice in one period
