"""Puts SIDECAR_DURABILITY into force, and goes back from it."""

import asyncio
import logging
from contextlib import suppress
from typing import Literal

from sidecar.core.errors import OUTAGES, UpgradePending
from sidecar.core.journal import JOURNAL
from sidecar.core.journal.journal import Journal
from sidecar.core.journal.snapshots import Snapshots
from sidecar.core.log.log import Log
from sidecar.core.redis.script_protocol import Script
from sidecar.core.redis.scripts import Scripts
from sidecar.core.safety.formats import Formats
from sidecar.core.tasks.ticker import Tick

log = logging.getLogger(__name__)

Wanted = Literal["redis", "journal"] | None

_STOP = Script("stop_journal", bool, ungated=True)  # also the way out of a journal that has reached its limit


class Durability:
    def __init__(
        self, wanted: Wanted, scripts: Scripts, formats: Formats, journal: Journal, snapshots: Snapshots, event_log: Log
    ) -> None:
        # Why this sidecar's `journal` is not in force, while it is still to be applied.
        self.waiting: str | None = None
        self._wanted = wanted
        self._scripts = scripts
        self._formats = formats
        self._journal = journal
        self._snapshots = snapshots
        self._log = event_log
        self._has_started = False
        self._starting = asyncio.Lock()

    async def before_opening(self) -> None:
        """A namespace without events is taken for new, and does not open without the journal that was asked for."""
        if self._wanted == "redis" and (await self._journal.status()).phase not in ("none", "off"):
            self._wanted = None
            log.warning("Ignoring SIDECAR_DURABILITY: the namespace has a journal. `sidecar durability redis` ends it.")
        if self._wanted == "journal" and not (await self._log.info()).state.last_seq:
            with suppress(UpgradePending):
                await self._apply()
                if (status := await self._journal.status()).phase == "starting":  # by another sidecar
                    await self._journal.start(status, None)
                await self._snapshots.tend()

    async def reconcile(self, _: Tick) -> None:
        if self._wanted == "journal" and not (self._has_started and self._journal.is_recording):
            with suppress(UpgradePending, *OUTAGES):
                await self._apply()

    async def _apply(self) -> None:
        try:
            async with self._starting:
                await self._start()
        except (UpgradePending, *OUTAGES) as obstacle:
            if obstacle.detail != self.waiting:
                log.warning("SIDECAR_DURABILITY=journal has to wait", extra={"reason": obstacle.detail})
            self.waiting = obstacle.detail
            raise
        self.waiting = None

    async def _start(self) -> None:
        status = await self._journal.status()
        if self._has_started and status.phase == "off":
            self._wanted = None  # so that `sidecar durability redis` holds
            if status.reason:
                log.warning("the journal could not be started", extra={"reason": status.reason})
        elif status.phase in ("none", "off"):
            await self._migrate()
        self._has_started = True

    async def _migrate(self) -> None:
        # The move to format 2 is for good, so it comes after all that may be refused.
        await self._formats.check(JOURNAL.feature)
        await self._journal.ensure_stream()
        await self._formats.use(JOURNAL.feature)
        if (status := await self._journal.status()).phase in ("none", "off"):
            await self._journal.start(status, None)

    async def go_forth(self) -> None:
        """To `journal` durability, which is in force once a timer has taken the first snapshot."""
        async with self._starting:
            if (await self._journal.status()).phase in ("none", "off"):
                await self._migrate()

    async def go_back(self) -> bool:
        """To `redis` durability. False if the namespace has that already."""
        self._wanted, self.waiting = None, None
        if (await self._journal.status()).phase == "none" or not await self._scripts.call(_STOP):
            return False
        await self._snapshots.tend()
        return True
