"""Moves notes from Redis into the output stream, each behind the text that belongs before it."""

import asyncio
from contextlib import suppress

from sidecar.core import timing
from sidecar.core.kernel import Kernel
from sidecar.work.output import store
from sidecar.work.output.store import Note, OutputStream


class Relay:
    def __init__(self, kernel: Kernel, stream: OutputStream) -> None:
        self._kernel = kernel
        self._stream = stream
        self._under_way: dict[str, asyncio.Future[None]] = {}
        self._next: dict[str, asyncio.Future[None]] = {}  # shared by all who ask meanwhile
        kernel.signals.on("output_due", self._start)

    def subject_of(self, instance: str) -> str:
        return self._kernel.namespace.subject(f"flush.{instance}")

    async def ask_for_text(self, instance: str, path: str, fence: int) -> None:
        """Have a sidecar store what it holds of a dispatch, or without `fence` of a run."""
        # NATS answers at once for one that is dead.
        with suppress(TimeoutError):
            async with asyncio.timeout(timing.OUTPUT_FLUSH_SECONDS):
                await self._kernel.nats.request(self.subject_of(instance), store.encode((path, fence)))

    async def flush(self, root: str) -> None:
        """Return once the notes that the root has by now are stored."""
        await asyncio.shield(self._start(root))

    async def flush_all(self) -> None:
        for root in await self._kernel.scripts.call(store.ROOTS_DUE):
            await self.flush(root)

    def _start(self, root: str) -> "asyncio.Future[None]":
        if root not in self._next:
            done = self._next[root] = asyncio.get_running_loop().create_future()
            done.add_done_callback(lambda it: it.cancelled() or it.exception())  # nobody need wait for it
            self._kernel.background.errand(self._run(root, done))
        return self._next[root]

    async def _run(self, root: str, done: "asyncio.Future[None]") -> None:
        try:
            if before := self._under_way.get(root):
                await asyncio.wait([before])
            self._under_way[root] = self._next.pop(root)
            await self._relay(root)
            done.set_result(None)
        except Exception as error:
            done.set_exception(error)
            raise
        finally:
            done.cancel()
            if self._under_way.get(root) is done:
                del self._under_way[root]

    async def _relay(self, root: str) -> None:
        notes = await self._kernel.scripts.call(store.TAKE_NOTES, {"root": root})
        # Redis's clock is known to within a round trip. Later notes have their own turn, so that this one ends.
        until = self._kernel.now() * 10**6
        while notes:
            await self._stream.require()
            asked = {(it, note.path, note.dispatch) for note in notes for it in note.speakers}
            await asyncio.gather(*(self.ask_for_text(*it) for it in asked))
            # Sidecars that relay at once append the same notes in the same order, and each is stored once.
            receipts = await self._stream.stream.append_all(list(map(self._message, notes)))
            args = {"root": root, "through": notes[-1].id, "last": receipts[-1].seq}
            notes = await self._kernel.scripts.call(store.TAKE_NOTES, args)
            if notes and notes[0].id > until + 10**6:
                self._start(root)
                return

    def _message(self, note: Note) -> tuple[str | None, bytes, dict[str, str] | None]:
        subject = self._stream.subject(note.path, note.dispatch if note.closes else 0)
        return subject, store.encode(note.record), {"Nats-Msg-Id": note.key or f"{note.id:x}"}
