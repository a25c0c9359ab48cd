"""/v1/budgets"""

from functools import partial
from typing import Annotated

from sidecar.api.call import Answer, Call, created, granting
from sidecar.api.openapi.shapes import about, by_name, maybe, named, page, record, unset, word
from sidecar.api.openapi.values import A_TOKEN, DELETED, TEXT, TIME
from sidecar.api.operation import Operations, Requires, Tag, made, ok
from sidecar.api.params import Limit, NameCursor, a_name, page_by_name
from sidecar.api.policy.rights import VIEW, Duty, Right
from sidecar.core.errors import Draining, NotFound
from sidecar.messaging.budgets.models import BudgetExhausted, BudgetSettings, Pause, PauseChanged, Settle, Take
from sidecar.messaging.budgets.service import BudgetService

BUDGETS = Right("budgets", allows="Using those. A provider's own budget needs no right.")
DEFINING = Duty("budgets", allows="Defining, pausing and deleting them")

_REMAINING = by_name(49.0, "requests")
_CAUSE = record(
    reason=word("rate_limited", "requested"), agent="writer", provider=maybe("openai"), since=TIME, until=TIME
)
_BUDGET = named(
    "Budget",
    record(
        name="models",
        limits=by_name(record(rate=500.0, per=60.0, burst=50.0), "requests"),
        remaining=_REMAINING,
        waiting=0,
        paused_until=unset(TIME),
        paused_by=about([_CAUSE], "The longest running pause of each reason. An older sidecar's pause is missing."),
        pause_id=about(unset(TEXT), "Changes with every call that pauses."),
    ),
)
_EXAMPLE = {"limits": {"requests": {"rate": 500, "per": "1m", "burst": 50}, "tokens": {"rate": 90000, "per": "1m"}}}
_MAY_USE = BUDGETS.of("name")
Budget = Annotated[str, a_name("The budget.", "models")]

operations = Operations(
    Tag("budgets", "Token buckets that the whole namespace shares."),
    gate=Requires.REDIS,
    errors=[NotFound],
    travels=True,
)


@operations("GET /v1/budgets", "listBudgets", ok(page("budgets", _BUDGET)), needs=VIEW, errors=[])
async def index(service: BudgetService, cursor: NameCursor, limit: Limit) -> object:
    """List budgets."""
    states, last = await service.page(cursor, limit)
    return page_by_name("budgets", [state.view() for state in states], last)


@operations(
    "POST /v1/budgets/{name}/take",
    "takeBudget",
    ok(record(ticket=A_TOKEN, remaining=_REMAINING)),
    needs=_MAY_USE,
    example={"cost": {"requests": 1, "tokens": 1200}, "wait": 10},
    errors=[NotFound, BudgetExhausted, Draining],
)
async def take(service: BudgetService, call: Call, name: Budget, body: Take) -> object:
    """Take from every dimension, or from none.

    A `wait` ends at once if neither the refill nor the refunds of unsettled tickets could make room within it.

    A pause is always waited for, since it may be ended. So is a budget that an older sidecar has changed in the last
    hour. `remaining` is rounded down, unless the dimension is used with fractions.
    """
    receipt = call.receipt
    answer = await service.take(name, body, receipt)
    return granting(answer, partial(service.abandon, name, answer["ticket"], receipt))


@operations(
    "POST /v1/budgets/{name}/settle",
    "settleBudget",
    ok(record(duplicate=False, remaining=_REMAINING)),
    needs=_MAY_USE,
    example={"ticket": A_TOKEN, "cost": {"tokens": 800}},
)
async def settle(service: BudgetService, call: Call, name: Budget, body: Settle) -> object:
    """Refund or charge the difference, once.

    A charge may leave a bucket in debt. Its `remaining` is then negative, and takes of that dimension wait.
    """
    return await service.settle(name, body, call.receipt)


@operations("POST /v1/budgets/{name}/pause", "pauseBudget", ok(_BUDGET), needs=DEFINING, example={"for": 20})
async def pause(service: BudgetService, call: Call, name: Budget, body: Pause) -> object:
    """Let nobody take for a time."""
    return (await service.pause(name, body.duration, call.receipt)).view()


@operations(
    "POST /v1/budgets/{name}/resume", "resumeBudget", ok(_BUDGET), needs=DEFINING, errors=[NotFound, PauseChanged]
)
async def resume(
    service: BudgetService,
    call: Call,
    name: Budget,
    if_pause_id: Annotated[str | None, a_name("Only if this is still its `pause_id`.", is_condition=True)],
) -> object:
    """End a pause."""
    return (await service.resume(name, if_pause_id, call.receipt)).view()


@operations(
    "PUT /v1/budgets/{name}",
    "putBudget",
    made(_BUDGET),
    needs=DEFINING,
    gate=Requires.BOTH,
    example=_EXAMPLE,
    errors=[],
)
async def put(service: BudgetService, call: Call, name: Budget, body: BudgetSettings) -> Answer:
    """Create a budget, or change its limits.

    `burst` defaults to `rate`. Repeating this does not refill the bucket.
    """
    state, is_new = await service.put(name, body, call.receipt)
    return created(state.view(), is_new)


@operations("GET /v1/budgets/{name}", "getBudget", ok(_BUDGET), needs=_MAY_USE, viewers=True)
async def show(service: BudgetService, name: Budget) -> object:
    """Show a budget."""
    return (await service.show(name)).view()


@operations("DELETE /v1/budgets/{name}", "deleteBudget", ok(DELETED), needs=DEFINING, gate=Requires.BOTH)
async def delete(service: BudgetService, call: Call, name: Budget) -> object:
    """Remove a budget."""
    await service.delete(name, call.receipt)
    return {"deleted": True}
