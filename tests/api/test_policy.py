import json
from itertools import product

import pytest
from aiohttp import web
from hypothesis import given
from hypothesis import strategies as st

from sidecar.core.formats.patterns import Patterns
from sidecar.core.settings import SettingsError
from tests.harness.faults import until_audited
from tests.harness.waiting import eventually
from tests.work.jobs.provider import standing_in
from tests.work.runs.graphs import submit

POLICY = {
    "publish": ["job.*"],
    "read": ["job.>"],
    **{right: ["work", "mine:*"] for right in ("subscriptions", "tasks", "leases", "once", "budgets", "providers")},
    "spaces": ["work"],
    "read_spaces": ["shown"],
}
LIMITS = {"limits": {"requests": {"rate": 100, "per": 1}}}

# A call that is allowed, and the same with "work" or "job" replaced, which needs this right.
CALLS = [
    ("publish", "POST", "/v1/events", {"type": "job.a"}),
    ("publish", "POST", "/v1/events", [{"type": "JOB.a"}, {"type": "job.a"}]),
    ("read", "GET", "/v1/events?types=JOB.a,job.*", None),
    ("read", "PUT", "/v1/subscriptions/mine:1", {"types": ["job.>"]}),
    ("subscriptions", "PUT", "/v1/subscriptions/work", {}),
    ("budgets", "PUT", "/v1/subscriptions/mine:2", {"budget": "work"}),
    ("read", "PATCH", "/v1/subscriptions/mine:3", {"types": ["job.>"]}),
    ("subscriptions", "PATCH", "/v1/subscriptions/work", {}),
    ("budgets", "PATCH", "/v1/subscriptions/mine:4", {"budget": "work"}),
    ("subscriptions", "POST", "/v1/subscriptions/work/next", None),
    ("subscriptions", "GET", "/v1/subscriptions/work", None),
    ("subscriptions", "POST", "/v1/acks?next=0&subscription=work", []),
    ("tasks", "POST", "/v1/runs", {"tasks": {"a": {"to": "work"}, "b": {"manual": True}}}),
    ("tasks", "POST", "/v1/runs", {"tasks": {"a": {"to": "mine:1", "undo": {"to": "work"}}}}),
    ("publish", "POST", "/v1/runs", {"tasks": {"a": {"to": "mine:1", "type": "job.a"}}}),
    ("leases", "POST", "/v1/leases/work", None),
    ("once", "POST", "/v1/once/work", None),
    ("budgets", "POST", "/v1/budgets/work/take", None),
    ("spaces", "PUT", "/v1/state/work/k", {"value": 1}),
    ("read_spaces", "HEAD", "/v1/state/work/k", None),
    ("read_spaces", "GET", "/v1/watch/work", None),
    ("providers", "POST", "/v1/jobs", {"provider": "work", "id": "a"}),
    ("publish", "POST", "/v1/jobs", {"provider": "WORK", "id": "a", "type": "job.a"}),
    ("providers", "GET", "/v1/proxy/work/v1/models", None),
    ("providers", "GET", "/v1/providers/work", None),
]


def variant(value, is_allowed):
    """Upper case marks what stays allowed."""
    text = json.dumps(value)
    if not is_allowed:
        text = text.replace("work", "theirs").replace("job.", "secret.")
    return json.loads(text.replace("JOB", "job").replace("WORK", "work"))


@pytest.fixture
async def limited(fleet, sidecar):
    for name in ("work", "theirs"):
        (await sidecar.put(f"/v1/budgets/{name}", LIMITS)).ok()
        await sidecar.subscribe(name)
    async with standing_in() as provider:
        providers = {name: {"kind": "openai", "base_url": provider.url} for name in ("work", "theirs")}
        yield await fleet.start("limited", policies=json.dumps({"limited": POLICY}), providers=json.dumps(providers))


async def test_what_is_not_listed_is_refused_audited_and_without_effect(fleet, sidecar, limited):
    for right, method, path, body in CALLS:
        refused = await limited.call(method, *variant((path, body), False))
        assert refused.status == 403, (path, body)
        assert method == "HEAD" or (refused.json["code"], refused.json["right"]) == ("forbidden", right)
    records = await until_audited(fleet, "access.denied", len(CALLS))
    assert [(it["agent"], it["right"]) for it in records] == [("limited", right) for right, *_ in CALLS]
    others = [it for it in await fleet.audit() if it["agent"] == "limited" and it["action"] != "access.denied"]
    assert [it.get("subscription") for it in others] == ["sidecar.ingress"]

    for _, method, path, body in CALLS:
        assert (await limited.call(method, *variant((path, body), True))).status < 300, (path, body)


async def test_headers_and_defaults_do_not_reach_further(limited):
    for headers in ({"Sidecar-Budget": "theirs"}, {"Sidecar-Job": "true", "Sidecar-Job-Type": "secret.a"}):
        (await limited.get("/v1/proxy/work/v1/models", headers=headers)).problem(403)
    (await limited.post("/v1/events", b"x", headers={"ce-type": "secret.a", "ce-specversion": "1.0"})).problem(403)
    (await limited.get("/v1/events")).problem(403)
    (await limited.post("/v1/artifacts", b"x")).problem(403)
    (await limited.get("/v1/state/shown")).ok()
    (await limited.put("/v1/state/shown/k", {"value": 1})).problem(403)


@pytest.mark.parametrize(
    "part",
    [
        {"emit": [{"type": "job.b"}]},
        {"state": [{"space": "work", "key": "k", "value": 1}]},
        {"tasks": {"more": {"to": "work"}}},
        {"job": {"provider": "work", "id": "a"}},
    ],
)
async def test_an_ack_is_held_to_the_policy_and_stays_claimed(sidecar, limited, part):
    await submit(sidecar, {"a": {"to": "work"}})
    delivery = await limited.take()
    (await limited.settle("ack", delivery, variant(part, False))).problem(403)
    (answer,) = (await limited.post("/v1/acks", [{"id": delivery["id"], **variant(part, False)}])).ok()["acks"]
    assert answer["status"] == 403
    assert not (await limited.ack(delivery, **part))["duplicate"]


async def test_a_callbacks_ack_is_held_to_it_too(limited, aiohttp_server):
    async def answer(request):
        return web.json_response({"ack": {"state": [{"space": "theirs", "key": "k", "value": 1}]}})

    app = web.Application()
    app.router.add_post("/", answer)
    await limited.subscribe(callback={"url": str((await aiohttp_server(app)).make_url("/"))}, max_attempts=1)
    await limited.publish()
    await limited.until_status(dead=1)


async def test_a_declared_callback_is_called_only_if_the_policy_lists_it(fleet, sidecar, aiohttp_server):
    called = []

    async def answer(request):
        called.append(request.match_info["name"])
        return web.json_response({})

    app = web.Application()
    app.router.add_post("/{name}", answer)
    server = await aiohttp_server(app)
    names = ("theirs", "work")
    declared = {name: {"types": ["job.>"], "callback": {"url": str(server.make_url(f"/{name}"))}} for name in names}
    await fleet.start("limited", policies=json.dumps({"limited": POLICY}), subscriptions=json.dumps(declared))
    await sidecar.publish_many(2)

    await eventually(lambda: called.count("work") == 2)
    assert called == ["work", "work"]
    assert (await sidecar.take("theirs"))["attempt"] == 1


async def test_anothers_delivery_is_not_to_be_settled_or_used_to_take_the_next(sidecar, limited):
    await sidecar.publish_many(2)
    delivery = await sidecar.take("theirs")
    for verb in ("ack", "nack", "extend"):
        (await limited.settle(verb, delivery)).problem(403)
    assert (await limited.post("/v1/acks", [{"id": delivery["id"]}])).ok()["acks"][0]["status"] == 403
    await sidecar.ack(delivery)
    (await limited.settle("ack", delivery, next=0)).problem(403)
    assert (await sidecar.status("theirs"))["backlog"] == 1


def routes_of(sidecar):
    routes = {endpoint.operation.route for endpoint in sidecar.daemon.assembly.endpoints}
    return {route for route in routes if " /v1/" in route}


def only_reads(route):
    """A stream of deliveries and a hold are GETs that take something, and a call to a provider may cost money."""
    return route.startswith("GET ") and not route.endswith(("/stream", "/hold")) and "/proxy/" not in route


async def test_an_empty_policy_allows_next_to_nothing_and_a_viewer_only_reads(fleet, sidecar):
    policies = json.dumps({"viewer": {"operator": ["View"]}, "*": {}})
    nobody, viewer = await fleet.start("nobody", policies=policies), await fleet.start("viewer", policies=policies)
    routes = routes_of(sidecar)

    async def statuses(client):
        found = {}
        for route in routes:
            method, path = route.replace("* ", "POST ").split()
            path = path.replace("{", "").replace("}", "")
            body = {"/v1/events": {"type": "a"}, "/v1/runs": {"tasks": {"a": {"manual": True}}}}.get(path, {})
            body = {"provider": "a", "id": "a"} if path == "/v1/jobs" else body
            body = {"every": "1h", "event": {"type": "a"}} if route == "PUT /v1/schedules/{name}" else body
            async with client.session.request(method, client.url + path, json=body) as reply:
                found[route] = reply.status
        return found

    open_to_all = {route for route, status in (await statuses(nobody)).items() if status != 403}
    assert {route.split("/")[2] for route in open_to_all} == {"schemas", "runs", "deliveries", "acks", "socket"}
    assert all(only_reads(route) for route in open_to_all if "/runs" in route or "/schemas" in route)
    open_to_viewer = {route for route, status in (await statuses(viewer)).items() if status != 403}
    assert open_to_viewer - open_to_all == {
        it for it in routes - open_to_all if only_reads(it) and "artifacts" not in it
    }


async def test_a_duty_opens_its_own_routes_alone(fleet, sidecar):
    operator = await fleet.start("Ops", policies__ops__operator="budgets, subscriptions, runs")
    await sidecar.subscribe()
    (await operator.put("/v1/budgets/b", LIMITS)).ok()
    (await operator.post("/v1/subscriptions/work/pause")).ok()
    (await operator.get("/v1/approvals")).ok()
    (await operator.delete("/v1/leases/l")).problem(403)


@pytest.mark.parametrize(
    ("policies", "complaint"),
    [
        ({"wirter": {}}, "none for the agent"),
        ({"*": {}, "b": {"publsh": []}}, "publish"),
        ({"*": {"operator": ["x"]}}, "operator"),
    ],
)
async def test_a_policy_in_doubt_stops_the_start(fleet, policies, complaint):
    with pytest.raises(SettingsError, match=complaint):
        await fleet.start("writer", policies=json.dumps(policies))


TOKENS = ("a", "b", "sidecar")
TYPES = [".".join(tokens) for length in range(1, 6) for tokens in product((*TOKENS, "z"), repeat=length)]
patterns = st.tuples(st.lists(st.sampled_from([*TOKENS, "*"]), max_size=2), st.sampled_from([*TOKENS, "*", ">"])).map(
    lambda parts: ".".join([*parts[0], parts[1]])
)


@given(patterns, patterns)
def test_a_pattern_includes_another_exactly_if_it_matches_all_its_types(outer, inner):
    allowed, asked = Patterns([outer]), Patterns([inner])
    leaks = any(asked.match(it) and not allowed.match(it) for it in TYPES)
    assert allowed.include(inner) == (not leaks)


async def test_a_forbidden_event_of_a_batch_is_named_by_its_index(sidecar, limited):
    events = [{"type": "job.a"}, {"type": "secret.a"}]
    await sidecar.publish()
    replies = [
        await limited.post("/v1/events", events),
        await limited.settle("ack", await limited.take(), {"emit": events}),
    ]
    assert [(it.status, it.json["right"], it.json["index"]) for it in replies] == [(403, "publish", 1)] * 2


async def test_a_malformed_ack_is_explained_as_it_is_without_a_policy(sidecar, limited):
    await sidecar.publish()
    delivery = await limited.take()
    for body in ({"state": [{"space": "work", "key": "k"}]}, {"job": {"id": "a"}}, {"job": 1}, {"tasks": {"a": 1}}):
        usual, held_to_it = [await it.settle("ack", delivery, body) for it in (sidecar, limited)]
        assert (held_to_it.status, held_to_it.json) == (400, usual.json)
