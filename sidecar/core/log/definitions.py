"""Named definitions of one kind: kept in Redis, copied to JetStream and cached at every sidecar.

Scripts write them through the Lua module of the same name. The cache follows their signals, and may lag: a script
that depends on it is given `version`, and refuses if that is not the current one.
"""

import asyncio
from collections.abc import Callable
from typing import Any, Generic, TypeVar

from sidecar.core.errors import BackendUnavailable
from sidecar.core.redis.script_protocol import Page, Script
from sidecar.core.redis.scripts import Scripts
from sidecar.core.tasks.background import Background
from sidecar.core.tasks.ticker import Tick
from sidecar.core.waiting.signals import Signals

Model = TypeVar("Model")


class StaleDefinitions(BackendUnavailable):
    code = "stale_definitions"
    detail = "Definitions are changing faster than they can be read; repeat the call."


class _Snapshot(Page[tuple[str, str]]):
    version: str


_READ = Script("read_definitions", _Snapshot)
_NAMES = Script("definition_names", list[str])


async def page_of_names(scripts: Scripts, kind: str, after: str, limit: int) -> tuple[list[str], str | None]:
    """In order, with the name to go on after if there are more."""
    names = await scripts.call(_NAMES, {"kind": kind, "after": after, "limit": limit + 1})
    return names[:limit], names[limit - 1] if len(names) > limit else None


class Definitions(Generic[Model]):
    def __init__(
        self, kind: str, parse: Callable[[str, str], Model], scripts: Scripts, signals: Signals, background: Background
    ) -> None:
        self.kind = kind
        self.version: str | None = None
        self.by_name: dict[str, Model] = {}
        # Called with the name of the one that changed, or None if any may have.
        self.on_change: list[Callable[[str | None], None]] = []
        self._parse = parse
        self._scripts = scripts
        self._background = background
        self._loading = asyncio.Lock()
        self._loads = 0
        self._gaps = 0
        self._gaps_closed = 0
        signals.on(f"definition:{kind}", self._on_signal)

    @property
    def is_behind(self) -> bool:
        """Whether a change is known of that only a reload will bring."""
        return self._gaps != self._gaps_closed

    async def reload(self) -> None:
        wanted = self._loads + 1
        async with self._loading:
            # One load that began after the request serves everyone who asked.
            if self._loads > wanted:
                return
            gaps, before = self._gaps, self.version
            pages = await self._scripts.pages(_READ, {"kind": self.kind})
            snapshot = pages[0]  # later pages may be newer than this version, and the next reload mends that
            self._loads += 1
            self._gaps_closed = gaps
            if snapshot.version != self.version:
                if self.version != before or pages[-1].version != snapshot.version:
                    self._fall_behind()  # a signal has overtaken the snapshot, which may be the older of the two
                self.by_name = {name: self._parse(name, text) for page in pages for name, text in page.items}
                self._changed(snapshot.version, None)

    async def reconcile(self, tick: Tick) -> None:
        if dict(tick.report.versions).get(self.kind, "") != self.version:
            await self.reload()

    def _on_signal(self, change: dict[str, Any]) -> None:
        if change["version"] == self.version:
            return
        if change["previous"] != self.version:
            self._fall_behind()
            return
        name = change["name"]
        if "text" in change:
            self.by_name[name] = self._parse(name, change["text"])
        else:
            self.by_name.pop(name, None)
        self._changed(change["version"], name)

    def _fall_behind(self) -> None:
        self._gaps += 1
        self._background.errand(self.reload())

    def _changed(self, version: str, name: str | None) -> None:
        self.version = version
        for callback in self.on_change:
            callback(name)
