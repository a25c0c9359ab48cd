"""Regions that share a namespace's name, each on servers of its own, with links that a test can cut and delay."""

import asyncio
import time
from contextlib import AsyncExitStack, suppress
from itertools import permutations

from sidecar.cli.local.ports import HOST
from tests.harness import oracle
from tests.harness.fleet import Fleet
from tests.harness.relay import Relay
from tests.harness.waiting import eventually


class Ocean(Relay):
    """Its delay holds up no later bytes, as on a long cable."""

    is_deaf = False  # replies are lost

    async def _pass_requests(self, reader, writer, *_):
        await self._carry(reader, writer)

    async def _pass_replies(self, reader, writer, *_):
        await self._carry(reader, writer, are_replies=True)

    async def _carry(self, reader, writer, are_replies=False):
        under_way = asyncio.Queue()

        async def deliver():
            while True:
                due, data = await under_way.get()
                await asyncio.sleep(due - time.monotonic())
                if not (are_replies and self.is_deaf):
                    writer.write(data)

        delivering = asyncio.create_task(deliver())
        try:
            with suppress(OSError):
                while data := await reader.read(2**16):
                    under_way.put_nowait((time.monotonic() + self.delay, data))
        finally:
            delivering.cancel()


class World:
    def __init__(self, servers_of, folder, durability):
        """`servers_of(name)` gives a region's NATS and Redis."""
        self.fleets = {}
        self.links = {}  # by (from, to)
        self._servers_of = servers_of
        self._folder = folder
        self._durability = durability
        self._send = []
        self._sidecars = {}
        self._stack = AsyncExitStack()

    def __getitem__(self, region):
        return self.fleets[region]

    def plan(self, *regions, send=None):
        """Add regions. Sidecars that start from now on have all as peers."""
        self._send = self._send if send is None else send
        for region in regions:
            if region not in self.fleets:
                (self._folder / region).mkdir(exist_ok=True)
                fleet = Fleet(*self._servers_of(region), self._folder / region, self._durability)
                fleet.namespace = next(iter(self.fleets.values()), fleet).namespace
                self.fleets[region] = fleet

    async def settings(self, region):
        """Those of a sidecar that carries this region's links."""
        for pair in permutations(self.fleets, 2):
            if pair not in self.links:
                self.links[pair] = await self._stack.enter_async_context(Ocean(self.fleets[pair[1]].nats))
        settings = {"region": region}
        for peer in self.fleets.keys() - {region}:
            settings[f"regions__{peer}__nats_url"] = f"nats://{HOST}:{self.links[region, peer].port}"
            settings[f"regions__{peer}__send"] = ",".join(self._send)
        return settings

    async def sidecar(self, region, agent="agent", **settings):
        sidecar = await self.fleets[region].start(agent, **await self.settings(region) | settings)
        self._sidecars.setdefault(region, []).append(sidecar)
        return sidecar

    async def spawn(self, region, agent="agent", **settings):
        sidecar = await self.fleets[region].spawn(agent, **await self.settings(region) | settings)
        self._sidecars.setdefault(region, []).append(sidecar)
        return sidecar

    async def start(self, *regions, send=None, **settings):
        """A sidecar in each region, once all their links are up."""
        self.plan(*regions, send=send)
        await self.settings(regions[0])
        sidecars = await asyncio.gather(*(self.sidecar(region, **settings) for region in regions))
        await self.settle()
        return sidecars

    def cut(self, region, other=None):
        """In both directions. Without `other`, from all."""
        for pair, link in self.links.items():
            if region in pair and other in (None, *pair):
                link.block()

    def heal(self):
        for link in self.links.values():
            link.unblock()

    def delay(self, seconds):
        """Each way, on every link."""
        for link in self.links.values():
            link.delay = seconds

    async def status(self, region):
        """By peer, as the region's newest sidecar that is ready shows it. Empty if it has none."""
        for sidecar in reversed(self._sidecars.get(region, [])):
            if await sidecar.is_ready() and (reply := await sidecar.get("/v1/regions")).status == 200:
                return {peer["name"]: peer for peer in reply.json["regions"]}
        return {}

    async def settle(self, timeout=30):
        """Wait until every link that is not cut or retired is up, and has nothing pending."""
        busy = []

        async def is_quiet():
            statuses = {region: await self.status(region) for region in self.fleets}
            busy[:] = [
                (region, peer)
                for region, peers in statuses.items()
                for name, peer in peers.items()
                if statuses.get(name) and not (self.links[region, name].blocked or peer["retired"])
                if peer["pending"] or not peer["connected"]
            ]
            return not busy

        async def stays_quiet():
            # One region's message may cause another's, in a region that was looked at before.
            return await is_quiet() and await is_quiet()

        try:
            await eventually(stays_quiet, timeout, interval=0.05)
        except AssertionError:
            raise AssertionError(f"The links have not settled: {busy}") from None

    async def close(self, is_checked=True):
        async with AsyncExitStack() as stack:
            for fleet in self.fleets.values():
                if is_checked:
                    stack.push_async_callback(fleet.remove_namespace)
                    stack.push_async_callback(oracle.check, fleet)
            stack.push_async_callback(self._stack.aclose)
            for fleet in self.fleets.values():
                stack.push_async_callback(fleet.close)
