"""The publish step that refuses events for a subscription whose backlog is full."""

from contextlib import suppress

from sidecar.core.errors import BackendUnavailable
from sidecar.core.formats.names import shown
from sidecar.core.kernel import Kernel
from sidecar.core.log.definitions import Definitions
from sidecar.messaging.events.models import Event
from sidecar.messaging.queues import store
from sidecar.messaging.queues.matching import Matcher
from sidecar.messaging.queues.models import BacklogFull, Subscription


class BacklogLimit:
    def __init__(self, kernel: Kernel, subscriptions: Definitions[Subscription], matcher: Matcher) -> None:
        self._kernel = kernel
        self._subscriptions = subscriptions
        self._matcher = matcher
        self._limited: set[str] = set()
        self._last_known_full: set[str] = set()
        subscriptions.on_change.append(self._follow_definitions)

    def _follow_definitions(self, _: str | None) -> None:
        self._limited = {name for name, it in self._subscriptions.by_name.items() if it.settings["max_backlog"]}
        self._last_known_full &= self._limited

    async def check(self, event: Event) -> Event:
        # Refusing an ack's events would keep the backlog upstream from draining.
        if event.is_emitted:
            return event
        if self._subscriptions.version is None and self._kernel.gate.reason is None:
            with suppress(BackendUnavailable):
                await self._subscriptions.reload()
        if self._limited and (names := self._limited.intersection(self._matcher.names_for(event.attributes["type"]))):
            # One look serves a whole batch.
            seen = event.request_notes.setdefault("backlogs", set())
            await self._look_at(list(names - seen))
            seen.update(names)
            for name in self._last_known_full.intersection(names):
                raise BacklogFull(
                    f"The backlog of subscription {shown(name)} has reached its max_backlog. Try again later.",
                    subscription=name,
                )
        return event

    async def _look_at(self, names: list[str]) -> None:
        if names and self._kernel.gate.reason is None:
            with suppress(BackendUnavailable):
                full = await self._kernel.scripts.collect(store.FULL_BACKLOGS, {"names": names})
                self._last_known_full = self._last_known_full.difference(names).union(full)
