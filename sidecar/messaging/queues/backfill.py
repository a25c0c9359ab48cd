"""Queues for a new subscription what the log held before it."""

import time
from contextlib import aclosing

from sidecar.core.kernel import Kernel
from sidecar.core.log.entries import Entry
from sidecar.messaging.queues import store
from sidecar.messaging.queues.models import Subscription

# A page ends after this long even if little has matched, so that the cursor moves and its timer stays ours.
_PAGE_SECONDS = 1.0
_PAGE_ENTRIES = 125  # as many as one script has time to queue and place


class Backfiller:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel

    async def run_once(self, name: str) -> None:
        """Go on from the stored cursor to the end. Several sidecars may do so at once; each page counts once."""
        await self._kernel.gate.require_open()
        page: dict[str, object] = {}
        while state := await self._kernel.scripts.call(store.BACKFILL, {"name": name, **page}):
            page = await self._read_page(Subscription(name, state.text), state.cursor)

    async def _read_page(self, subscription: Subscription, cursor: int) -> dict[str, object]:
        through = subscription.record.live_after
        admissions: list[store.Admission] = []
        deadline = time.monotonic() + _PAGE_SECONDS
        async with aclosing(self._kernel.log.scan(cursor, through, subscription.covering())) as entries:
            async for entry in entries:
                if _is_for(subscription, entry):
                    admissions.append(store.Admission.of(entry))
                if len(admissions) == _PAGE_ENTRIES or time.monotonic() > deadline:
                    through = entry.sequence
                    break
        incarnation = subscription.record.incarnation
        return {"incarnation": incarnation, "cursor": cursor, "through": through, "entries": admissions}


def _is_for(subscription: Subscription, entry: Entry) -> bool:
    if entry.to:
        return entry.to.incarnation == subscription.record.incarnation
    return entry.head is not None and subscription.types_at(entry.sequence).match(entry.head.type)
