"""A sidecar says that it is there with each tick, so presence costs no request of its own."""

import socket
import time
from collections.abc import Callable

from msgspec import Struct, field

from sidecar import __version__
from sidecar.core.formats.durations import milliseconds
from sidecar.core.kernel import Kernel
from sidecar.core.namespace import FORMATS
from sidecar.core.redis.script_protocol import Script
from sidecar.core.tasks.ticker import Tick

_MISSED_TICKS = 2.5


class Instance(Struct):
    id: str
    agent: str
    host: str
    version: str
    started_at: int
    seen_at: int
    holding: int
    draining: bool
    formats: list[int] = field(default_factory=lambda: [1])  # a sidecar that reads only the first does not say
    durability_waiting: str | None = None  # why its SIDECAR_DURABILITY is not applied yet


_LIST = Script("list_instances", list[Instance], ungated=True, unjournalled=True)  # also past a full journal
_LEAVE = Script("remove_instance", bool)


class Presence:
    def __init__(self, kernel: Kernel, tick: float, holding: Callable[[], int]) -> None:
        self.is_fleet_large = False
        self._kernel = kernel
        self._holding = holding
        self._has_left = False
        self._started = time.monotonic()
        self._facts = {
            "host": socket.gethostname(),
            "version": __version__,
            "formats": FORMATS,
            "features": kernel.lua.extra_commands,
            "ttl_ms": milliseconds(max(tick * _MISSED_TICKS, 1)),
        }
        kernel.ticker.questions["presence"] = self._report
        kernel.ticker.on_tick(self._take_standing)

    async def _take_standing(self, tick: Tick) -> None:
        if standing := tick.report.answers.get("presence"):
            self.is_fleet_large, stands_by = standing
            await self._kernel.timers.set_duty(stands_by)

    def _report(self) -> dict[str, object] | None:
        # Only now is Redis's clock known, which `seen_at` is on.
        self._facts.setdefault("started_at", milliseconds(self._kernel.now() - (time.monotonic() - self._started)))
        if self._has_left:
            return None
        report = {**self._facts, "holding": self._holding(), "draining": self._kernel.draining}
        waiting = self._kernel.durability.waiting
        return report | {"durability_waiting": waiting} if waiting else report

    async def instances(self) -> list[Instance]:
        await self._kernel.gate.require_open()
        return await self._kernel.scripts.call(_LIST, {"own": self._report()})

    async def leave(self) -> None:
        self._has_left = True
        await self._kernel.scripts.call(_LEAVE)
