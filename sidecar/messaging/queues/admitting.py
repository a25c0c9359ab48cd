"""From the log into the queues: as entries are appended, and by catching up on those that nobody admitted."""

import asyncio
from contextlib import aclosing, suppress

from msgspec.structs import replace
from nats.aio.msg import Msg

from sidecar.core.formats.limits import BATCH_ITEMS, PAGE_BYTES
from sidecar.core.kernel import Kernel
from sidecar.core.log.definitions import Definitions, StaleDefinitions
from sidecar.core.log.entries import Entry
from sidecar.core.nats.link import Listener
from sidecar.core.tasks.ticker import Tick
from sidecar.messaging.queues import store
from sidecar.messaging.queues.matching import Matcher
from sidecar.messaging.queues.models import Subscription

_RELOADS = 8
_PAGE_POINTERS = 250
# An entry for more subscriptions than this is wide: its pointers are too many for one script.
_WIDE = 64
_WIDE_ENTRIES = 32
_STAGED_POINTERS = 250
_POINTERS_PER_SUBSCRIPTION = 5  # what it costs a script to load and wake one


def _is_wide(admission: store.Admission) -> bool:
    return len(admission.subscriptions) > _WIDE


class Admitter:
    def __init__(self, kernel: Kernel, subscriptions: Definitions[Subscription], matcher: Matcher) -> None:
        self._kernel = kernel
        self._subscriptions = subscriptions
        self._matching = matcher.names_for
        self._nudges = Listener(kernel.namespace.subject("nudge"), self._on_nudge, queue="admitters")
        self._is_listening = False
        self._staging = asyncio.Lock()

    async def admit(self, entries: list[Entry], outbox: str | None = None) -> None:
        await self._admit(entries, {"outbox": outbox})

    async def _admit(self, entries: list[Entry], options: dict[str, object]) -> int:
        """In as many scripts as it takes. Returns the watermark."""
        while True:
            admitted = await self._admit_first(entries, options)
            if not (entries := entries[admitted.covered :]):
                return admitted.watermark

    async def _admit_first(self, entries: list[Entry], options: dict[str, object]) -> store.Admitted:
        for _ in range(_RELOADS):
            if self._subscriptions.version is not None:
                page = self._first_page(entries)
                args = {"version": self._subscriptions.version}
                with suppress(StaleDefinitions):
                    if page and _is_wide(page[0]):
                        args["term"] = await self._stage(page, args)
                        page = [replace(it, subscriptions=()) for it in page]
                    closing = options if len(page) == len(entries) else {}
                    return await self._kernel.scripts.call(store.ADMIT, {"entries": page, **args, **closing})
            await self._subscriptions.reload()
        raise StaleDefinitions

    def _first_page(self, entries: list[Entry]) -> list[store.Admission]:
        """The first of the entries: either wide ones, or others with about a script's worth of pointers."""
        page: list[store.Admission] = []
        pointers = 0
        for entry in entries:
            admission = store.Admission.of(entry, self._matching(entry.head.type) if entry.head else ())
            if entry.to:
                admission.subscriptions = admission.subscriptions[:_WIDE]  # they are only woken
            if page and _is_wide(admission) != _is_wide(page[0]):
                break
            page.append(admission)
            pointers += len(admission.subscriptions) or 1
            if len(page) == _WIDE_ENTRIES if _is_wide(admission) else pointers >= _PAGE_POINTERS:
                break
        return page

    async def _stage(self, page: list[store.Admission], args: dict[str, str]) -> str:
        """Give wide entries their pointers, a few subscriptions at a time. Returns the term in which that began."""
        step = _STAGED_POINTERS // (len(page) + _POINTERS_PER_SUBSCRIPTION)
        args = dict(args)
        # One at a time, so that a catch-up finds the work done rather than doing it alongside.
        async with self._staging:
            for start in range(0, max(len(it.subscriptions) for it in page), step):
                part = [replace(it, subscriptions=it.subscriptions[start : start + step]) for it in page]
                staged = await self._kernel.scripts.call(store.ADMIT, {"entries": part, "partial": True, **args})
                args["term"] = staged.term
                if not staged.has_news:
                    break
        return args["term"]

    async def catch_up(self, watermark: int) -> int:
        """Admit everything that the log has now. Returns its last sequence."""
        log = self._kernel.log
        tail = (await log.info()).state.last_seq
        while watermark < tail:
            page: list[Entry] = []
            through, size = tail, 0
            async with aclosing(log.scan(watermark, tail)) as entries:
                async for entry in entries:
                    page.append(entry)
                    size += len(entry.body)
                    if len(page) == BATCH_ITEMS or size >= PAGE_BYTES:
                        through = entry.sequence
                        break
            await self._kernel.gate.require_open()
            watermark = await self._admit(page, {"through": through})
        return tail

    async def on_timer(self, _: str) -> None:
        # The timer is the lock: it goes to one sidecar, and to another only if that one takes seconds.
        await self._kernel.gate.require_open()
        if order := await self._kernel.scripts.call(store.CATCH_UP_NEEDED, {}):
            await self.catch_up(order.watermark)
            await self._kernel.scripts.call(store.CATCH_UP_NEEDED, {"served": order.request})

    async def reconcile(self, tick: Tick) -> None:
        # While events flow, most ticks find the log ahead, so a large fleet leaves this to its few standbys.
        is_watching = tick.just_opened or self._kernel.timers.is_on_duty
        if is_watching and tick.log.state.last_seq > tick.report.watermark:
            await self._request_catch_up()

    async def nudge(self) -> None:
        """Have some sidecar that can reach Redis admit what this one could not."""
        await self._kernel.nats.hint(self._nudges.subject)

    async def follow_gate(self) -> None:
        """Take nudges only while able to act on them."""
        if self._is_listening != (self._kernel.gate.reason is None):
            self._is_listening = not self._is_listening
            await (self._kernel.nats.listen if self._is_listening else self._kernel.nats.unlisten)(self._nudges)

    async def _on_nudge(self, _: Msg) -> None:
        self._kernel.background.errand(self._request_catch_up())

    async def _request_catch_up(self) -> None:
        await self._kernel.scripts.call(store.REQUEST_CATCH_UP)
