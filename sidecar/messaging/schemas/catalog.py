"""This sidecar's knowledge of the schemas: from Redis, or from their copies in JetStream while Redis is away."""

import asyncio
from collections import defaultdict
from collections.abc import Iterable
from contextlib import suppress
from typing import Any

from sidecar.core.errors import BackendUnavailable
from sidecar.core.kernel import Kernel
from sidecar.core.log.definitions import Definitions
from sidecar.core.redis.script_protocol import Script
from sidecar.core.tasks.ticker import Tick
from sidecar.messaging.schemas.models import KIND, Family, Schema

_VERSION = Script("schemas_version", str)


class Catalog:
    def __init__(self, kernel: Kernel) -> None:
        self.families: dict[str, Family] = {}
        self._kernel = kernel
        self._definitions = Definitions(KIND, Schema.from_record, kernel.scripts, kernel.signals, kernel.background)
        self._is_loaded = False
        self._reading_copies = asyncio.Lock()
        # Signals are lost while a backend is away, so each move of the gate calls for a look at Redis.
        self._gate_moves = 0
        self._confirmed_at = -1
        self._definitions.on_change.append(self._on_change)
        kernel.signals.on(f"definition:{KIND}", self._on_signal)
        kernel.gate.on_change.append(self._on_gate_move)

    @property
    def is_in_doubt(self) -> bool:
        return self._confirmed_at != self._gate_moves or self._definitions.is_behind

    async def refresh(self) -> None:
        """Know every schema that has been registered by now, or fail."""
        moves = self._gate_moves
        if self._definitions.is_behind or await self._kernel.scripts.call(_VERSION) != self._definitions.version:
            await self._definitions.reload()
        self._confirmed_at = moves

    async def refresh_if_possible(self) -> None:
        """Without Redis, settle for the last known schemas."""
        if self._kernel.gate.reason is None:
            with suppress(BackendUnavailable):
                await self.refresh()
        if not self._is_loaded:
            await self._read_copies()

    async def reconcile(self, tick: Tick) -> None:
        if self.is_in_doubt:
            await self.refresh()
        else:
            await self._definitions.reconcile(tick)

    async def _read_copies(self) -> None:
        async with self._reading_copies:
            if self._is_loaded:
                return
            schemas = [Schema.from_record(it.name, it.text) async for it in self._kernel.copies.read_all(KIND)]
            if not self._is_loaded:  # Redis may have answered meanwhile
                self._add(schemas)
                self._is_loaded = True

    def _on_gate_move(self) -> None:
        self._gate_moves += 1

    def _on_change(self, name: str | None) -> None:
        if name is None:
            self.families = {}
            self._add(self._definitions.by_name.values())
            self._is_loaded = True

    def _on_signal(self, change: dict[str, Any]) -> None:
        # Schemas are only ever added, so a signal is of use even out of turn, or when Redis cannot be asked.
        self._add([Schema.from_record(change["name"], change["text"])])

    def _add(self, schemas: Iterable[Schema]) -> None:
        by_type = defaultdict(list)
        for schema in schemas:
            by_type[schema.type].append(schema)
        for schema_type, added in by_type.items():
            known = self.families[schema_type].by_version.values() if schema_type in self.families else ()
            self.families[schema_type] = Family([*known, *added])
