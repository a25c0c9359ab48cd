"""The journal's timers: snapshots, the purges that they allow, and the announcement of a rebuild."""

import asyncio
import logging
from collections.abc import Callable

from msgspec import Struct

from sidecar.core.journal import JOURNAL
from sidecar.core.journal.messages import Base, limit_of
from sidecar.core.journal.status import READ, Status
from sidecar.core.nats.stream import Stream
from sidecar.core.redis.script_protocol import Script
from sidecar.core.redis.scripts import Scripts

log = logging.getLogger(__name__)


class _Step(Struct):
    step: str
    base: Base | None = None


_TEND = Script("tend_journal", _Step, ungated=True)
_ASK = Script("ask_for_snapshot", Status)
_LOOK_SECONDS = 0.1
_ANNOUNCE = Script[dict[str, bool | int] | None]("announce_rebuild", dict[str, bool | int] | None)


class Snapshots:
    def __init__(self, scripts: Scripts, stream: Stream, check_again: Callable[[], None]) -> None:
        self._scripts = scripts
        self._stream = stream
        self._check_again = check_again

    async def tend(self, _: str = "") -> None:
        """Each page is stored before the next is read, so calls are never far behind a snapshot in the tail."""
        args: dict[str, object] = {}
        if info := await self._stream.info():
            await self._scripts.call(READ, {"limit": limit_of(info)})
        while (due := await self._scripts.call(_TEND, args)).step != "wait":
            args = {"done": due.step}
            if due.step == "start":
                self._check_again()
                return
            if due.step == "remove":
                await self._stream.remove()
            elif due.step == "purge" and due.base:
                await self._stream.purge_below(due.base.position)
                args["purged"] = due.base

    async def forget_the_past(self) -> None:
        """Return once the stream has nothing that was written before now."""
        if JOURNAL.feature not in self._scripts.program.features:
            return
        begun = None
        while True:
            status = await self._scripts.call(_ASK, {"after": begun and begun.position})
            if begun is None or begun.generation != status.generation or begun.position is None:
                begun = await self._scripts.call(READ, {})  # by now the stream has all that the first call saw
            info = await self._stream.info()
            if info is None and status.phase in ("none", "off"):
                return
            if info and begun.position is not None and info.state.first_seq > begun.position:
                return
            await asyncio.sleep(_LOOK_SECONDS)

    async def announce_rebuild(self, _: str = "") -> None:
        if rebuilt := await self._scripts.call(_ANNOUNCE):
            log.warning("Redis had lost writes, and has been rebuilt from the journal", extra=rebuilt)
