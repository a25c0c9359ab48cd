"""Two regions an ocean apart, each with its own servers and one sidecar, which also carries its link."""

import asyncio
from collections.abc import Awaitable, Callable

from benchmarks.daemons import Daemon
from benchmarks.distance import DistantSidecar
from benchmarks.driver import Driver
from benchmarks.errors import BenchmarkError
from benchmarks.lab import Lab
from benchmarks.workload import now
from sidecar.cli.local.distance import DistantServer

HOME, ABROAD = "fra", "sin"
GLOBAL, LOCAL = "shared", "own"  # spaces
SENT = "bench.sent"  # the type of event that travels
PATIENCE_SECONDS = 120


class World:
    def __init__(self, lab: Lab) -> None:
        self.driver = Driver(lab)
        labs = {HOME: lab, ABROAD: lab.another()}
        # By the region whose NATS each leads to.
        self.links = {name: lab.cleanup.enter_context(DistantServer(it.nats)) for name, it in labs.items()}
        self.daemons = []
        for name, peer in ((HOME, ABROAD), (ABROAD, HOME)):
            link = {f"regions__{peer}__nats_url": self.links[peer].url, f"regions__{peer}__send": SENT}
            self.daemons.append(Daemon(lab, name, labs[name].nats.url, labs[name].redis.url, region=name, **link))
        self.pids = {
            f"{name}'s {role}": process.pid
            for (name, it), daemon in zip(labs.items(), self.daemons, strict=True)
            for role, process in (("sidecar", daemon.child), ("Redis", it.redis), ("NATS", it.nats))
        }
        for daemon in self.daemons:
            daemon.wait_until_ready()
        self.clients = self.home, self.abroad = self.driver.connect(self.daemons)
        self.driver.run(self.settle())
        self.driver.run(self.share(GLOBAL))

    async def share(self, space: str) -> None:
        for client in self.clients:
            await client.call("PUT", f"/v1/spaces/{space}", {"scope": "global"})
        await self.settle(space)

    async def settle(self, space: str | None = None) -> None:
        """Wait until both links are up and hold nothing, and both regions have seen all of the space."""

        async def is_quiet() -> bool:
            for client in self.clients:
                (peer,) = (await client.call("GET", "/v1/regions"))["regions"]
                if peer["refused"]:
                    raise BenchmarkError(f"A region refused a message: {peer['last_refusal']}")
                if peer["pending"] or not peer["connected"]:
                    return False
                if space:
                    shown = await client.call("GET", f"/v1/spaces/{space}")
                    if not (shown["settled"] and shown["regions"]):
                        return False
            return True

        await until(is_quiet, "The regions did not settle", pause=0.1)


class OneHome:
    """The way without regions: one set of servers, with a sidecar beside them and one abroad."""

    def __init__(self, lab: Lab, driver: Driver) -> None:
        own = lab.another()  # in a region's namespace, the distant sidecar would take on some of the link's work
        near = Daemon(own, "near", own.nats.url, own.redis.url)
        near.wait_until_ready()
        self.distant = DistantSidecar(own)
        self.near, self.far = driver.connect([near, self.distant.daemon])


async def until(holds: Callable[[], Awaitable[bool]], failure: str, pause: float = 0.02) -> None:
    deadline = now() + PATIENCE_SECONDS * 1e9
    while not await holds():
        if now() > deadline:
            raise BenchmarkError(f"{failure} in {PATIENCE_SECONDS} s.")
        await asyncio.sleep(pause)
