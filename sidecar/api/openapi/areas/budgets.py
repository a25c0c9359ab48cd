"""/v1/budgets"""

from sidecar.api.openapi.operations import PAGING, Area, Operation, made, name, ok
from sidecar.api.openapi.shapes import by_name, named, page, record, unset
from sidecar.api.openapi.values import A_TOKEN, DELETED, TIME
from sidecar.core.errors import Draining, NotFound
from sidecar.messaging.budgets.models import BudgetExhausted, BudgetSettings, Pause, Settle, Take

_REMAINING = by_name(49.0, "requests")
_BUDGET = named(
    "Budget",
    record(
        name="models",
        limits=by_name(record(rate=500.0, per=60.0, burst=50.0), "requests"),
        remaining=_REMAINING,
        waiting=0,
        paused_until=unset(TIME),
    ),
)
_ONE = "/v1/budgets/{name}"

AREA = Area(
    "budgets",
    "Token buckets that the whole namespace shares.",
    {"name": name("The budget.", "models")},
    [
        Operation("GET /v1/budgets", "listBudgets", "List budgets", ok(page("budgets", _BUDGET)), query=PAGING),
        Operation(
            f"PUT {_ONE}",
            "putBudget",
            "Create a budget, or change its limits",
            made(_BUDGET),
            note="`burst` defaults to `rate`. Repeating this does not refill the bucket.",
            body=BudgetSettings,
            example={
                "limits": {"requests": {"rate": 500, "per": "1m", "burst": 50}, "tokens": {"rate": 90000, "per": "1m"}}
            },
        ),
        Operation(f"GET {_ONE}", "getBudget", "Show a budget", ok(_BUDGET), errors=[NotFound]),
        Operation(f"DELETE {_ONE}", "deleteBudget", "Remove a budget", ok(DELETED), errors=[NotFound]),
        Operation(
            f"POST {_ONE}/take",
            "takeBudget",
            "Take from every dimension, or from none",
            ok(record(ticket=A_TOKEN, remaining=_REMAINING)),
            body=Take,
            example={"cost": {"requests": 1, "tokens": 1200}, "wait": 10},
            errors=[NotFound, BudgetExhausted, Draining],
        ),
        Operation(
            f"POST {_ONE}/settle",
            "settleBudget",
            "Refund or charge the difference, once",
            ok(record(duplicate=False, remaining=_REMAINING)),
            body=Settle,
            example={"ticket": A_TOKEN, "cost": {"tokens": 800}},
            errors=[NotFound],
        ),
        Operation(
            f"POST {_ONE}/pause",
            "pauseBudget",
            "Let nobody take for a time",
            ok(_BUDGET),
            body=Pause,
            example={"for": 20},
            errors=[NotFound],
        ),
        Operation(f"POST {_ONE}/resume", "resumeBudget", "End a pause", ok(_BUDGET), errors=[NotFound]),
    ],
)
