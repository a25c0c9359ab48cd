"""Removes the copies that steps hold of what an erasure covers: an event that they waited for, or a run's results."""

from contextlib import suppress

from sidecar.core.errors import NotFound
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Script
from sidecar.work.steps.models import NAME

_ERASE = Script[int | None]("erase_copies", int | None)
_WORKS = Script("works_of_run", list[str])


async def erase_copies(kernel: Kernel, erasure: str, work: str, run: str | None = None) -> None:
    serial: int | None = 0
    while serial is not None:
        serial = await kernel.scripts.call(_ERASE, {"erasure": erasure, "work": work, "run": run, "after": serial})


async def erase_copies_in_run(kernel: Kernel, erasure: str, run: str) -> None:
    """Also if it is archived."""
    if kernel.formats.is_in_use(NAME):
        with suppress(NotFound):
            for work in await kernel.scripts.call(_WORKS, {"run": run}):
                await erase_copies(kernel, erasure, work, run)
