"""Reads archived runs, brings them back, and removes them in the end."""

import asyncio
from collections.abc import Awaitable, Callable

import msgspec

from sidecar.core.kernel import Kernel
from sidecar.work.archive import store
from sidecar.work.archive.copies import ArchiveLost, RunCopies, lost, owner_of
from sidecar.work.archive.moving import NAME
from sidecar.work.runs.archived import RunArchive, Stub
from sidecar.work.runs.models import RunState

_decode_record = msgspec.msgpack.Decoder(RunState).decode
_ERASED_AT_ONCE = 32
_TASK_STATES = ("waiting", "ready", "running", "done", "failed", "skipped", "cancelled")


class Archive(RunArchive):
    def __init__(self, kernel: Kernel, copies: RunCopies) -> None:
        self._kernel = kernel
        self._scripts = kernel.scripts
        self._copies = copies

    async def records(self, stubs: list[Stub]) -> list[RunState]:
        heads = zip(stubs, await self._copies.heads(stubs), strict=True)
        return [_decode_record(head.record) if head else _remains(stub) for stub, head in heads]

    async def on_refusal(self, fields: dict[str, object]) -> None:
        await self._restore(msgspec.convert(fields, Stub))

    async def _restore(self, stub: Stub) -> None:
        head = await self._copies.head(stub)
        number: int | None = 0
        while number is not None:
            args = {"id": stub.id, "token": stub.token, "number": number}
            args["page"] = await self._copies.page(stub, head.pages[number])
            args["record"] = head.record if number == len(head.pages) - 1 else None
            number = await self._scripts.call(store.RESTORE, args)

    async def expire(self) -> None:
        await self._kernel.gate.require_open()
        gone: list[str] = []
        while stubs := await self._scripts.call(store.EXPIRED, {"lost": gone}):
            found = await asyncio.gather(*map(self._can_restore, stubs))
            gone = [stub.id for stub, is_back in zip(stubs, found, strict=True) if not is_back]

    async def _can_restore(self, stub: Stub) -> bool:
        try:
            await self._restore(stub)
        except ArchiveLost:
            return False
        return True

    async def delete_dropped(self) -> None:
        await self._kernel.gate.require_open()
        stream, done = self._copies.stream, None
        while True:
            info = await stream.info()
            dropped = await self._scripts.call(store.DROPPED, {"state": info and info.state, "done": done})
            if dropped is None:
                return
            found = await stream.get_all(sequence for sequence, _ in dropped.sequences)
            messages = [
                {"sequence": sequence, "dropped": token, **owner_of(message)._asdict()}
                for (sequence, token), message in zip(dropped.sequences, found, strict=True)
                if message
            ]
            unused = await self._scripts.call(store.UNUSED, {"messages": messages})
            if unused and await self._kernel.streams.is_being_saved():
                return  # the timer fires again
            await asyncio.gather(*map(stream.delete, unused))
            done = dropped.done

    async def erase_copies(self, covers: Callable[[list[tuple[int, int]]], Awaitable[list[bool]]]) -> None:
        """Delete at once those of the unused messages whose (created, token) an erasure covers."""
        stream = self._copies.stream
        if not (self._kernel.formats.is_in_use(NAME) and (info := await stream.info())):
            return
        stretches = await self._scripts.collect(store.DOUBTFUL, {"last": info.state.last_seq})
        sequences = sorted(
            {it for first, last in stretches for it in range(max(first, info.state.first_seq), last + 1)}
        )
        for start in range(0, len(sequences), _ERASED_AT_ONCE):
            if found := list(filter(None, await stream.get_all(sequences[start : start + _ERASED_AT_ONCE]))):
                verdicts = await covers([owner_of(message) for message in found])
                await stream.erase([it.sequence for it, is_covered in zip(found, verdicts, strict=True) if is_covered])


def _remains(stub: Stub) -> RunState:
    """What a list shows of a run whose copy is lost, so that it still shows the others."""
    counts, began = dict.fromkeys(_TASK_STATES, 0), stub.created // 1000
    return RunState(stub.id, stub.created, 0, stub.state, "", "0" * 55, counts, began, began, error=lost(stub).detail)
