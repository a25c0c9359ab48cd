"""One call's dealings with its budget."""

import asyncio
from collections.abc import Awaitable, Callable, Mapping
from contextlib import suppress
from functools import partial

from sidecar.core.errors import BackendUnavailable, InvalidRequest, NotFound
from sidecar.core.formats.durations import describe_duration
from sidecar.core.formats.fields import Amount, Name
from sidecar.core.formats.names import shown
from sidecar.core.tasks.background import Background, outlast_outages
from sidecar.messaging.budgets.models import BudgetExhausted, Settle, Take
from sidecar.messaging.budgets.service import BudgetService
from sidecar.providers.proxy.options import Options

# By then a bucket has mostly refilled, and a correction would do more harm than good.
_SETTLING_SECONDS = 60
_PAUSING_SECONDS = 2


class Account:
    def __init__(self, budgets: BudgetService, background: Background, name: str) -> None:
        self._budgets = budgets
        self._background = background
        self._name = name
        self._ticket = ""

    async def take(self, cost: Mapping[str, int], options: Options, is_configured: bool) -> None:
        take = Take(cost=_amounts(cost), wait=options.wait, priority=options.priority)
        try:
            grant = await self._budgets.take(self._name, take, fit=True)
        except BudgetExhausted as refusal:
            refusal.detail = (
                f"The sidecar's budget {shown(self._name)} is spent or paused, and has no room within "
                f"{describe_duration(options.wait)}. The call was not sent; repeat it after Retry-After."
            )
            raise
        except NotFound as missing:
            # A 404 would read as the provider's own.
            raise (BackendUnavailable if is_configured else InvalidRequest)(missing.detail) from None
        self._ticket = grant["ticket"]

    def settle(self, cost: Mapping[str, int]) -> None:
        """Without holding up the caller. Also if nothing changes, since others may wait for a ticket's refund."""
        if self._ticket:
            settle = Settle(ticket=Name(self._ticket), cost=_amounts(cost))
            attempt = partial(self._budgets.settle, self._name, settle, fit=True)
            self._background.errand(_persist(attempt, _SETTLING_SECONDS))

    async def pause(self, seconds: float, provider: str) -> None:
        """It is in force before the caller can try again, and also if the caller leaves."""
        attempt = partial(self._budgets.pause, self._name, seconds, provider=provider)
        await asyncio.wait([self._background.errand(_persist(attempt, _PAUSING_SECONDS))])


async def _persist(attempt: Callable[[], Awaitable[object]], seconds: float) -> None:
    # The budget may have been deleted, or the ticket have expired.
    with suppress(TimeoutError, NotFound):
        async with asyncio.timeout(seconds):
            await outlast_outages(attempt)


def _amounts(cost: Mapping[str, int]) -> dict[str, Amount]:
    return {dimension: Amount(amount) for dimension, amount in cost.items()}
