"""Claims that an admit has made for a caller who waits on a socket; see `lua/lib/early_claim.lua`."""

from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import msgspec

from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Signal
from sidecar.core.tasks.background import outlast_outages
from sidecar.core.waiting.waiters import Waiter
from sidecar.messaging.queues import store
from sidecar.messaging.queues.models import Claim

# An older claim could lose its hold before its first renewal.
_FRESH_SECONDS = 2.0


@dataclass(eq=False, slots=True)
class Taker(Waiter):
    wait: float = 0.0
    claim: Claim | None = None


class EarlyClaims:
    def __init__(self, kernel: Kernel, release: Callable[[list[str]], Awaitable[object]]) -> None:
        self.registered: set[str] = set()  # the subscriptions for which Redis may have this sidecar as the waiter
        self._kernel = kernel
        self._release = release
        self._takers: dict[str, dict[Taker, None]] = {}  # sets in order of arrival
        kernel.signals.on("claimed_early", self._pass_on)
        kernel.signals.on("early_claim", self._receive)

    @contextmanager
    def waiting(self, name: str, wait: float) -> Iterator[Taker]:
        takers = self._takers.setdefault(name, {})
        takers[taker := Taker(wait=wait)] = None
        try:
            yield taker
        finally:
            del takers[taker]
            if taker.claim:
                self._place(taker.claim)
            if not takers:
                del self._takers[name]
                if name in self.registered:
                    self.registered.remove(name)
                    self._kernel.background.errand(self._kernel.scripts.call(store.STOP_WAITING, {"name": name}))

    def _pass_on(self, news: tuple[str, Any]) -> None:
        """At the sidecar that ran the admit, which has the payload."""
        instance, fields = news
        claim = msgspec.convert(fields, Claim)
        if instance == self._kernel.instance:
            self._take_in(claim)
        else:
            signal = Signal("early_claim", (fields, self._kernel.log.recent.pack([claim.sequence])), instance)
            self._kernel.background.errand(self._kernel.signals.tell_others([signal]))

    def _receive(self, news: tuple[Any, bytes]) -> None:
        fields, payloads = news
        if payloads:
            self._kernel.log.recent.unpack(payloads)
        self._take_in(msgspec.convert(fields, Claim))

    def _take_in(self, claim: Claim) -> None:
        self.registered.discard(claim.subscription)
        self._place(claim)

    def _place(self, claim: Claim) -> None:
        taker = next((it for it in self._takers.get(claim.subscription, ()) if not it.claim), None)
        if taker and self._kernel.now() < claim.since / 1000 + _FRESH_SECONDS:
            taker.claim = claim
            taker.wake()
        else:
            self._kernel.background.errand(outlast_outages(partial(self._release, [claim.id])))
