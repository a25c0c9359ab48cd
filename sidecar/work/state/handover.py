"""Sends writes, and works out the patches that their script hands back. See `lua/lib/handover.lua`."""

import asyncio
import random
import time
from collections.abc import Awaitable, Callable
from typing import TypeVar

import msgspec
from msgspec import Struct

from sidecar.core.errors import BackendUnavailable
from sidecar.work.state.models import PATCHED_BYTES, Patched, PatchMismatch, Step, Write
from sidecar.work.state.patches import apply_patch

T = TypeVar("T")

# Redis would spend too long just unpacking more.
_MOST_OPERANDS = 5000
_PATIENCE_SECONDS = 60
_PAUSE_SECONDS = (0.01, 0.2)


class _Base(Struct):
    stamp: int
    is_exact: bool
    value: str | None = None


class _Handover(Struct):
    turn: str
    bases: list[_Base]  # one for each write


def are_too_many(patches: list[list[Step]]) -> bool:
    return sum(len(it) if isinstance(it, list) else 1 for patch in patches for _, _, it in patch) > _MOST_OPERANDS


async def send_writes(writes: list[Write], send: Callable[[], Awaitable[T]]) -> T:
    """`send` runs the script with `writes`, which are changed in place between its calls."""
    steps = [write.steps or [] for write in writes]
    if are_too_many(steps):
        for write in writes:
            write.steps = None
    deadline = time.monotonic() + _PATIENCE_SECONDS
    while time.monotonic() < deadline:
        try:
            return await send()
        except BackendUnavailable as refusal:
            if (handed := refusal.fields.get("handover")) is None:
                raise
        if handed == "waiting":
            await asyncio.sleep(random.uniform(*_PAUSE_SECONDS))
        else:
            handover = msgspec.convert(handed, _Handover)
            await asyncio.to_thread(_work_out, writes, steps, handover.bases, handover.turn)
    raise BackendUnavailable("The key changes faster than this patch can be applied to it. Nothing was changed.")


def _work_out(writes: list[Write], steps: list[list[Step]], bases: list[_Base], turn: str) -> None:
    """It stops where the script will refuse the writes."""
    for write, base in zip(writes, bases, strict=True):
        write.patched = Patched(turn, base.stamp, base.is_exact) if write.patch else None
    values: dict[tuple[str, str], str | None] = {}
    patched_bytes = 0
    for write, patch, base in zip(writes, steps, bases, strict=True):
        target = write.space, write.key
        if not write.patch or not write.patched:
            values[target] = write.value
            continue
        before = values.get(target, base.value) or "{}"
        patched_bytes += len(before.encode()) + len(write.patch.encode())
        if patched_bytes > PATCHED_BYTES:
            return
        try:
            values[target] = write.patched.value = apply_patch(before, patch, base.is_exact)
        except PatchMismatch as mismatch:
            write.patched.mismatch = mismatch.detail, mismatch.fields
            return
