"""Moves the namespace to a newer format when a feature that needs it is first used."""

import logging
from collections.abc import Awaitable, Callable
from typing import ParamSpec, TypeVar

from sidecar.core.errors import BackendUnavailable, NotFound
from sidecar.core.nats.streams import Streams
from sidecar.core.redis.lua_library import LuaLibrary
from sidecar.core.redis.script_protocol import Script
from sidecar.core.redis.scripts import Scripts
from sidecar.core.safety.gate import Gate

log = logging.getLogger(__name__)

P = ParamSpec("P")
T = TypeVar("T")

_USE = Script("use_feature", bool, ungated=True)  # a new namespace gets its journal before it opens


class Formats:
    def __init__(self, gate: Gate, scripts: Scripts, streams: Streams, library: LuaLibrary) -> None:
        self._gate = gate
        self._scripts = scripts
        self._streams = streams
        self._library = library

    def is_in_use(self, feature: str) -> bool:
        """For a feature's background work, which must not call its scripts before then."""
        return feature in self._scripts.program.features

    def guard(
        self, feature: str | None, work: Callable[P, Awaitable[T]], only_reads: bool = False
    ) -> Callable[P, Awaitable[T]]:
        """`work`, preceded by `require` if the feature needs more than format 1. Any other's is returned as it is."""
        if feature is None or feature not in self._library.on_first_use:
            return work

        async def guarded(*args: P.args, **kwargs: P.kwargs) -> T:
            await (self._require_to_read(feature) if only_reads else self.require(feature))
            return await work(*args, **kwargs)

        return guarded

    async def has_been_used(self, feature: str) -> bool:
        """A read upgrades nothing, or else to open a dashboard would end the way back to the older release."""
        if feature not in self._gate.level.features:
            await self._gate.require_open()
            await self._gate.align_level()  # another sidecar may have used it
        return feature in self._gate.level.features

    async def _require_to_read(self, feature: str) -> None:
        if not await self.has_been_used(feature):
            raise NotFound(f"There is nothing to show: the feature {feature} has not been used in this namespace.")

    async def require(self, feature: str) -> None:
        """Return once both backends say that the feature is in use. Raises `UpgradePending` if it cannot be yet."""
        if feature in self._gate.level.features:
            return
        await self._gate.require_open()
        await self.use(feature)

    async def check(self, feature: str) -> None:
        """Raise what `use` would, and change nothing."""
        await self._scripts.call(_USE, self._about(feature) | {"only_check": True})

    async def use(self, feature: str) -> None:
        # Refused now if NATS is away, rather than with Redis alone upgraded.
        await self._streams.log.require_info()
        args = self._about(feature)
        # Redis comes first: only there can the look at who is present and the move be one step.
        if await self._scripts.call(_USE, args):
            log.info("a feature is now in use", extra={"feature": feature, "format": args["format"]})
        if feature not in self._gate.level.features:
            await self._gate.align_level()
        if feature not in self._gate.level.features:
            raise BackendUnavailable("The namespace's upgrade was interrupted. Repeat the call.")

    def _about(self, feature: str) -> dict[str, object]:
        needed = self._library.on_first_use[feature].format
        return {"feature": feature, "format": needed, "commands": self._library.extra_commands[feature]}
