"""The faults in which Redis loses writes that were answered, which only the journal makes up for.

Each has a write of its own answered once the copy that will survive is fixed, so that the loss is certain.
"""

import asyncio
import shutil
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from chaos import ledger
from chaos.clusters import Clusters
from chaos.kinds import Fault
from chaos.stage import Stage
from sidecar.cli.local.servers import Server
from tests.harness.clusters import command

# For up to so long before a loss, NATS is slow. Redis then has records that the journal lacks.
TAIL_SECONDS = 0.35
REBUILD_SECONDS = 10  # for a sidecar to begin one
# In the arguments of a script that replays, and no other.
_REPLAYING = b"\xa8messages"


class Losses:
    def __init__(self, stage: Stage, publish: Callable[[], Awaitable[None]], patience: float) -> None:
        self._stage = stage
        self._backends = stage.backends
        self._api = stage.api
        self._publish = publish  # fresh events, to be under way in a loss
        self._patience = patience
        self._cursor = "0"  # the log's end before the latest loss

    async def flush(self, fault: Fault, primary: Server) -> None:
        """FLUSHALL."""
        async with self._losing(fault):
            await command(primary, "FLUSHALL")
        await self._until_back()

    async def flush_and_kill(self, fault: Fault, primary: Server) -> None:
        """FLUSHALL, and the sidecar that rebuilds is killed once Redis has taken its first messages."""
        stage = self._stage
        async with self._losing(fault):
            await command(primary, "FLUSHALL")
            traps = stage.set_traps(_REPLAYING, b"")
        if await stage.kill_trapped(traps, until=asyncio.create_task(asyncio.sleep(REBUILD_SECONDS))):
            self._api.recorder.note("rebuilder_killed")
        await self._until_back()

    async def roll_back(self, fault: Fault, primary: Server) -> None:
        """Redis is killed, and started from an older RDB snapshot; if skewed, with another clock."""
        copy = await self._copy(primary)
        await asyncio.sleep(fault.seconds)
        await self._restore(fault, primary, copy)

    async def roll_back_to_fork(self, fault: Fault, primary: Server) -> None:
        """A flush, and a rollback to records that the journal never got, whose numbers it has since given to others."""
        async with self._losing(fault, share=1):
            copy = await self._copy(primary)
            await command(primary, "FLUSHALL")
        await self._until_back()
        await self._restore(fault, primary, copy)

    async def _copy(self, primary: Server) -> Path:
        await command(primary, "SAVE")
        return (primary.directory / "dump.rdb").replace(self._stage.folder / "older.rdb")

    async def _restore(self, fault: Fault, primary: Server, copy: Path) -> None:
        async with self._losing(fault):
            self._stage.kill(primary)
        # A child that is rewriting the old data may outlive the kill, but only its parent would put that in place.
        shutil.rmtree(primary.directory / "appendonlydir")
        shutil.move(copy, primary.directory / "appendonly.aof")
        await self._stage.start(primary)
        await self._until_back()

    async def fail_over(self, fault: Fault, primary: Server) -> None:
        """The replica is cut off and the primary killed; if skewed, the replica takes over with another clock."""
        backends = self._backends
        assert isinstance(backends, Clusters)
        with backends.holding_back_replica(primary):
            await asyncio.sleep(min(fault.seconds, 1))
            async with self._losing(fault):
                self._stage.kill(primary)
        await backends.until_replaced(primary)
        await self._stage.start(primary)
        await self._until_back()

    async def split(self, fault: Fault, primary: Server) -> None:
        """One sidecar is left with the old primary, which takes writes all along. The others get a stale replica."""
        backends, links = self._backends, self._stage.links["redis"]
        assert isinstance(backends, Clusters)
        loyal, old = links[fault.which % len(links)], backends.redis.index(primary)
        # The loyal sidecar reaches only the old primary, and the others all but that.
        cut = [relay for relays in links for at, relay in enumerate(relays) if (relays is loyal) != (at == old)]
        async with AsyncExitStack() as stack:
            await stack.enter_async_context(self._stage.turns_of(relays[0] for relays in links))
            await stack.enter_async_context(backends.living_on(primary))
            stack.enter_context(backends.holding_back_replica(primary))
            async with self._losing(fault):
                stack.enter_context(backends.network.isolated(primary))
                for relay in cut:
                    relay.block()
                    stack.callback(relay.unblock)
            await backends.until_replaced(primary)
            await self._until_back([url for url, it in zip(self._stage.urls, links, strict=True) if it is not loyal])
            await asyncio.sleep(fault.seconds)

    @asynccontextmanager
    async def _losing(self, fault: Fault, share: float | None = None) -> AsyncIterator[None]:
        """Around the step that loses writes. It makes sure of some, and of calls that are under way.

        `share` is of TAIL_SECONDS. Without it, the fault decides.
        """
        await ledger.write(self._api)
        self._cursor = (await self._api.get("/v1/events?after=now"))["cursor"]
        links = self._stage.links["nats"]
        async with self._stage.turns_of(relays[0] for relays in links):
            await self._publish()
            slow = [relay for relays in links for relay in relays]
            delay = TAIL_SECONDS * ((fault.which % 3) / 2 if share is None else share)
            for relay in slow:
                relay.delay = delay
            await asyncio.sleep(delay)
            self._api.recorder.note("loss", action=fault.action, after=int(self._cursor))
            yield
            self._api.recorder.note("lost")
            if fault.action.endswith("-skewed"):
                self._stage.skew("redis", fault.which)
            for relay in slow:
                relay.delay = 0

    async def _until_back(self, urls: list[str] | None = None) -> None:
        """Until a write is answered and the loss is announced, or for too long. The checks judge which it was."""
        api, began = self._api.through(urls) if urls else self._api, time.monotonic()
        with suppress(TimeoutError):
            async with asyncio.timeout(self._patience):
                await ledger.write(api)
                api.recorder.note("reopened", seconds=time.monotonic() - began)
                while not (await api.get(f"/v1/events?types=sidecar.store.rebuilt&after={self._cursor}"))["events"]:  # noqa: ASYNC110
                    await asyncio.sleep(0.2)


LOSSES: dict[str, Callable[[Losses, Fault, Server], Awaitable[None]]] = {
    "flush": Losses.flush,
    "flush-and-kill": Losses.flush_and_kill,
    "rollback": Losses.roll_back,
    "rollback-skewed": Losses.roll_back,
    "rollback-forked": Losses.roll_back_to_fork,
    "failover": Losses.fail_over,
    "failover-skewed": Losses.fail_over,
    "split": Losses.split,
}
