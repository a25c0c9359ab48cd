"""The names and limits that the load, the agents and the checks agree on."""

from typing import Any

NAMESPACE = "chaos"
ACK_TIMEOUT = 3
LONG_ACK_TIMEOUT = 10  # the least at which an admit claims for a caller who waits on a socket
# HOME has the whole workload. With `--regions`, the others have only what crosses between the three.
HOME, *ABROAD = REGIONS = ("fra", "sin", "sao")
SUBJECTS = {"ordered": 40, "debounced": 3}

# Each takes the events of the type `chaos.<name>`; `tasks` gets those of TASKS, and `chores` the other runs' tasks.
SUBSCRIPTIONS = (
    *("plain", "emitting", "ordered", "called", "debounced", "result", "parking"),
    *("tasks", "flows", "chores", "fair", "spenders", "lone", "speakers", "answerers"),
)
ANSWERERS, A2A_TOKEN = "answerers", "the-callers-token"  # who are asked by MCP and A2A
TALK_TASKS = ("opening", "middle", "closing")  # for `speakers`. The first attempt at the first always fails.
SUBSCRIPTIONS_ABROAD = ("sent", "speakers", "spenders")
# Their acks emit a `chaos.result`, and count themselves in SPACE.
WITH_EFFECTS = ("emitting", "ordered", "called")
SPACE = "tally"
LEDGER, BALLAST = "ledger", "ballast"  # spaces too
COUNTERS, CONTESTED = "counters", "contested"  # global ones
WORLD_LEASES = {f"world-{region}": region for region in REGIONS[:2]}  # and where each is decided

LEASE_PERMITS = {"single": 1, "pair": 2}
BUDGET, BUDGET_RATE, BUDGET_BURST = "tokens", 5, 10
PROXY_BUDGET, PROXY_RATE, PROXY_BURST = "calls", 2, 3
PROVIDER = "farm"
TENANT_LIMIT = 3  # of deliveries in `fair`, whose events have their tenant as subject too
# Only the model's output has a price, so money is counted in those tokens. Each call reserves ESTIMATE.
PRICED_PROVIDER, MODEL, TOKENS_PER_DOLLAR = "oracle", "sage", 1000
ESTIMATE, RUN_CAP, TENANT_CAP = 100, 250, 400
# The error of a nack that makes a dead letter, which an agent then retries.
GIVEN_UP = "given up on purpose"

TASKS: dict[str, dict[str, Any]] = {
    "plan": {"to": "tasks"},
    "left": {"to": "tasks", "needs": ["plan"]},
    "right": {"to": "tasks", "needs": ["plan"]},
    "either": {"to": "tasks", "needs": ["left", "right"], "quorum": 1},
    "both": {"to": "tasks", "needs": ["left", "right"]},
}
# The ack of `plan` adds these.
ADDED_TASKS: dict[str, dict[str, Any]] = {
    "extra": {"to": "tasks"},
    "all": {"to": "tasks", "needs": ["extra", "both", "either"]},
}

# A flow is an event or a task that `agent/flows.py` handles. Its signals are plain events with its name as subject.
SIGNAL_STEPS = ("first", "second", "third")
WAITS = ("nap", *SIGNAL_STEPS, "answer", "both")
NAP = 0.2
FENCE_HEADER = "Chaos-Fence"  # tells the provider whose call it is; a header is no part of what a recording matches

SCHEDULES: dict[str, dict[str, Any]] = {
    "events": {"every": 1, "catch_up": "all", "event": {"type": "chaos.plain"}},
    "runs": {"every": 2, "catch_up": "all", "overlap": "allow", "run": {"tasks": {"chore": {"to": "chores"}}}},
}


def dollars(count: int) -> float:
    return count / TOKENS_PER_DOLLAR


def tokens(usd: float) -> int:
    return round(usd * TOKENS_PER_DOLLAR)


def saga(id: str, fails: bool) -> dict[str, Any]:
    """A run that is undone. Nobody resolves its last task, so that times out or the run is cancelled."""
    needs = {"book": [], "pay": ["book"], "pack": ["book"], "ship": ["pay", "pack"]}
    tasks = {name: {"to": "chores", "needs": it, "undo": {"to": "chores", "data": id}} for name, it in needs.items()}
    last = {"manual": True, "needs": ["ship"]} | ({"timeout": 0.1} if fails else {})
    return {"id": id, "tasks": {**tasks, "sign": last}}


def ending(step: dict[str, Any]) -> list[Any]:
    """What the history keeps of a step that has ended. An event, or a flow's own result, is known by its id."""
    result = step["result"]
    return [step["state"], result["id"] if isinstance(result, dict) else result]


def endings(steps: dict[str, Any]) -> dict[str, list[Any]]:
    return {name: ending(step) for name, step in steps.items() if step["state"] != "waiting"}


def ack_timeout(subscription: str) -> int:
    return LONG_ACK_TIMEOUT if subscription in ("lone", "speakers") else ACK_TIMEOUT


def definitions(callback_url: str, has_regions: bool) -> dict[str, dict[str, Any]]:
    """What to PUT, by path."""
    # No event runs out of attempts, so a dead letter that no agent asked for is a finding.
    usual = {"max_attempts": 1000, "backoff": {"initial": 0.05, "max": 0.2}}
    own: dict[str, dict[str, Any]] = {
        "ordered": {"order": "subject"},
        "called": {"callback": {"url": callback_url, "concurrency": 4}},
        "debounced": {"debounce": 0.3},
        "fair": {"fair": {"max_in_flight": TENANT_LIMIT}},
        ANSWERERS: {"description": "Answers with its fence.", "a2a": True},
    }
    names = [*SUBSCRIPTIONS, *["sent"] * has_regions]
    return {
        **{
            f"/v1/subscriptions/{name}": {"types": [f"chaos.{name}"], "ack_timeout": ack_timeout(name)}
            | usual
            | own.get(name, {})
            for name in names
        },
        **{f"/v1/spaces/{name}": {"scope": "global"} for name in (COUNTERS, CONTESTED) if has_regions},
        f"/v1/budgets/{BUDGET}": {"limits": {"tokens": {"rate": BUDGET_RATE, "per": 1, "burst": BUDGET_BURST}}},
        f"/v1/budgets/{PROXY_BUDGET}": {"limits": {"requests": {"rate": PROXY_RATE, "per": 1, "burst": PROXY_BURST}}},
        "/v1/schemas/chaos.called/1.0.0": {"type": "integer"},
        # So long that no watcher falls out of it.
        f"/v1/spaces/{SPACE}": {"history": 100_000},
        f"/v1/spaces/{BALLAST}": {"history": 1},
    }


def job(id: str) -> dict[str, Any]:
    return {"provider": PROVIDER, "id": id, "sla": 2}
