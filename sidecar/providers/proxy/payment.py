"""What one call takes from its caps and budgets before it is sent, and what it settles afterwards."""

import asyncio
import time
from collections.abc import Mapping
from http import HTTPStatus

from sidecar.providers.provider import Provider
from sidecar.providers.proxy import metering
from sidecar.providers.proxy.account import USD, Account
from sidecar.providers.proxy.bill import Bill, Reported
from sidecar.providers.proxy.facilities import Facilities
from sidecar.providers.proxy.models import Estimate
from sidecar.providers.proxy.options import Options
from sidecar.providers.proxy.target import Target
from sidecar.providers.proxy.upload import Upload
from sidecar.providers.proxy.upstream import Exchange
from sidecar.work.spending.models import CostCapBusy, Payer
from sidecar.work.usage.models import NANO

# A gateway gave up, and the model behind it may have run all the same.
_MAY_HAVE_RUN = (502, 504, 524)
_NO_TOKENS = metering.token_cost(Estimate(0, 0))
_NOT_SENT = {"requests": 0, USD: 0, **_NO_TOKENS}


class Payment:
    def __init__(
        self,
        facilities: Facilities,
        provider: Provider,
        target: Target,
        options: Options,
        upload: Upload,
        delivery: str | None,
    ) -> None:
        payer = Payer(delivery, options.run, options.tenant)
        self.account = (
            Account(facilities.budgets, facilities.background, facilities.caller, provider, options)
            if options.budgets
            else None
        )
        self.bill = Bill(facilities.spending, facilities.now, provider, target, upload, payer)
        self._is_charged = self.bill.is_due and (any(payer) or facilities.caller.is_bound)  # to someone
        self._charges_usd = self.bill.is_due and self.account is not None and provider.settings.charge_usd
        self.is_priced = self._is_charged or self._charges_usd
        self._facilities = facilities
        self._provider = provider
        self._target = target
        self._upload = upload
        self._delivery = delivery
        self._wait = options.wait
        self._deadline = 0.0  # of all its waiting for caps and budgets
        self._estimate: Estimate | None = None
        self._reserving: asyncio.Task[None] | None = None
        self._taking: asyncio.Task[None] | None = None

    @property
    def needs_usage(self) -> bool:
        return bool(self._delivery or self.bill.is_capped or self._charges_usd)

    async def estimate(self) -> None:
        """Once enough of the request has been read."""
        if self.is_priced:
            await self.bill.load_prices()
        if (inference := self._target.inference) and (self.is_priced or self.account):
            settings, upload = self._provider.settings, self._upload
            self._estimate = metering.estimate(inference, settings, upload.fields, *upload.sample())
        elif self.account and (path := self._target.unlisted_path):
            self._estimate = self._facilities.recent_usage.estimate(self._provider.name, path)
        self._deadline = time.monotonic() + self._wait

    def begin_reserving(self, with_budgets: bool, unless_replayed: tuple[str, str] | None = None) -> None:
        """Caps and budgets are asked in one round trip to Redis, behind any script that this task submits next."""
        if self.account and with_budgets:
            self._taking = asyncio.create_task(self._take())
        if self._is_charged:
            wait = 0 if self._taking else self._wait
            self._reserving = asyncio.create_task(self.bill.reserve(self._estimate, wait, unless_replayed))

    async def reserve(self) -> None:
        if self._is_charged and not self._reserving:
            self.begin_reserving(with_budgets=True)
        try:
            if self._reserving:
                await self._reserving
        except CostCapBusy:
            if not self._taking:
                raise
            self._stop_reserving(_NOT_SENT)  # others need the budgets while this call waits for its cap
            await self.bill.reserve(self._estimate, max(0, self._deadline - time.monotonic()), None)
        await (self._taking or self._take())

    async def stop_for_replay(self) -> None:
        if self._reserving:
            await self._reserving  # it says whom the saving is for
        self._stop_reserving(_NOT_SENT)

    def settle(self, exchange: Exchange, reported: Reported) -> None:
        reply = exchange.reply
        is_refused = reply and reply.status >= HTTPStatus.MULTIPLE_CHOICES and reply.status not in _MAY_HAVE_RUN
        may_have_run = exchange.was_sent and not is_refused
        if may_have_run:
            self._stop_reserving(self._cost(reported, exchange.is_whole) if self.account else {})
        else:
            self._stop_reserving({USD: 0, **_NO_TOKENS} if exchange.was_sent else _NOT_SENT)
        if ending := self.bill.ending(reported if may_have_run else None):
            self._facilities.background.errand(ending)

    def settle_replay(self, saved: int | None) -> None:
        """A replay was never sent, so whatever was reserved for it goes back."""
        self._facilities.background.errand(self.bill.replayed(saved))

    def _stop_reserving(self, cost: Mapping[str, float]) -> None:
        for task in (self._reserving, self._taking):
            if task and not task.cancel() and not task.cancelled():
                task.exception()
        self._reserving = self._taking = None
        if self.account:
            self.account.settle(cost)

    async def _take(self) -> None:
        if not self.account:
            return
        cost: dict[str, float] = {"requests": 1, **(metering.token_cost(self._estimate) if self._estimate else {})}
        nanos = self.bill.usual_cost(self._estimate) if self._charges_usd else None
        await self.account.take(cost if nanos is None else cost | {USD: nanos / NANO}, self._deadline)
        if self._charges_usd and nanos is None and self.account.limits_usd:
            raise self.bill.unpriced("has a budget in dollars")

    def _cost(self, reported: Reported, is_whole: bool) -> Mapping[str, float]:
        """What the call turned out to cost. In any dimension that is left out, what was taken stands."""
        if usage := reported.usage:
            cost: dict[str, float] = {**metering.token_cost(self._estimate or Estimate(0, 0), usage)}
            if self._charges_usd and self.account and self.account.limits_usd and self.bill.is_exact(reported):
                cost[USD] = (self.bill.charge(reported).cost or 0) / NANO
            return cost
        # Another call's usage is too weak an estimate to stand against a whole reply that has none.
        return _NO_TOKENS if self._target.unlisted_path and is_whole else {}
