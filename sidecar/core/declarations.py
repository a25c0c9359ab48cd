"""Applies the settings that describe the namespace rather than this process: retention, budgets, subscriptions."""

import asyncio
import logging
from collections.abc import Awaitable, Callable, Mapping
from typing import Any, NamedTuple

from sidecar.core.errors import OUTAGES, SidecarError
from sidecar.core.formats.models import Model, convert
from sidecar.core.formats.names import shown
from sidecar.core.kernel import Kernel
from sidecar.core.settings import SettingsError
from sidecar.core.tasks.background import pauses
from sidecar.core.tasks.ticker import Tick

log = logging.getLogger(__name__)

Put = Callable[..., Awaitable[object]]


class Applier(NamedTuple):
    """What puts the entries of one table into the namespace."""

    put: Put  # takes a name, its model and `only_if_absent`
    check: Callable[[str, Any], None] = lambda name, value: None  # at start-up, beyond what the model checks


class _Declared(NamedTuple):
    label: str
    name: str
    value: Model
    put: Put


class Declarations:
    def __init__(self, kernel: Kernel) -> None:
        # Why they are not in force yet.
        self.pending: str | None = "The settings are being applied to the namespace."
        self._kernel = kernel
        self._declared: list[_Declared] = []

    def add(self, table: str, entries: Mapping[str, object], model: type[Model], applier: Applier) -> None:
        """They are applied in the order in which they are added."""
        for name, values in entries.items():
            label = f"SIDECAR_{table.upper()}: {shown(name)}"
            try:
                value = convert(model, values)
                applier.check(name, value)
            except SidecarError as error:
                raise SettingsError(f"{label}: {error.detail}") from None
            self._declared.append(_Declared(label, name, value, applier.put))

    async def reconcile(self, tick: Tick) -> None:
        """Apply them at the start. After an outage only what is missing is put back, not what was changed."""
        waits = pauses()
        reported = None
        while (tick.just_opened or self.pending) and (obstacle := await self._apply(is_first=self.pending is not None)):
            self.pending = self.pending and f"The settings cannot be applied yet. {obstacle}"
            if obstacle != reported and self._kernel.gate.reason is None:
                log.warning("the settings cannot be applied yet", extra={"reason": obstacle})
                reported = obstacle
            await asyncio.sleep(next(waits))
        self.pending = None

    async def _apply(self, is_first: bool) -> str | None:
        """Returns what is in the way, such as a budget that another agent has yet to declare."""
        try:
            if self._declared:
                await self._kernel.gate.require_open()
            if is_first:
                await self._kernel.streams.apply_settings(self._kernel.now())
                await self._kernel.log.info()
        except OUTAGES as outage:
            return outage.detail
        for label, name, value, put in self._declared:
            try:
                await put(name, value, only_if_absent=not is_first)
            except SidecarError as error:
                return f"{label}: {error.detail}"
        return None
