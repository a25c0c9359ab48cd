"""Reading and writing state, and the settings of spaces."""

import time
from functools import partial
from typing import Any

import msgspec
from msgspec import Raw

from sidecar.core.formats.durations import milliseconds, plain_seconds
from sidecar.core.formats.limits import PAGE_BYTES
from sidecar.core.formats.models import decode_stored, encode
from sidecar.core.kernel import Kernel
from sidecar.core.log.definitions import Definitions, page_of_names
from sidecar.work.state import store
from sidecar.work.state.handover import send_writes
from sidecar.work.state.models import GLOBAL_SPACES, Change, Mode, Position, Scope, SpaceSettings, Write
from sidecar.work.state.replica import render
from sidecar.work.state.replicas import Replicas
from sidecar.work.state.writes import keys_in_an_ack

_USUAL = SpaceSettings()
_AGE = "history_age"  # a field of the settings, and the kind of the records that store it


def _parse_settings(_: str, text: str) -> SpaceSettings:
    return decode_stored(SpaceSettings, text)


def _as_stored(settings: SpaceSettings, scope: Scope | None = None) -> str:
    """Only a global space has `scope`, which a sidecar of format 1 cannot read."""
    fields = {name: it for name, it in msgspec.structs.asdict(settings).items() if name not in (_AGE, "scope")}
    return encode(fields | {"scope": scope} if scope is Scope.GLOBAL else fields).decode()


def _settings_view(space: str, stored: str, history_ms: int | None) -> dict[str, object]:
    age = history_ms and plain_seconds(history_ms / 1000)
    return {"name": space, "scope": Scope.LOCAL, **msgspec.json.decode(stored), _AGE: age}


class StateService:
    def __init__(self, kernel: Kernel, cache_bytes: int) -> None:
        self.spaces = Definitions("space", _parse_settings, kernel.scripts, kernel.signals, kernel.background)
        self.replicas = Replicas(kernel, cache_bytes)
        self._kernel = kernel
        self._gate = kernel.gate
        self._scripts = kernel.scripts
        self.spaces.on_change.append(self._follow_modes)

    def _follow_modes(self, _: str | None) -> None:
        for name, replica in self.replicas.by_name.items():
            if replica.is_mirror and self.spaces.by_name.get(name, _USUAL).mode is Mode.PULL:
                replica.is_mirror = False
                self._kernel.background.errand(replica.stop_following())

    async def write(self, write: Write, receipt: str | None) -> int:
        await self._gate.require_redis()
        script, revision = store.WRITE if write.value or write.patch else store.DELETE, None
        try:
            revision = await send_writes([write], partial(self._scripts.call, script, write, receipt))
        finally:
            self.replicas.after_write(write.space, write.key, revision)
        while write.purge and await self._scripts.call(store.PURGE, {"space": write.space, "key": write.key}):
            pass
        return revision

    def after_ack(self, value: Raw, reply: dict[str, Any] | None) -> None:
        revisions = iter((reply or {}).get("revisions", ()))
        for space, key in keys_in_an_ack(value):
            self.replicas.after_write(space, key, next(revisions, None))

    async def read(self, space: str, key: str, max_staleness: float | None) -> bytes | None:
        """The key's item as JSON, as it was at most `max_staleness` ago (by default, the space's); or None."""
        settings = self.spaces.by_name.get(space, _USUAL)
        allowed = settings.max_staleness if max_staleness is None else max_staleness
        replica = self.replicas.use(space) if allowed else self.replicas.by_name.get(space)
        if replica and allowed:
            now = time.monotonic()
            replica.is_mirror = settings.mode is Mode.PUSH
            if (
                replica.is_mirror
                and replica.confirmed_at < now - allowed
                and not replica.lookup(key, now - allowed, now)
            ):
                await replica.confirm(now - allowed)
            if cached := replica.lookup(key, now - allowed, time.monotonic()):
                replica.counts["hits"] += 1
                self._kernel.meter.count("state_reads", "hit")
                return cached.body
            replica.counts["misses"] += 1
            self._kernel.meter.count("state_reads", "miss")
        await self._gate.require_redis()
        asked_at = time.monotonic()
        reading = await self._scripts.call(store.READ, {"space": space, "key": key})
        if replica:
            replica.remember(key, reading, asked_at)
        return render(reading.item) if reading.item else None

    async def read_at(self, space: str, key: str, revision: int) -> bytes | None:
        await self._gate.require_redis()
        item = (await self._scripts.call(store.READ, {"space": space, "key": key, "at": revision})).item
        return render(item) if item else None

    async def page(
        self,
        space: str,
        prefix: str,
        at: Position | None,
        after: str | None,
        limit: int,
        max_bytes: int = PAGE_BYTES,
        contains: str | None = None,
    ) -> tuple[list[Change], Position, str | None]:
        """Items as of `at` (by default, now), that position, and the key to go on after if there are more."""
        await self._gate.require_redis()
        items: list[Change] = []
        while True:
            room = {"limit": limit - len(items), "max_bytes": store.SCRIPT_BYTES}
            page = await self._scripts.call(
                store.LIST, {"space": space, "prefix": prefix, "contains": contains, "at": at, "after": after, **room}
            )
            if not page.at:  # keys are still expiring
                continue
            items, at, after = items + page.items, page.at, page.last
            max_bytes -= sum(item.size for item in page.items)
            if after is None or len(items) == limit or max_bytes <= 0:
                return items, page.at, after

    async def history(self, space: str, key: str, through: int | None, limit: int) -> store.History:
        args = {"space": space, "key": key, "through": through, "limit": limit, "max_bytes": store.SCRIPT_BYTES}
        return await self._scripts.call(store.HISTORY, args)

    async def put_space(
        self, space: str, settings: SpaceSettings, receipt: str | None = None, only_if_absent: bool = False
    ) -> tuple[dict[str, object], bool]:
        """The settings in force, and whether they are the space's first."""
        if settings.scope is Scope.GLOBAL:
            await self._kernel.formats.require(GLOBAL_SPACES)
        age_ms = milliseconds(settings.history_age) if settings.history_age else None
        args = {
            "space": space,
            "settings": _as_stored(settings, settings.scope),
            "global_settings": _as_stored(settings, settings.scope or Scope.GLOBAL),
            "history_ms": age_ms,
            "only_if_absent": only_if_absent,
        }
        result = await self._scripts.call(store.PUT_SPACE, args, receipt)
        if result.outcome != "kept":
            await self._copy_settings(space)
        if self.spaces.version is None:
            await self.spaces.reload()
        return _settings_view(space, result.settings, result.history_ms), result.outcome == "created"

    async def delete_space(self, space: str, receipt: str | None) -> int:
        try:
            revision = await self._scripts.call(store.DELETE_SPACE, {"space": space}, receipt)
        finally:
            self.replicas.reset(space)  # a repeated or cut off call has no signal
        await self._copy_settings(space)
        return revision

    async def is_global(self, space: str) -> bool:
        settings = (await self._scripts.call(store.TEND, {"space": space})).settings
        return settings is not None and _parse_settings(space, settings).scope is Scope.GLOBAL

    async def _copy_settings(self, space: str) -> None:
        for kind in (self.spaces.kind, _AGE):
            await self._kernel.copies.copy_now(kind, space)

    async def show_space(self, space: str) -> dict[str, object]:
        standing = await self._scripts.call(store.TEND, {"space": space, "with_sharing": True})
        replica = self.replicas.by_name.get(space)
        counts = {name: replica.counts[name] if replica else 0 for name in ("hits", "misses")}
        counts["divergences"] = replica.divergences.total() if replica else 0
        return {
            **_settings_view(space, standing.settings or _as_stored(_USUAL), standing.history_ms),
            "revision": standing.head.revision,
            "oldest_revision": standing.floor,
            "local": {"following": bool(replica and replica.position), **counts},
            **(msgspec.structs.asdict(standing.sharing) if standing.sharing else {}),
        }

    async def space_names(self, after: str, limit: int, with_unset: bool) -> tuple[list[str], str | None]:
        """Those that have settings; `with_unset`, also those that have only been written to."""
        names, _ = await page_of_names(self._scripts, self.spaces.kind, after, limit + 1)
        if with_unset:
            names = sorted({*names, *await self._scripts.call(store.WRITTEN, {"after": after, "limit": limit + 1})})
        return names[:limit], names[limit - 1] if len(names) > limit else None

    async def on_history_timer(self, space: str) -> None:
        await self._scripts.call(store.TEND_HISTORY, {"space": space})

    async def on_timer(self, space: str) -> None:
        await self._scripts.call(store.TEND, {"space": space})
