"""The publish step that refuses events for a subscription whose backlog is full, as a whole or for their tenant."""

from collections import defaultdict
from contextlib import suppress

from sidecar.core.errors import BackendUnavailable
from sidecar.core.formats.names import shown
from sidecar.core.kernel import Kernel
from sidecar.core.log.definitions import Definitions
from sidecar.messaging.events.models import Event
from sidecar.messaging.queues import store
from sidecar.messaging.queues.matching import Matcher
from sidecar.messaging.queues.models import BacklogFull, Subscription

_MOST_KNOWN_FULL = 10_000

# A subscription, and the tenant whose part of its backlog is meant: None for all of it, and "" for that without one.
_Backlog = tuple[str, str | None]


class BacklogLimit:
    def __init__(self, kernel: Kernel, subscriptions: Definitions[Subscription], matcher: Matcher) -> None:
        self._kernel = kernel
        self._subscriptions = subscriptions
        self._matcher = matcher
        self._limited: dict[str, list[bool]] = {}  # for each of a subscription's limits, whether it is by tenant
        self._last_known_full: set[_Backlog] = set()
        subscriptions.on_change.append(self._follow_definitions)

    def _follow_definitions(self, _: str | None) -> None:
        self._limited = defaultdict(list)
        for name, it in self._subscriptions.by_name.items():
            for is_by_tenant, limits in ((False, it.settings), (True, it.settings.get("fair") or {})):
                if limits.get("max_backlog"):
                    self._limited[name].append(is_by_tenant)
        self._last_known_full = {
            (name, tenant)
            for name, tenant in self._last_known_full
            if (tenant is not None) in self._limited.get(name, ())
        }

    async def check(self, event: Event) -> Event:
        # Refusing an ack's events would keep the backlog upstream from draining.
        if event.is_emitted:
            return event
        if self._subscriptions.version is None and self._kernel.gate.reason is None:
            with suppress(BackendUnavailable):
                await self._subscriptions.reload()
        if self._limited and (backlogs := self._backlogs_of(event)):
            # One look serves a whole batch.
            seen = event.request_notes.setdefault("backlogs", set())
            await self._look_at([it for it in backlogs if it not in seen])
            seen.update(backlogs)
            for name, tenant in backlogs:
                if (name, tenant) in self._last_known_full:
                    raise _refusal(name, tenant)
        return event

    async def is_full(self, name: str, tenant: str | None) -> bool:
        """For a task that an outsider would add."""
        backlogs = [(name, (tenant or "") if is_by_tenant else None) for is_by_tenant in self._limited.get(name, ())]
        await self._look_at(backlogs)
        return not self._last_known_full.isdisjoint(backlogs)

    def _backlogs_of(self, event: Event) -> list[_Backlog]:
        return [
            (name, (event.tenant or "") if is_by_tenant else None)
            for name in self._matcher.names_for(event.attributes["type"])
            for is_by_tenant in self._limited.get(name, ())
        ]

    async def _look_at(self, backlogs: list[_Backlog]) -> None:
        if backlogs and self._kernel.gate.reason is None:
            with suppress(BackendUnavailable):
                args = {"backlogs": [{"name": name, "tenant": tenant} for name, tenant in backlogs]}
                full = await self._kernel.scripts.collect(store.FULL_BACKLOGS, args)
                if len(self._last_known_full) > _MOST_KNOWN_FULL:
                    self._last_known_full.clear()
                self._last_known_full.difference_update(backlogs)
                self._last_known_full.update((it.name, it.tenant) for it in full)


def _refusal(name: str, tenant: str | None) -> BacklogFull:
    if tenant is None:
        detail = f"The backlog of subscription {shown(name)} has reached its max_backlog. Try again later."
        return BacklogFull(detail, subscription=name)
    whose = f"of the tenant {shown(tenant)}" if tenant else "without a tenant"
    detail = f"The events {whose} have reached fair.max_backlog in the subscription {shown(name)}. Try again later."
    return BacklogFull(detail, subscription=name, tenant=tenant or None)
