"""Sends an ack's writes, with the values ahead of them if those are many bytes. See `lua/lib/staged_values.lua`."""

from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from sidecar.core.errors import OUTAGES, TooLarge
from sidecar.core.namespace import random_id
from sidecar.core.redis.scripts import Scripts
from sidecar.work.state import store
from sidecar.work.state.handover import send_writes
from sidecar.work.state.models import PATCHED_BYTES, Staged, Write

T = TypeVar("T")

_TOO_MUCH_PATCHED = (
    "The patches of one ack, and the value that each is applied to, may add up to 1 MiB. "
    "Join the patches to one key into one, or send some as calls of their own."
)


class Staging:
    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts

    async def send_ack(self, writes: list[Write], send: Callable[[], Awaitable[T]]) -> T:
        sizes = _values_that_no_patch_reads(writes)
        if sum(sizes.values()) <= store.SCRIPT_BYTES:
            return await send_writes(writes, send)
        staging_id = random_id()
        try:
            await self._stage(staging_id, writes, sizes)
            return await send_writes(writes, send)
        finally:
            with suppress(*OUTAGES):  # a timer does it
                await self.place(staging_id)

    async def _stage(self, staging_id: str, writes: list[Write], sizes: dict[int, int]) -> None:
        while sizes:
            part: dict[int, int] = {}
            while sizes and sum(part.values()) < store.SCRIPT_BYTES // 2:
                part.update([sizes.popitem()])
            texts = [(slot, writes[slot].value) for slot in part]
            if not await self._scripts.call(store.STAGE_VALUES, {"id": staging_id, "values": texts}):
                return
            for slot, size in part.items():
                writes[slot].value, writes[slot].staged = "", Staged(staging_id, slot, size)

    async def place(self, staging_id: str) -> None:
        while await self._scripts.call(store.PLACE_VALUES, {"id": staging_id}):
            pass


def _values_that_no_patch_reads(writes: list[Write]) -> dict[int, int]:
    """Their sizes, by index. The rest go with the script, so it is spared more of them than it would accept."""
    sizes: dict[int, int] = {}
    latest: dict[tuple[str, str], int] = {}
    patched_bytes = 0
    for index, write in enumerate(writes):
        if write.patch:
            patched_bytes += len(write.patch.encode()) + sizes.pop(latest.get((write.space, write.key), -1), 0)
        elif write.value:
            sizes[index] = len(write.value.encode())
        latest[write.space, write.key] = index
    if patched_bytes > PATCHED_BYTES:
        raise TooLarge(_TOO_MUCH_PATCHED)
    return sizes
