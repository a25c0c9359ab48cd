"""Events as messages: how one leaves its origin's log, and what it must pass to enter a peer's."""

from collections.abc import Awaitable, Callable, Sequence
from contextlib import aclosing

from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.errors import OUTAGES, InvalidRequest, SidecarError
from sidecar.core.formats.documents import as_object, read_document
from sidecar.core.formats.limits import NESTING
from sidecar.core.formats.names import digest, shown
from sidecar.core.kernel import Kernel
from sidecar.core.log.entries import Entry
from sidecar.core.nats.label import dedup_window_of
from sidecar.core.nats.sizes import PUBLISHERS_SHARE
from sidecar.core.redis.script_protocol import Emitted
from sidecar.messaging.artifacts.service import ArtifactService
from sidecar.messaging.events.models import PUBLISH, Event, event_from_attributes
from sidecar.messaging.regions.attachments import Detacher
from sidecar.messaging.regions.copies import stamps_from
from sidecar.messaging.regions.packs import Message, Owned

EVENT = "event"
EVENT_MODULE = "region_event"

_CLOCK_MARGIN_SECONDS = 3600

Check = Callable[[Event], Awaitable[Event]]


def leaving(entry: Entry, artifacts: list[bytes]) -> Owned:
    assert entry.head
    owner = {name: value for name, value in (("run", entry.head.run), ("tenant", entry.head.tenant)) if value}
    return Owned(Message(EVENT, entry.body, round((entry.logged_at or 0) * 1e6), artifacts), owner)


class Arrivals:
    """One peer's events."""

    def __init__(
        self, kernel: Kernel, region: str, rights: Enforcer, checks: Sequence[Check], artifacts: ArtifactService
    ) -> None:
        self._detacher = Detacher(artifacts)
        self._kernel = kernel
        self._region = region
        self._rights = rights
        self._checks = checks
        self._last_logged: int | None = None

    def reset(self) -> None:
        """The link starts anew, and the log may have changed meanwhile."""
        self._last_logged = None

    async def prepare(self, message: Message, may_repeat: bool, notes: dict[str, object]) -> Emitted | None:
        if may_repeat and await self._is_logged(message.stamp):
            return None
        fields = as_object(read_document(message.body, NESTING + 1), "An event")
        data = fields.pop("data", None)
        # A provider's webhook has attributes that only its own region's sidecars may act on.
        event = event_from_attributes({name: it for name, it in fields.items() if not name.startswith("sidecar")})
        event.data, event.request_notes = data and bytes(data), notes
        if not (event.earlier_agent and "id" in event.attributes):
            raise InvalidRequest("An event from another region needs an 'id' and an 'agent'.")
        artifacts = self._detacher.receive(message.body, message.artifacts)
        try:
            entry = await self._entry(event, event.earlier_agent, message.stamp)
        except OUTAGES:
            raise
        except SidecarError as error:
            about = f"The event {shown(event.attributes['id'])} of type {shown(event.attributes['type'])}"
            raise type(error)(f"{about}: {error.detail}") from None
        await self._detacher.store(artifacts)
        # Two regions' agents may have one name, and then choose the same ids.
        return Emitted(digest(self._region, entry.key), event.attributes["type"], entry.body.decode())

    async def _entry(self, event: Event, agent: str, stamp: int) -> Entry:
        await self._rights.require([PUBLISH(event.attributes["type"])])
        if self._rights.is_bound and (tenant := await self._rights.tenant_for(event.tenant)) != event.tenant:
            event.attributes["tenant"] = str(tenant)
        for check in self._checks:
            event = await check(event)
        event.attributes |= {"sidecarregion": self._region, "sidecarlogged": str(stamp)}
        entry = event.to_entry(agent, self._kernel.now())
        self._kernel.log.check_fits(entry)
        return entry

    async def has_room(self, messages: list[Message | None]) -> bool:
        """A peer gets no more of the log than a publisher does."""
        entries = [Entry("", None, it.body) for it in messages if it and it.kind == EVENT]
        return not (entries and await self._kernel.intake.shortage(entries, PUBLISHERS_SHARE))

    async def _is_logged(self, stamp: int) -> bool:
        """The log may have events that a lost cursor does not show, and have forgotten their keys."""
        info = self._kernel.log.latest_info or await self._kernel.log.info()
        if self._kernel.now() - stamp / 1e6 < dedup_window_of(info) / 2:
            return False
        if self._last_logged is None:
            self._last_logged = await self._find_last(stamp / 1e6 - _CLOCK_MARGIN_SECONDS)
        return stamp <= self._last_logged

    async def _find_last(self, since: float) -> int:
        """The stamp of this peer's last event in the log, looking back no further than `since`."""
        log = self._kernel.log
        async with aclosing(stamps_from(log, self._region, (await log.info()).state, since)) as copies:
            async for _, stamp in copies:
                if stamp:
                    return stamp
        return 0
