"""Counting the calls that belong to nobody, and reading the totals of all."""

import asyncio
from collections import defaultdict
from functools import partial
from itertools import islice

from sidecar.core.formats.durations import milliseconds
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Page, Script
from sidecar.core.tasks.background import outlast_outages
from sidecar.work.usage.models import Dimension, Group, Usage, UsageQuery

_COUNT = Script("count_usage", bool)
_DAYS = Script("usage_days", list[int])
_READ = Script("read_usage", Page[tuple[str, Usage]])

_FLUSH_SECONDS = 0.1
_FLUSHED_AT_ONCE = 50
_MOST_PENDING = 1000
_OTHER = "(other)"


class UsageService:
    def __init__(self, kernel: Kernel, retention: float) -> None:
        self.keep_ms = milliseconds(retention)
        self._kernel = kernel
        self._scripts = kernel.scripts
        self._pending: dict[tuple[str, str], Usage] = {}
        self._flushing: asyncio.Task[object] | None = None
        self._serial = 0

    def count(self, provider: str, model: str, usage: Usage) -> None:
        """For a call of no work, run or tenant. It waits in memory for as long as Redis is away."""
        is_crowded = len(self._pending) >= _MOST_PENDING and (provider, model) not in self._pending
        key = (provider, _OTHER if is_crowded else model)
        self._pending[key] = self._pending.get(key, Usage()) + usage
        if not self._flushing or self._flushing.done():
            self._flushing = self._kernel.background.errand(self._flush())

    async def _flush(self) -> None:
        while self._pending:
            await asyncio.sleep(_FLUSH_SECONDS)
            rows = [(*key, self._pending.pop(key)) for key in list(islice(self._pending, _FLUSHED_AT_ONCE))]
            self._serial += 1
            args = {"rows": rows, "serial": self._serial, "keep_ms": self.keep_ms}
            await outlast_outages(partial(self._scripts.call, _COUNT, args))

    async def finish(self) -> None:
        if self._flushing:
            await asyncio.wait([self._flushing], timeout=1)

    async def page(
        self, query: UsageQuery, after: Group | None, limit: int
    ) -> tuple[list[tuple[Group, Usage]], Group | None]:
        """Groups in order, and the one to go on after."""
        by_day, by_tenant = Dimension.DAY in query.by, Dimension.TENANT in query.by
        first = max(query.first_day, after[0]) if after and by_day else query.first_day
        is_kept = [dimension in query.by for dimension in Dimension][1:]
        totals: dict[Group, Usage] = defaultdict(Usage)
        for day in await self._scripts.call(_DAYS, {"first": first, "last": query.last_day}):
            if by_day and len(totals) > limit:
                break
            start = after[1] if after and by_tenant and after[0] in (0, day) else ""
            # The cursor's own tenant may have no more groups, and the last that is read may be incomplete.
            for names, usage in await self._rows(day, query.tenant, start, limit + 2 if by_tenant else None):
                tenant, subscription, provider, model = (it if is_kept[at] else "" for at, it in enumerate(names))
                group = (day if by_day else 0, tenant, subscription, provider, model)
                if after is None or group > after:
                    totals[group] += usage
        groups = sorted(totals)
        return [(it, totals[it]) for it in groups[:limit]], groups[limit - 1] if len(groups) > limit else None

    async def _rows(
        self, day: int, tenant: str | None, start: str, most_tenants: int | None
    ) -> list[tuple[list[str], Usage]]:
        rows: list[tuple[list[str], Usage]] = []
        tenants: set[str] = set()
        args: dict[str, object] = {"day": day, "tenant": tenant, "start": start}
        while True:
            page = await self._scripts.call(_READ, args)
            found = [(name.split("\n", 3), usage) for name, usage in page.items]
            rows += found
            tenants.update(names[0] for names, _ in found)
            if page.cursor is None or (most_tenants and len(tenants) > most_tenants):
                return rows
            args["cursor"] = page.cursor
