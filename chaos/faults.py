"""Does the faults that were dealt, and undoes them."""

import asyncio
import itertools
import os
import signal
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping
from contextlib import asynccontextmanager, contextmanager

from chaos.clusters import Clusters
from chaos.kinds import WAYS, Fault
from chaos.load import Load
from chaos.losses import LOSSES, Losses
from chaos.processes import Victim
from chaos.stage import Stage
from tests.harness.relay import Relay

MOST_AT_ONCE = 3


async def inflict(faults: list[Fault], regions: Mapping[str, "Faults"], load: Load, handoffs: int) -> None:
    """Spread them evenly over the load. One does not wait for the one before it to end."""
    step, room = handoffs / (len(faults) + 1), asyncio.Semaphore(MOST_AT_ONCE)
    async with asyncio.TaskGroup() as group:
        for number, fault in enumerate(faults, start=1):
            load.allowed = int((number + 1) * step)
            await load.reaches(int((number - 0.5) * step))
            await room.acquire()
            await asyncio.sleep(fault.pause)
            group.create_task(regions[fault.region].do(fault)).add_done_callback(lambda _: room.release())
        load.allowed = handoffs


class Faults:
    """Those of one region."""

    def __init__(self, stage: Stage, losses: Losses) -> None:
        self._stage = stage
        self._losses = losses
        self._numbers = itertools.count()

    async def do(self, fault: Fault) -> None:
        await (self._lose(fault) if fault.action in LOSSES else ACTIONS[fault.action](self, fault))

    async def kill(self, fault: Fault) -> None:
        """SIGKILL, and then a start on the same data."""
        async with self._hurting(fault) as victim:
            self._stage.kill(victim)
            await asyncio.sleep(fault.seconds)
            await self._stage.start(victim)

    async def freeze(self, fault: Fault) -> None:
        """SIGSTOP, and then SIGCONT."""
        async with self._hurting(fault) as victim:
            os.kill(victim.pid, signal.SIGSTOP)
            try:
                await asyncio.sleep(fault.seconds)
            finally:
                os.kill(victim.pid, signal.SIGCONT)

    async def cut(self, fault: Fault) -> None:
        """Breaks connections and drops new ones: to the callbacks, to a sidecar, or from a sidecar to a backend."""
        await self._disturb(fault, Relay.block)

    async def delay(self, fault: Fault) -> None:
        """Holds up those connections' traffic, or that of a link between regions, in both directions."""
        await self._disturb(fault, lambda relay: setattr(relay, "delay", fault.seconds * 0.7))

    async def half_open(self, fault: Fault) -> None:
        """The open connections carry requests, but never again a reply or a hang-up. Their users have to notice."""
        await self._disturb(fault, Relay.half_open)

    async def partition(self, fault: Fault) -> None:
        """Cuts the link between two regions, or one region off from both others, for up to 20 s.

        On clusters, cuts Redis's primary or one NATS node off from all other servers, but not from the sidecars.
        """
        if fault.target in WAYS:
            await self.cut(fault)
            return
        backends = self._stage.backends
        assert isinstance(backends, Clusters)
        is_redis = fault.target == "redis"
        servers = backends.redis if is_redis else [backends.nats[fault.which % len(backends.nats)]]
        async with self._stage.turns_of(servers):
            server = await backends.steady_primary() if is_redis else servers[0]
            with self._noted(fault), backends.network.isolated(server):
                await asyncio.sleep(fault.seconds)

    async def skew(self, fault: Fault) -> None:
        """Sets Redis's clock up to 6 s ahead or behind, or a sidecar's up to a day, until the next skew."""
        with self._noted(fault):
            self._stage.skew(fault.target, fault.which)

    @contextmanager
    def _noted(self, fault: Fault, **more: object) -> Iterator[None]:
        number = next(self._numbers)
        self._stage.recorder.note("fault", number=number, **fault._asdict(), **more)
        yield
        self._stage.recorder.note("healed", number=number, **fault._asdict())

    @asynccontextmanager
    async def _hurting(self, fault: Fault) -> AsyncIterator[Victim]:
        victims = self._stage.victims[fault.target]
        victim = victims[fault.which % len(victims)]
        async with self._stage.turns[victim]:
            # Once a process has ended and been waited for, its id may be a stranger's.
            if not victim.running:
                raise RuntimeError(f"A process ended by itself: {fault.target}. See its log.")
            with self._noted(fault):
                yield victim

    async def _disturb(self, fault: Fault, begin: Callable[[Relay], None]) -> None:
        links = self._stage.links[fault.target]
        relays = links[fault.which % len(links)]
        async with self._stage.turns_of(relays):
            with self._noted(fault, connections=sum(relay.open for relay in relays)):
                for relay in relays:
                    begin(relay)
                await asyncio.sleep(fault.seconds)
                for relay in relays:
                    relay.unblock()
                    relay.delay = 0

    async def _lose(self, fault: Fault) -> None:
        async with self._stage.turns_of(self._stage.victims["redis"]):
            primary = await self._stage.backends.steady_primary()
            with self._noted(fault):
                await LOSSES[fault.action](self._losses, fault, primary)


ACTIONS: dict[str, Callable[[Faults, Fault], Awaitable[None]]] = {
    it.__name__.replace("_", "-"): it
    for it in (Faults.kill, Faults.freeze, Faults.cut, Faults.delay, Faults.half_open, Faults.partition, Faults.skew)
}
