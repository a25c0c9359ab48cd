"""One call's dealings with its budgets."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import lru_cache, partial

from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.errors import BackendUnavailable, InvalidRequest, NotFound
from sidecar.core.formats.durations import describe_duration
from sidecar.core.formats.fields import Amount, Name, Wait
from sidecar.core.formats.names import shown
from sidecar.core.tasks.background import Background, outlast_outages
from sidecar.messaging.budgets.api import BUDGETS
from sidecar.messaging.budgets.models import BudgetExhausted, Settle, Take
from sidecar.messaging.budgets.service import BudgetService
from sidecar.providers.provider import Provider
from sidecar.providers.proxy.options import Options, listed_budgets

log = logging.getLogger(__name__)

USD = "usd"
# By then a bucket has mostly refilled, and a correction would do more harm than good.
_SETTLING_SECONDS = 60
_PAUSING_SECONDS = 2


class Account:
    def __init__(
        self, budgets: BudgetService, background: Background, caller: Enforcer, provider: Provider, options: Options
    ) -> None:
        self.limits_usd = False  # known after `take`
        self._budgets = budgets
        self._background = background
        self._caller = caller
        self._provider = provider
        self._options = options
        self._tickets: dict[str, str] = {}  # by budget

    async def take(self, cost: Mapping[str, float], deadline: float) -> None:
        """From every budget, or else from none."""
        names = list(self._options.budgets)
        try:
            while names:
                # The provider's own is shared most widely, so it is not held while the call waits for another.
                name = min(names, key=lambda name: (name == self._provider.settings.budget, name))
                names.remove(name)
                if name not in self._tickets:
                    names += await self._take_one(name, cost, deadline)
        except BaseException:
            self.settle(dict.fromkeys(cost, 0))
            raise

    async def _take_one(self, name: str, cost: Mapping[str, float], deadline: float) -> list[str]:
        """Gives the budgets to take in its place, if `name` is none but a list."""
        take = Take(
            cost=_amounts(cost), wait=Wait(max(0, deadline - time.monotonic())), priority=self._options.priority
        )
        is_configured = name == self._provider.settings.budget
        try:
            grant = await self._budgets.take(name, take, fit=True)
        except BudgetExhausted as refusal:
            refusal.detail = (
                f"The sidecar's budget {shown(name)} is spent or paused, and has no room within "
                f"{describe_duration(self._options.wait)}. The call was not sent; repeat it after Retry-After."
            )
            raise
        except NotFound as missing:
            if "," in name and not is_configured and (listed := listed_budgets(name)):
                await self._caller.require(map(BUDGETS, listed))
                return listed
            # A 404 would read as the provider's own.
            raise (BackendUnavailable if is_configured else InvalidRequest)(missing.detail) from None
        self._tickets[name] = grant["ticket"]
        if USD in grant["remaining"]:
            self.limits_usd = True
            if not self._provider.settings.charge_usd:
                _warn_of_usd(self._provider, name)
        return []

    def settle(self, cost: Mapping[str, float]) -> None:
        """Without holding up the caller. Also if nothing changes, since others may wait for a ticket's refund."""
        while self._tickets:
            name, ticket = self._tickets.popitem()
            attempt = partial(self._budgets.settle, name, Settle(ticket=Name(ticket), cost=_amounts(cost)), fit=True)
            self._background.errand(_persist(attempt, _SETTLING_SECONDS))

    async def pause(self, seconds: float) -> None:
        """It is in force before the caller can try again, and also if the caller leaves."""
        own = self._provider.settings.budget
        attempts = [
            partial(self._budgets.pause, name, seconds, provider=self._provider.name)
            for name in ([str(own)] if own and own in self._tickets else self._tickets)
        ]
        await asyncio.wait([self._background.errand(_persist(it, _PAUSING_SECONDS)) for it in attempts])


@lru_cache(maxsize=1024)  # so that it is said once
def _warn_of_usd(provider: Provider, budget: str) -> None:
    log.warning(
        "a budget has a 'usd' dimension that proxied calls do not charge; set the provider's charge_usd = true",
        extra={"provider": provider.name, "budget": budget},
    )


async def _persist(attempt: Callable[[], Awaitable[object]], seconds: float) -> None:
    # The budget may have been deleted, or the ticket have expired.
    with suppress(TimeoutError, NotFound):
        async with asyncio.timeout(seconds):
            await outlast_outages(attempt)


def _amounts(cost: Mapping[str, float]) -> dict[str, Amount]:
    return {dimension: Amount(amount) for dimension, amount in cost.items()}
