"""Does the faults that were dealt, and undoes them."""

import asyncio
import itertools
import os
import signal
from collections.abc import Iterator
from contextlib import contextmanager

from chaos.clusters import Clusters
from chaos.history import Recorder
from chaos.kinds import Fault
from chaos.load import Load
from chaos.losses import Losses
from chaos.stage import Stage

MOST_AT_ONCE = 3


class Faults:
    def __init__(self, stage: Stage, recorder: Recorder, losses: Losses) -> None:
        self._stage = stage
        self._recorder = recorder
        self._losses = losses
        self._room = asyncio.Semaphore(MOST_AT_ONCE)
        self._numbers = itertools.count()
        self._actions = {
            **dict.fromkeys(("kill", "freeze"), self._hurt),
            **dict.fromkeys(("cut", "delay", "half-open"), self._disturb),
            **dict.fromkeys(losses.actions, self._lose),
            "partition": self._partition,
            "skew": self._skew,
        }

    async def run(self, faults: list[Fault], load: Load, handoffs: int) -> None:
        """Spread them evenly over the load. One does not wait for the one before it to end."""
        step = handoffs / (len(faults) + 1)
        async with asyncio.TaskGroup() as group:
            for number, fault in enumerate(faults, start=1):
                load.allowed = int((number + 1) * step)
                await load.reaches(int((number - 0.5) * step))
                await self._room.acquire()
                await asyncio.sleep(fault.pause)
                task = group.create_task(self._actions[fault.action](fault))
                task.add_done_callback(lambda _: self._room.release())
            load.allowed = handoffs

    @contextmanager
    def _noted(self, fault: Fault, **more: object) -> Iterator[None]:
        number = next(self._numbers)
        self._recorder.note("fault", number=number, **fault._asdict(), **more)
        yield
        self._recorder.note("healed", number=number, **fault._asdict())

    async def _hurt(self, fault: Fault) -> None:
        victims = self._stage.victims[fault.target]
        victim = victims[fault.which % len(victims)]
        async with self._stage.turns[victim]:
            # Once a process has ended and been waited for, its id may be a stranger's.
            if not victim.running:
                raise RuntimeError(f"A process ended by itself: {fault.target}. See its log.")
            with self._noted(fault):
                if fault.action == "kill":
                    self._stage.kill(victim)
                    await asyncio.sleep(fault.seconds)
                    await self._stage.start(victim)
                    return
                os.kill(victim.pid, signal.SIGSTOP)
                try:
                    await asyncio.sleep(fault.seconds)
                finally:
                    os.kill(victim.pid, signal.SIGCONT)

    async def _disturb(self, fault: Fault) -> None:
        links = self._stage.links[fault.target]
        relays = links[fault.which % len(links)]
        async with self._stage.turns[relays[0]]:
            with self._noted(fault, connections=sum(relay.open for relay in relays)):
                for relay in relays:
                    if fault.action == "cut":
                        relay.block()
                    elif fault.action == "delay":
                        relay.delay = fault.seconds * 0.7
                    else:
                        relay.half_open()  # for good: whoever uses them has to notice
                await asyncio.sleep(fault.seconds)
                for relay in relays:
                    relay.unblock()
                    relay.delay = 0

    async def _lose(self, fault: Fault) -> None:
        async with self._stage.turns_of(self._stage.victims["redis"]):
            primary = await self._stage.backends.steady_primary()
            with self._noted(fault):
                await self._losses.actions[fault.action](fault, primary)

    async def _partition(self, fault: Fault) -> None:
        backends = self._stage.backends
        assert isinstance(backends, Clusters)
        is_redis = fault.target == "redis"
        servers = backends.redis if is_redis else [backends.nats[fault.which % len(backends.nats)]]
        async with self._stage.turns_of(servers):
            server = await backends.steady_primary() if is_redis else servers[0]
            with self._noted(fault), backends.network.isolated(server):
                await asyncio.sleep(fault.seconds)

    async def _skew(self, fault: Fault) -> None:
        with self._noted(fault):
            self._stage.skew(fault.target, fault.which)
