"""Saying, following and erasing output."""

from collections.abc import AsyncGenerator, AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager

from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Signal
from sidecar.core.tasks.ticker import Tick
from sidecar.work.output import store
from sidecar.work.output.feed import OutputFeed, Sources
from sidecar.work.output.models import NAME, START, Item, Position
from sidecar.work.output.relay import Relay
from sidecar.work.output.speaking import Speaker, Speakers
from sidecar.work.output.store import OutputStream
from sidecar.work.output.tails import Tails
from sidecar.work.runs.reading import RunReader
from sidecar.work.steps.models import NAME as STEPS

_SCANNED_AT_ONCE = 64


class OutputService:
    def __init__(self, kernel: Kernel, runs: RunReader) -> None:
        self._kernel = kernel
        self._stream = OutputStream(kernel)
        self.relay = Relay(kernel, self._stream)
        self.speakers = Speakers(kernel, self._stream, self.relay)
        self._tails = Tails(kernel, self._stream)
        self._sources = Sources(kernel, self._stream, self.relay, self._tails, runs)
        kernel.signals.on("output_erased", lambda _: self._tails.doubt())

    async def speaker(self, delivery_id: str) -> Speaker:
        await self._kernel.formats.require(STEPS)  # an event's keys are kept with its work's record
        await self.require()
        return await self.speakers.of(delivery_id)

    async def require(self) -> None:
        if NAME not in self._kernel.gate.level.features:
            await self._kernel.formats.check(NAME)
            await self._stream.open()  # first, so that a NATS user without the right to it puts nothing into use
            await self._kernel.formats.require(NAME)

    async def created_of(self, run_id: str) -> int:
        """What tells the run from a later one with its id. Raises `NotFound`."""
        return (await self._sources.locate(run_id, None)).created

    @asynccontextmanager
    async def open(self, run_id: str, after: Position = START, created: int | None = None) -> AsyncIterator[OutputFeed]:
        """Raises `NotFound`, also if the run is not the one that was `created` then."""
        async with OutputFeed(self._sources, run_id, await self._sources.locate(run_id, created), after) as feed:
            yield feed

    async def follow(
        self, run_id: str, after: Position = START, created: int | None = None
    ) -> AsyncGenerator[Item, None]:
        """Each item as it comes, through outages, until the run ends or the sidecar drains. Use it in `aclosing`."""
        async with self.open(run_id, after, created) as feed, aclosing(feed.follow()) as items:
            async for item in items:
                yield item

    async def on_tick(self, _: Tick) -> None:
        self.speakers.forget_idle()
        if self._tails:
            is_used = self._kernel.formats.is_in_use(NAME)
            self._tails.doubt((await self._stream.open()).state.last_seq if is_used else 0)

    async def erase(self, covers: Callable[[list[dict[str, object]]], Awaitable[list[bool]]]) -> None:
        """Remove the records whose owners are covered. Their work must have been cancelled."""
        if not await self._kernel.formats.has_been_used(NAME):
            return
        await self.relay.flush_all()
        stream, state = self._stream.stream, (await self._stream.open()).state
        start = max(state.first_seq, 1)
        while start <= state.last_seq and (first := await self._stream.find(start, ">")):
            start = first.sequence + _SCANNED_AT_ONCE
            messages = await stream.get_all(range(first.sequence, min(start, state.last_seq + 1)))
            records = {it.sequence: store.decode(it.body) for it in messages if it}
            owners = list({(it.run, it.tenant, it.fence) for it in records.values()})
            verdicts = await covers([dict(zip(("run", "tenant", "created"), it, strict=True)) for it in owners])
            covered = {owner for owner, is_covered in zip(owners, verdicts, strict=True) if is_covered}
            doomed = {sequence: it for sequence, it in records.items() if (it.run, it.tenant, it.fence) in covered}
            for run_id in {it.run for it in doomed.values() if it.kind == "began"}:
                await self._kernel.scripts.call(store.FORGET_ID, {"id": run_id})
            await stream.erase(list(doomed))
        await self._kernel.signals.tell_others([Signal("output_erased", None, None)])
        self._tails.doubt()
