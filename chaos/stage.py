"""Starts the sidecars and agents, with a relay on every connection that a fault may break."""

import asyncio
import random
from collections import defaultdict
from collections.abc import AsyncIterator, Iterable, Sequence
from contextlib import AsyncExitStack, ExitStack, asynccontextmanager, suppress
from dataclasses import dataclass, field, replace
from itertools import combinations
from pathlib import Path
from types import SimpleNamespace

import aiohttp
import orjson

from chaos.api import BROKEN, Api
from chaos.backends import Backends
from chaos.clocks import Clock, release_shared_memory
from chaos.history import Recorder
from chaos.processes import Child, Victim
from chaos.provider import provider_settings
from chaos.workload import A2A_TOKEN, ANSWERERS, HOME, NAMESPACE
from sidecar.cli.local.ports import HOST, free_port
from tests.harness.relay import Relay, Trap

ROOT = Path(__file__).parent.parent
SIDECARS, AGENTS = 3, 3
SIDECARS_ABROAD, AGENTS_ABROAD = 2, 1
OVER_SOCKET = 0.6  # of the director's calls
START_SECONDS = 90
# In seconds. What is due on Redis's clock waits out a step back, so its offsets are small: up to two claims long.
OFFSETS = {"redis": (-6, 6, -3, 3, -1, 1), "sidecar": (-3600, 3600, -5, 5, -86_400, 86_400)}


@dataclass
class Stage:
    """One region."""

    region: str
    folder: Path
    backends: Backends
    recorder: Recorder
    # Closed outside the event loop, so that no cancellation can leave a process behind.
    processes: ExitStack
    connections: AsyncExitStack
    provider_port: int
    # One fault at a time has a process, or a link by its first relay. All regions share this.
    turns: dict[object, asyncio.Lock]
    api: Api = field(init=False)
    callback_port: int = field(default_factory=free_port)
    sidecars: list[Child] = field(default_factory=list)
    agents: list[Child] = field(default_factory=list)
    ports: list[int] = field(default_factory=list)
    urls: list[str] = field(default_factory=list)
    ingresses: list[str] = field(default_factory=list)
    publics: list[str] = field(default_factory=list)
    # By where they lead, and then by sidecar. The callbacks of all sidecars share the one to the agents.
    links: dict[str, list[list[Relay]]] = field(default_factory=lambda: defaultdict(list))
    peers: dict[str, str] = field(default_factory=dict)  # the URLs of their NATS
    clocks: dict[str, list[Clock]] = field(default_factory=dict)

    @property
    def is_home(self) -> bool:
        return self.region == HOME

    @property
    def _size(self) -> tuple[int, int]:
        return (SIDECARS, AGENTS) if self.is_home else (SIDECARS_ABROAD, AGENTS_ABROAD)

    @property
    def victims(self) -> dict[str, list[Victim]]:
        return {
            "agent": [*self.agents],
            "sidecar": [*self.sidecars],
            "nats": [*self.backends.nats],
            "redis": [*self.backends.redis],
        }

    @asynccontextmanager
    async def turns_of(self, things: Iterable[object]) -> AsyncIterator[None]:
        """Against deadlocks, take Redis's servers first, then the links to Redis, and then those to NATS."""
        async with AsyncExitStack() as stack:
            for thing in things:
                await stack.enter_async_context(self.turns[thing])
            yield

    def kill(self, victim: Victim) -> None:
        release_shared_memory(victim)
        victim.kill()
        if victim in self.sidecars:
            self.recorder.note("sidecar_killed")
        self.backends.keep_role(victim)

    async def start(self, victim: Victim) -> None:
        await asyncio.to_thread(victim.start)
        await self.until_up(victim)

    def set_traps(self, request: bytes, reply: bytes | None = None) -> dict[Trap, Child]:
        """On each sidecar's way to Redis."""
        links = zip(self.sidecars, self.links["redis"], strict=True)
        return {relay.trap(request, reply): sidecar for sidecar, relays in links for relay in relays}

    async def kill_trapped(self, traps: dict[Trap, Child], until: asyncio.Task[None]) -> bool:
        """Kill and restart the first sidecar that springs one, if any does before that task ends."""
        springing = {asyncio.create_task(trap.sprung(None)): sidecar for trap, sidecar in traps.items()}
        try:
            done, _ = await asyncio.wait([until, *springing], return_when=asyncio.FIRST_COMPLETED)
        finally:
            for trap, task in zip(traps, springing, strict=True):
                task.cancel()
                trap.release()
        sidecar = next((it for task, it in springing.items() if task in done), None)
        # One that another fault has frozen or killed by now is left to that.
        if not sidecar or self.turns[sidecar].locked():
            return False
        async with self.turns[sidecar]:
            self.kill(sidecar)
            await self.start(sidecar)
        return True

    def fit_clocks(self) -> None:
        """Before anything is started. The primary and its replica share one, so the checks know which is in force."""
        shared = Clock(self.folder / "redis.clock")
        own = [Clock(self.folder / f"{it}.clock") for it in range(self._size[0])]
        self.clocks = {"redis": [shared], "sidecar": own}
        for server in self.backends.redis:
            server.binaries = replace(server.binaries, env=server.binaries.env | shared.variables)

    def skew(self, target: str, which: int) -> None:
        """It stays so until the next skew."""
        clock, offset = self.clocks[target][which % len(self.clocks[target])], OFFSETS[target][which]
        offset = -offset if offset == clock.offset else offset
        self.recorder.note("clock", of=target, offset=offset)
        clock.set(offset)

    async def start_sidecars(self, product: Path, more_settings: dict[str, str], seed: int) -> None:
        if self.peers:
            regions = {name: {"nats_url": url, "send": ["chaos.sent"]} for name, url in self.peers.items()}
            more_settings = more_settings | {"region": self.region, "regions": orjson.dumps(regions).decode()}
        for number in range(self._size[0]):
            port, ingress, public = free_port(), f"{HOST}:{free_port()}", f"{HOST}:{free_port()}"
            nats = [await self._relay(server) for server in self.backends.nats]
            redis = [await self._relay(server) for server in self.backends.redis]
            witnesses = [await self._relay(server) for server in self.backends.witnesses]
            front = await self._relay(SimpleNamespace(scheme="http", port=port))
            settings = {
                # One agent's replicas, so that an Idempotency-Key and the callback work at all of them.
                "agent": "chaos",
                "namespace": NAMESPACE,
                "listen": f"{HOST}:{port}",
                "ingress_listen": ingress,
                "public_listen": public,
                "a2a_clients": orjson.dumps({"caller": {"token": A2A_TOKEN, "subscriptions": [ANSWERERS]}}).decode(),
                "nats_url": ",".join(relay.url for relay in nats),
                **self.backends.settings(redis, witnesses),
                "providers": provider_settings(self.provider_port),
                "tick": "1",
                "watchdog_tick": "1",
                **more_settings,
            }
            variables = {f"SIDECAR_{name.upper()}": value for name, value in settings.items()}
            variables |= self.clocks["sidecar"][number].variables if self.clocks else {}
            log_file = self.folder / f"sidecar-{number}.log"
            self.sidecars.append(self._start(Child(lambda _: ["-m", "sidecar", "serve"], product, log_file, variables)))
            for name, relays in (("nats", nats), ("redis", redis + witnesses), ("sidecar", [front])):
                self.links[name].append(relays)
            self.ports.append(port)
            self.urls.append(front.url)
            self.ingresses.append(f"http://{ingress}")
            self.publics.append(f"http://{public}")
        self.api = Api(self.urls, self.recorder, random.Random(f"{seed} routes"), OVER_SOCKET)
        self.connections.push_async_callback(self.api.close)
        for sidecar in self.sidecars:
            await self.until_up(sidecar, "/readyz")

    async def relay_callbacks(self) -> str:
        """Returns the URL to call."""
        relay = await self._relay(SimpleNamespace(scheme="http", port=self.callback_port))
        self.links["agent"].append([relay])
        return f"{relay.url}/"

    def start_agents(self, seed: int) -> None:
        for number in range(self._size[1]):
            name = f"agent-{number}"

            def arguments(life: int, name: str = name) -> list[str]:
                region = self.region if self.peers else ""
                own = [str(self.folder / "history"), name, f"{seed} {region}{name} {life}", region]
                return ["-m", "chaos.agent", *own, str(self.callback_port), *self.urls]

            self.agents.append(self._start(Child(arguments, ROOT, self.folder / f"{name}.log", {})))

    def stop_agents(self) -> None:
        for agent in self.agents:
            agent.kill()

    async def until_up(self, victim: Victim, probe: str = "/livez") -> None:
        """A server is up when its `start` returns; a child only some time later."""
        async with asyncio.timeout(START_SECONDS), aiohttp.ClientSession() as session:
            while victim.running and not await self._is_up(victim, session, probe):  # noqa: ASYNC110
                await asyncio.sleep(0.1)

    async def _is_up(self, victim: Victim, session: aiohttp.ClientSession, probe: str) -> bool:
        if victim in self.agents:
            return any((self.folder / "history").glob(f"agent-*.{victim.pid}.jsonl"))
        for sidecar, port in zip(self.sidecars, self.ports, strict=True):
            if sidecar is victim:
                with suppress(*BROKEN):
                    async with session.get(f"http://{HOST}:{port}{probe}") as response:
                        return response.ok
                return False
        return True

    async def _relay(self, target: object) -> Relay:
        relay: Relay = await self.connections.enter_async_context(Relay(target))
        return relay

    def _start(self, child: Child) -> Child:
        self.processes.callback(child.kill)
        self.processes.callback(release_shared_memory, child)
        child.start()
        return child


async def join(stages: Sequence[Stage]) -> None:
    """Relays between the regions, before their sidecars start. Both ends of a link list its relays in one order."""
    for pair in combinations(stages, 2):
        link = []
        for source, target in (pair, pair[::-1]):
            relays = [await source._relay(server) for server in target.backends.nats]
            source.peers[target.region] = ",".join(relay.url for relay in relays)
            link += relays
        for stage in pair:
            stage.links["link"].append(link)
    for stage in stages:
        stage.links["region"] = [[relay for link in stage.links["link"] for relay in link]]
