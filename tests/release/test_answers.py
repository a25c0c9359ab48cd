"""A release and the current code answer the same requests alike, in the same words."""

import asyncio

from tests.release.corpus import UNKNOWN_PATHS, beside_the_operations, faulty, from_pages
from tests.release.differences import assert_none, lost
from tests.release.operations import Request
from tests.release.pairs import pair_of, sidecar_metrics

TOKEN = "a-long-enough-token"


def shape(value, where=""):
    """Each field's path, with the type of its value."""
    if isinstance(value, dict):
        return {f"{where}: object"}.union(*(shape(item, f"{where}.{key}") for key, item in value.items()))
    if isinstance(value, list):
        return {f"{where}: array"}.union(*(shape(item, f"{where}[]") for item in value))
    return {f"{where}: {'number' if type(value) in (int, float) else type(value).__name__}"}


async def test_requests_with_a_fault_are_answered_as_they_were(own_fleet, release, provider):
    pair = await pair_of(own_fleet, release, provider)

    async def compare_faults(operation):
        stages, is_used = await pair.stages(operation), False
        for label, request in faulty(operation):
            replies = await pair.send(stages, request)
            # An accepted request may have used up what was staged, and that would hide this one's fault.
            if is_used and any(it.status in (404, 409, 412, 429) for it in replies):
                stages, is_used = await pair.stages(operation), False
                replies = await pair.send(stages, request)
            pair.note(f"{operation.id}, {label}", replies)
            is_used |= replies[0].status < 300 and operation.has_effect
            if replies[0].status == 405 != replies[1].status:  # a new operation has changed one side alone
                stages, is_used = await pair.stages(operation), False

    # A recovery closes the namespace for a moment, and a schema changes how all events are checked.
    alone = [it for it in pair.operations.values() if it.id == "recover" or it.tag == "schemas"]
    await asyncio.gather(*(compare_faults(it) for it in pair.operations.values() if it not in alone))
    for operation in alone:
        await compare_faults(operation)
    stages = pair.bare_stages()
    for label, request in beside_the_operations(*UNKNOWN_PATHS, "/", "/zzzz", "/ui", "/ui/zzzz", "/hooks/a/b").items():
        await pair.compare(label, stages, request)

    assert_none(pair.differences)
    assert pair.codes >= {"invalid_request", "forbidden", "not_found", "method_not_allowed", "delivery_lost"}


async def compare_examples(pair):
    for operation in pair.operations.values():
        for name, request in operation.requests().items():
            label, stages = f"{operation.id}, {name}", await pair.stages(operation)
            old, new = await pair.compare(label, stages, request)
            assert old.status < 300, (label, old.body)
            if old.headers["Content-Type"].startswith("application/json") and operation.id != "getOpenApi":
                pair.differences += [f"{label}: no {it}" for it in sorted(shape(old.json) - shape(new.json))]
            if operation.method != "GET":
                await pair.compare(f"{label}, again", stages, request)
            if "Idempotency-Key" in operation.parameters("header"):
                stages = await pair.stages(operation)
                for turn in ("first", "repeat"):
                    await pair.compare(f"{label}, {turn}", stages, request.with_headers({"Idempotency-Key": name}))


async def compare_conflicts(pair):
    """Refusals that depend on what came before. Each is a list of steps: an operation, and changes to its example."""
    huge = "x" * 600_000
    one = {"limits": {"requests": {"rate": 1, "per": "1h"}}}
    cheap, a_run = {"body": {}}, {"body": {"id": "r1", "tasks": {"other": {"manual": True}}}}
    schema = pair.operations["putSchema"].usual
    conflicts = {
        "lease_lost": [("breakLease", {}), ("renewLease", {})],
        "already_done": [("finishOnce", {}), ("claimOnce", {})],
        "run_conflict": [("cancelRun", {}), ("retryRun", {}), ("submitRun", a_run)],
        "delivery_lost": [("nack", {}), ("ack", {}), ("extend", {})],
        "patch_mismatch": [("patchKey", {"body": {"add": {"sections": [1]}}})],
        "history_gone": [("putSpace", {"body": {"history": 1}}), *[("patchKey", {})] * 3, ("getKey", {})],
        "budget_exhausted": [("putBudget", {"body": one}), ("takeBudget", cheap), ("takeBudget", cheap)],
        "backlog_full": [("putSubscription", {"body": {"types": ["research.done"], "max_backlog": 1}})]
        + [("publish", {"body": {"type": "research.done"}})] * 2,
        "schema_exists": [("putSchema", {"body": {"type": "object"}})],
        "schema_incompatible": [
            ("putSchema", {"variables": schema.variables | {"version": "1.1.0"}, "body": {"type": "string"}})
        ],
        "schema_violation": [("getSchema", {}), ("publish", {"body": {"type": "research.done", "data": {}}})],
        "unknown_schema_version": [
            ("getSchema", {}),
            ("publish", {"body": {"type": "research.done", "schemaversion": "2.0.0"}}),
        ],
        "unknown_artifact": [("publish", {"body": {"type": "a", "artifacts": ["artifact://" + "0" * 64]}})],
        "too_large": [("publish", {"body": {"type": "a", "data": huge}}), ("putKey", {"body": {"value": huge}})],
    }
    for code, steps in conflicts.items():
        stages = await pair.stages(pair.operations[steps[0][0]])
        for id, changes in steps:
            old, _ = await pair.compare(f"{id}, toward {code}", stages, pair.operations[id].usual.but(**changes))
        assert old.json.get("code") == code, (code, old.body)


async def test_examples_and_conflicts_are_answered_and_measured_as_they_were(own_fleet, release, provider):
    pair = await pair_of(own_fleet, release, provider)
    await compare_examples(pair)
    await compare_conflicts(pair)
    for sidecar in pair.sidecars:
        (await sidecar.post("/v1/jobs", {"provider": "openai", "id": "polled", "kind": "batch", "sla": 0})).ok()
        assert (await sidecar.get("/v1/jobs/openai/polled", wait=20)).ok()["via"] == "poll"
        await sidecar.get("/v1/state/plans/outline", max_staleness=60)
    old, new = [await sidecar_metrics(sidecar) for sidecar in pair.sidecars]

    assert_none([*pair.differences, *lost(old, new, "metrics")])
    assert pair.codes >= {"lease_held", "in_progress", "revision_mismatch"}
    assert {name for name, it in old.items() if not it["labels"]} == {"sidecar_calls_forbidden"}  # see test_rights


async def test_the_token_is_asked_for_as_it_was(own_fleet, release, provider):
    pair = await pair_of(own_fleet, release, provider, api_token=TOKEN)
    requests = {id: it.usual for id, it in pair.operations.items()} | beside_the_operations(*UNKNOWN_PATHS)
    requests |= {"the dashboard": Request("GET", "/ui"), "HEAD": requests["downloadArtifact"].but(method="HEAD")}
    stages = await pair.stages(pair.operations["downloadArtifact"])
    for sidecar in pair.sidecars:
        del sidecar.session.headers["Authorization"]
    ways = {
        "no token": {},
        "a wrong token": {"Authorization": "Bearer wrong"},
        "no scheme": {"Authorization": TOKEN},
        "as x-api-key": {"x-api-key": TOKEN},
        "as x-goog-api-key": {"x-goog-api-key": TOKEN},
        "the token": {"Authorization": f"bearer {TOKEN}"},
    }
    for id, request in requests.items():
        cases = {name: request.with_headers(headers) for name, headers in ways.items()}
        for label, case in (cases | from_pages(cases["the token"])).items():
            await pair.compare(f"{id}, {label}", stages, case)

    assert_none(pair.differences)
    assert "unauthorized" in pair.codes


async def test_answers_while_a_backend_is_away_are_as_they_were(own_fleet, release, provider):
    pair = await pair_of(own_fleet, release, provider, tick=0.2)
    for name, server in (("Redis", own_fleet.redis), ("NATS", own_fleet.nats)):
        for sidecar in pair.sidecars:
            await sidecar.until_ready()
        staged = [(it, await pair.stages(it)) for it in pair.operations.values()]
        await asyncio.to_thread(server.stop)
        for sidecar in pair.sidecars:
            await sidecar.until_closed(f"{name} cannot be reached")
        await asyncio.gather(*(pair.compare(f"{it.id}, without {name}", stages, it.usual) for it, stages in staged))
        for operation, stages in staged:
            for label, request in faulty(operation) if operation.method != "GET" else ():
                await pair.compare(f"{operation.id}, {label}, without {name}", stages, request)
        server.start()

    assert_none(pair.differences)
    assert "backend_unavailable" in pair.codes
