"""Defining budgets, and taking from them."""

import time
from typing import Any

from msgspec import Struct

from sidecar.core.errors import NotFound
from sidecar.core.formats.durations import milliseconds
from sidecar.core.formats.models import encode
from sidecar.core.formats.names import shown
from sidecar.core.kernel import Kernel
from sidecar.core.log.definitions import page_of_names
from sidecar.core.redis.script_protocol import Page, Script
from sidecar.core.waiting.lines import Answer, Contest
from sidecar.messaging.budgets.models import BudgetExhausted, BudgetSettings, BudgetState, Settle, Take

_KIND = "budget"


class _Put(Struct):
    outcome: str
    view: BudgetState


_PUT = Script("put_budget", _Put)
_DELETE = Script("delete_budget", bool)
_CONTEST = Contest(Script("take_budget", dict[str, Any]), Script("abandon_take", bool))
_SETTLE = Script("settle_budget", dict[str, Any])
_PAUSE = Script("pause_budget", BudgetState)
_SHOW = Script("show_budgets", Page[BudgetState])


class BudgetService:
    def __init__(self, kernel: Kernel) -> None:
        self._gate = kernel.gate
        self._scripts = kernel.scripts
        self._lines = kernel.lines
        self._meter = kernel.meter
        self._copies = kernel.copies

    async def put(
        self, name: str, settings: BudgetSettings, receipt: str | None = None, only_if_absent: bool = False
    ) -> tuple[BudgetState, bool]:
        """The budget as it now is, and whether it is new."""
        args = {"name": name, "limits": encode(settings.limits).decode(), "only_if_absent": only_if_absent}
        result = await self._scripts.call(_PUT, args, receipt)
        if result.outcome != "kept":
            await self._copies.copy_now(_KIND, name)
        return result.view, result.outcome == "created"

    async def delete(self, name: str, receipt: str | None) -> None:
        await self._scripts.call(_DELETE, {"name": name}, receipt)
        await self._copies.copy_now(_KIND, name)

    async def take(self, name: str, take: Take, receipt: str | None = None, fit: bool = False) -> Answer:
        """With `fit`, dimensions that the budget lacks are left out, and the rest are cut down to their burst."""
        args = {"cost": _plain(take), "priority": int(take.priority), "fit": fit}
        began = time.monotonic()
        answer = (await self._lines.until(_CONTEST, name, args, take.wait, receipt)).answer
        outcome = "refused" if "retry_ms" in answer else "granted"
        self._meter.observe("budget_wait_seconds", time.monotonic() - began, name, outcome)
        if "retry_ms" in answer:
            refusal = BudgetExhausted(remaining=answer["remaining"])
            refusal.retry_after = answer["retry_ms"] / 1000
            raise refusal
        return answer

    async def abandon(self, name: str, ticket: str, receipt: str | None) -> None:
        await self._lines.abandon(_CONTEST, name, ticket, receipt)

    async def settle(self, name: str, settle: Settle, receipt: str | None = None, fit: bool = False) -> Answer:
        await self._gate.require_redis()
        return await self._scripts.call(
            _SETTLE, {"name": name, "ticket": str(settle.ticket), "cost": _plain(settle), "fit": fit}, receipt
        )

    async def pause(
        self, name: str, seconds: float, receipt: str | None = None, provider: str | None = None
    ) -> BudgetState:
        """`provider` is the one whose rate limit asks for it."""
        await self._gate.require_redis()
        args = {"name": name, "for_ms": milliseconds(seconds), "provider": provider}
        return await self._scripts.call(_PAUSE, args, receipt)

    async def resume(self, name: str, if_pause_id: str | None, receipt: str | None) -> BudgetState:
        return await self._scripts.call(_PAUSE, {"name": name, "if_pause_id": if_pause_id}, receipt)

    async def show(self, name: str) -> BudgetState:
        for state in await self._scripts.collect(_SHOW, {"names": [name]}):
            return state
        raise NotFound(f"There is no budget {shown(name)}; create it with a PUT.")

    async def page(self, after: str, limit: int) -> tuple[list[BudgetState], str | None]:
        names, last = await page_of_names(self._scripts, _KIND, after, limit)
        return await self._scripts.collect(_SHOW, {"names": names}), last

    async def on_timer(self, name: str) -> None:
        await self._scripts.collect(_SHOW, {"names": [name]})


def _plain(request: Take | Settle) -> dict[str, float]:
    return {dimension: float(amount) for dimension, amount in request.cost.items()}
