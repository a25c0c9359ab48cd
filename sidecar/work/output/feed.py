"""One reader's position in a run's output. It holds nothing but that."""

import asyncio
from collections.abc import AsyncGenerator
from contextlib import AsyncExitStack, suppress
from typing import NamedTuple, Self

import msgspec

from sidecar.api.feed import Page
from sidecar.api.http.sse import OUTAGE_PAUSE_SECONDS
from sidecar.core.errors import BackendUnavailable, NotFound
from sidecar.core.formats.limits import PAGE_ITEMS, WAIT_SECONDS
from sidecar.core.formats.names import shown
from sidecar.core.kernel import Kernel
from sidecar.work.output import store
from sidecar.work.output.models import NAME, TEXT, Item, Position
from sidecar.work.output.relay import Relay
from sidecar.work.output.store import OutputStream, Place
from sidecar.work.output.tails import Found, Tail, Tails
from sidecar.work.runs.models import TaskState, names_in
from sidecar.work.runs.reading import RunReader

# A read ends once it has this much, which is what a reader who has stopped may hold.
STREAMED_CHARACTERS = 16 * 1024
_MOST_EARLIER_TASKS = 256  # as in `output_feeds.lua`

_decode_task = msgspec.json.Decoder(TaskState).decode


class Sources(NamedTuple):
    kernel: Kernel
    stream: OutputStream
    relay: Relay
    tails: Tails
    runs: RunReader

    async def locate(self, run_id: str, created: int | None) -> Place:
        """A read upgrades nothing: until some delivery has had output, a run has none."""
        await self.kernel.gate.require_open()
        if await self.kernel.formats.has_been_used(NAME):
            place = await self.kernel.scripts.call(store.LOCATE, {"id": run_id})
        else:
            run = (await self.runs.run(run_id)).record
            place = Place(run.created, run.round, run.state, run.ended_at)
        if created not in (None, place.created):
            raise NotFound(f"The run {shown(run_id)} is gone, and another has taken its id.")
        if place.path and place.has_notes:
            await self.relay.flush(store.root_of(place.path))
        return place


class OutputFeed:
    """An `api.feed.Feed`."""

    def __init__(self, sources: Sources, run_id: str, place: Place, after: Position) -> None:
        self.most_characters = STREAMED_CHARACTERS
        self._sources = sources
        self._kernel = sources.kernel
        self._run_id = run_id
        self._place = place
        self._at = after
        self._exits = AsyncExitStack()
        self._tail: Tail | None = None
        self._tail_path = ""
        self._news = self._doubts = 0
        self._is_placed = False  # in the stream
        self._is_stale = False  # `_place`
        self.gap: tuple[str, str] | None = None
        # Nothing follows, unless the run is retried. True from the start for the cursor of its `end`.
        self.is_over = bool(after.ended_at) and after.ended_at == place.ended_at

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        """Stop listening. It may be entered again."""
        self._tail, self._tail_path = None, ""
        await self._exits.aclose()

    @property
    def cursor(self) -> str:
        return str(self._at)

    @property
    def ended(self) -> bool:
        return self.is_over or self._kernel.draining

    async def read(self, limit: int) -> Page:
        items = await self.items(limit)
        gap, self.gap = self.gap, None
        return Page([(it.cursor, it.json()) for it in items], gap)

    async def follow(self) -> AsyncGenerator[Item, None]:
        while not self.ended:
            try:
                items = await self.items(PAGE_ITEMS)
                for item in items:
                    yield item
                if not items and not self.ended:
                    await self.wait(WAIT_SECONDS)
            except BackendUnavailable:
                await asyncio.sleep(OUTAGE_PAUSE_SECONDS)

    async def items(self, limit: int) -> list[Item]:
        """The next ones, and move past them. There are none only at the end."""
        if self.is_over:
            return []
        await self._look_again()
        if not self._place.path:
            return await self._from_the_record(limit) if self._place.ended_at else []
        items: list[Item] = []
        try:
            await self._read_into(items, limit)
        except BackendUnavailable:
            if not items:  # or else they would be passed, and never returned
                raise
        return items

    async def _look_again(self) -> None:
        path = self._place.path or "*"  # the namespace's first output puts the feature into use
        if path != self._tail_path and (self._place.path or not self._place.ended_at):
            self._tail = await self._exits.enter_async_context(self._sources.tails.joined(path))
            self._tail_path, self._doubts = path, self._tail.doubts
            self._is_stale |= not self._place.path  # it may have been opened before anyone listened
        if tail := self._tail:
            is_doubted = tail.doubts != self._doubts
            self._is_stale |= is_doubted or (not self._place.path and tail.news != self._news)
            self._is_placed &= not (is_doubted and tail.stream_last < self._at.sequence)
            self._news, self._doubts = tail.news, tail.doubts
        if self._is_stale:
            self._place = await self._sources.locate(self._run_id, self._place.created)
            self._is_stale = False
            if self._place.path and self._place.path != self._tail_path:
                await self._look_again()

    async def _read_into(self, items: list[Item], limit: int) -> None:
        assert self._tail
        if not self._is_placed:
            await self._find_position()
        size = 0
        while len(items) < limit and size < self.most_characters and not self.is_over:
            found = await self._tail.next(self._at.sequence - bool(self._at.taken))
            if not found and self._place.ended_at:
                # All of a run that has ended is stored by now, but its announcement may be on its way.
                message = await self._sources.stream.find_under(self._at.sequence + 1, self._tail_path)
                found = message and Found(message.sequence, store.decode(message.body))
                if not found:  # its `end` has expired
                    items.append(self._last_item())
            if not found:
                return
            items += self._take(found, limit - len(items))
            size += sum(map(len, found.record.parts))
        self._is_placed = False  # a reader who is behind may lose its place while it takes these

    async def _find_position(self) -> None:
        """Note a gap, if what this reader has yet to read may have been removed."""
        stream, at = self._sources.stream, self._at
        found = await stream.find_under(at.sequence, self._tail_path) if at.sequence else None
        if not (found and found.sequence == at.sequence):
            # The hint is of no use if NATS has lost the stream.
            beginning = await self._beginning(self._place.after) or await self._beginning(0)
            state = (await stream.open()).state if at.sequence or not beginning else None
            is_beyond = state is not None and at.sequence > state.last_seq
            if beginning and (is_beyond or at.sequence < beginning):
                self._at = Position(beginning)
            elif state and not beginning and (is_beyond or not at.sequence or at.sequence < state.first_seq - 1):
                self._at = Position(max(state.first_seq - 1, 0), 0, at.ended_at)
            if is_beyond or (not beginning and (self._at != at or not at.sequence)):
                self.gap = (str(at), self.cursor)
        self._is_placed = True

    async def _beginning(self, after: int) -> int | None:
        """The sequence of the feed's first record."""
        stream = self._sources.stream
        if first := await stream.find(after + 1, stream.subject(self._tail_path)):
            record = store.decode(first.body)
            return first.sequence if record.kind == "began" and not record.round else None
        return None

    def _take(self, found: Found, limit: int) -> list[Item]:
        (sequence, it), before = found, self._at
        is_own = it.run == self._run_id
        self._at = Position(sequence, 0, 0 if is_own and it.kind == "began" else before.ended_at)
        if it.kind == "end" and is_own:
            self._at, self.is_over = Position(sequence, 0, it.ended_at), it.round >= self._place.round
            return [Item(self.cursor, "end", it.run, state=it.state, is_last=self.is_over)]
        if self._at.ended_at or it.kind in ("began", "closed", "end"):
            return []
        origin = (it.run, it.task, it.attempt, str(it.fence) if it.has_dispatch else None)
        if it.kind != "said":
            return [Item(self.cursor, it.kind, *origin, state=it.state)]
        items, start = [], before.taken if before.sequence == sequence else 0
        for taken, part in enumerate(it.parts[start : start + limit], start + 1):
            self._at = Position(sequence, taken % len(it.parts))
            if part[0] == TEXT:
                items.append(Item(self.cursor, "text", *origin, text=part[1:]))
            else:
                items.append(Item(self.cursor, "data", *origin, data=part[1:]))
        return items

    def _last_item(self) -> Item:
        self._at, self.is_over = Position(self._at.sequence, 0, self._place.ended_at or 0), True
        return Item(self.cursor, "end", self._run_id, state=self._place.state, is_last=True)

    async def _from_the_record(self, limit: int) -> list[Item]:
        """For a run that ended with its feed never opened."""
        runs, changes = self._sources.runs, []
        names = names_in((await runs.run(self._run_id, whole=True)).names)[:_MOST_EARLIER_TASKS]
        async for task in runs.tasks(self._run_id, names):
            now = _decode_task(task.now)
            if now.started_at:
                changes.append((now.started_at, 1, task.name, now.attempt, "running"))
            if now.ended_at:
                rank = 2 if now.ended_at == now.started_at else 0
                changes.append((now.ended_at, rank, task.name, now.attempt, now.state))
        items, start = [], 0 if self._at.sequence else self._at.taken
        for taken, (_, _, name, attempt, state) in enumerate(sorted(changes)[start : start + limit], start + 1):
            self._at = Position(0, taken)
            items.append(Item(self.cursor, "task", self._run_id, name, attempt or None, state=state))
        return items if len(items) == limit else [*items, self._last_item()]

    async def wait(self, timeout: float) -> None:
        assert self._tail
        if self._place.path:
            with suppress(TimeoutError):
                async with asyncio.timeout(timeout):
                    await self._tail.changed(self._news)
            return
        ending = asyncio.create_task(self._kernel.waiters.until(f"run:{self._run_id}", self._has_ended, timeout))
        opening = asyncio.create_task(self._tail.changed(self._news))
        try:
            await asyncio.wait([ending, opening], return_when=asyncio.FIRST_COMPLETED)
            self._is_stale = True
            if ending.done():
                ending.result()
        finally:
            ending.cancel()
            opening.cancel()

    async def _has_ended(self) -> bool:
        return await self._sources.runs.if_ended(self._run_id) is not None
