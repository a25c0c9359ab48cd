"""From the log into the queues: as entries are appended, and by catching up on those that nobody admitted."""

from contextlib import aclosing
from functools import lru_cache

from nats.aio.msg import Msg

from sidecar.core.formats.limits import BATCH_ITEMS, PAGE_BYTES
from sidecar.core.kernel import Kernel
from sidecar.core.log.definitions import Definitions, StaleDefinitions
from sidecar.core.log.entries import Entry
from sidecar.core.nats.link import Listener
from sidecar.core.tasks.ticker import Tick
from sidecar.messaging.queues import store
from sidecar.messaging.queues.models import Subscription

_RELOADS = 8


class Admitter:
    def __init__(self, kernel: Kernel, subscriptions: Definitions[Subscription]) -> None:
        self._kernel = kernel
        self._subscriptions = subscriptions
        self._matching = lru_cache(maxsize=4096)(self._match)
        self._nudges = Listener(kernel.namespace.subject("nudge"), self._on_nudge, queue="admitters")
        self._is_listening = False
        subscriptions.on_change.append(lambda _: self._matching.cache_clear())

    def _match(self, event_type: str) -> tuple[str, ...]:
        return tuple(name for name, it in self._subscriptions.by_name.items() if it.types.match(event_type))

    async def admit(self, entries: list[Entry], outbox: str | None = None) -> None:
        await self._admit(entries, {"outbox": outbox})

    async def _admit(self, entries: list[Entry], options: dict[str, object]) -> int:
        for _ in range(_RELOADS):
            if self._subscriptions.version is not None:
                admissions = [store.Admission.of(it, self._matching(it.head.type) if it.head else ()) for it in entries]
                try:
                    args = {"entries": admissions, "version": self._subscriptions.version, **options}
                    return await self._kernel.scripts.call(store.ADMIT, args)
                except StaleDefinitions:
                    pass
            await self._subscriptions.reload()
        raise StaleDefinitions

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
