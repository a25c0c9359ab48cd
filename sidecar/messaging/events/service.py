"""Publishing."""

from collections.abc import Awaitable, Callable, Sequence
from typing import NamedTuple

from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.errors import OUTAGES, SidecarError
from sidecar.core.kernel import Kernel
from sidecar.core.log.entries import Entry
from sidecar.core.nats.stream import Appended
from sidecar.core.tasks.coalescer import Coalescer
from sidecar.messaging.events.models import PUBLISH, Event
from sidecar.messaging.events.room import Room


class PublishStep(NamedTuple):
    """An extension point: sees every event before it is stored, emitted ones too, and may change or refuse it."""

    apply: Callable[[Event], Awaitable[Event]]
    errors: Sequence[type[SidecarError]] = ()  # for the OpenAPI document
    sees_other_regions: bool = True  # their events too, as they arrive


class Published(NamedTuple):
    id: str
    sequence: int
    duplicate: bool


class EventService:
    def __init__(self, kernel: Kernel, enforcer: Enforcer, steps: Sequence[PublishStep]) -> None:
        self._enforcer = enforcer
        self._kernel = kernel
        self._steps = steps
        self._room = Room(kernel)
        self._storing = Coalescer(kernel.background, self._store)

    async def prepare(self, event: Event, for_agent: str | None = None) -> Entry:
        """Everything short of a write: after this, the log will take the entry.

        `for_agent` is one whose right to publish it was checked earlier, perhaps at another sidecar.
        """
        try:
            if self._enforcer.has_policy and not for_agent:
                await self._enforcer.require([PUBLISH(event.attributes["type"])])
                await self._bind(event)
            for step in self._steps:
                event = await step.apply(event)
            entry = event.to_entry(for_agent or self._kernel.agent, await self._kernel.clock.read())
            self._kernel.log.check_fits(entry)
        except SidecarError as error:
            if event.place is None or isinstance(error, OUTAGES):
                raise
            raise error.about_item(*event.place) from None
        return entry

    async def _bind(self, event: Event) -> None:
        """Hold the event to the policy's tenants, unless it has that of its cause."""
        named, ack = event.tenant, event.request_notes.get("ack")
        is_inherited = named and ack and named == ack.claim.head.tenant
        if not is_inherited and (tenant := await self._enforcer.tenant_for(named)) != named:
            event.attributes["tenant"] = str(tenant)

    async def publish(self, events: list[Event]) -> list[Published]:
        await self._kernel.gate.require_log()
        for event in events[1:]:
            event.request_notes = events[0].request_notes
        entries = [await self.prepare(event) for event in events]
        if not entries:
            return []
        receipts = await self._storing.add(entries)
        duplicates = sum(receipt.duplicate for receipt in receipts)
        self._kernel.meter.count("events_published", amount=len(receipts) - duplicates)
        if duplicates:
            self._kernel.meter.count("duplicates_suppressed", "event", amount=duplicates)
        return [
            Published(event.attributes["id"], receipt.seq, receipt.duplicate)
            for event, receipt in zip(events, receipts, strict=True)
        ]

    async def _store(self, entries: list[Entry]) -> list[Appended]:
        await self._room.require(entries)
        return await self._kernel.intake.accept(entries)
