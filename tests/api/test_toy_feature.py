"""A feature takes one folder, `toy/`, and one line."""

import json
from dataclasses import replace
from typing import Annotated

import pytest
from multidict import CIMultiDict
from openapi_spec_validator import OpenAPIV31SpecValidator
from yarl import URL

from sidecar.api.call import Call
from sidecar.api.feature import Feature, Parts
from sidecar.api.operation import Listener, Operations, Requires, Tag
from sidecar.api.params import a_name
from sidecar.api.policy.enforcer import Enforcer
from sidecar.api.policy.rights import ANYONE, Duty, Right
from sidecar.core.errors import InvalidRequest
from sidecar.features import FEATURES
from sidecar.messaging.queues.extensions import AckPart
from tests.api.toy import BELLS, TOY
from tests.harness.faults import until_audited

WITH_TOY = (*FEATURES, TOY)


@pytest.fixture
async def sidecar(fleet):
    sidecar = await fleet.start(features=WITH_TOY)
    await sidecar.subscribe()
    await sidecar.publish(id="e")
    return sidecar


async def test_its_route_runs_its_script_once_for_a_key_and_its_timer_fires(fleet, sidecar):
    ring = [await sidecar.post("/v1/bells/door", {"after": "50ms"}, headers={"Idempotency-Key": "k"}) for _ in range(2)]

    (rang,) = (await sidecar.get("/v1/events", types="sidecar.bell.rang", wait=10)).ok()["events"]
    assert rang["subject"] == "door"
    assert ring[0].ok() == ring[1].ok()
    assert len(await until_audited(fleet, "bell.set", 1)) == 1


async def test_its_signature_checks_the_path_the_query_and_the_body(sidecar):
    assert "The name in the path" in (await sidecar.post("/v1/bells/%00")).problem(400)
    assert "Unknown query parameter 'x'" in (await sidecar.post("/v1/bells/door", x=1)).problem(400)
    assert "'after': 'soon' is not a duration" in (await sidecar.post("/v1/bells/door", {"after": "soon"})).problem(400)


async def test_its_gate_refuses_while_the_namespace_is_lost(own_fleet):
    sidecar = await own_fleet.start(features=WITH_TOY, tick=0.1)
    async with own_fleet.jetstream() as jetstream:
        await jetstream.delete_stream(own_fleet.namespace.stream("log"))
    reason = await sidecar.until_closed("sidecar recover")

    assert (await sidecar.post("/v1/bells/door")).problem(503) == reason


async def test_it_is_described(sidecar):
    document = (await sidecar.get("/openapi.json")).ok()

    schemas, ack = document["components"]["schemas"], document["paths"]["/v1/deliveries/{id}/ack"]["post"]
    assert [error.message for error in OpenAPIV31SpecValidator(document).iter_errors()] == []
    assert document["paths"]["/v1/bells/{name}"]["post"]["summary"] == "Have a bell ring"
    assert list(schemas["Ring"]["properties"]) == ["after"]
    assert "tally" in schemas["Ack"]["properties"]
    assert "greeting" in schemas["Delivery"]["properties"]
    assert "overdrawn" in ack["responses"]["409"]["$ref"]


async def test_its_right_is_a_field_of_the_policy_and_nothing_of_it_is_open_without_that(fleet, sidecar):
    policies = {"ringer": {"bells": ["door", "tally", "describe"]}, "viewer": {"operator": ["view"]}}
    policies = json.dumps({name: policy | {"subscriptions": ["work"]} for name, policy in policies.items()})
    ringer, viewer = [await fleet.start(it, features=WITH_TOY, policies=policies) for it in ("ringer", "viewer")]
    delivery = await viewer.take()

    refused = [
        await ringer.post("/v1/bells/alarm"),
        await viewer.post("/v1/bells/door"),
        await viewer.get("/bells"),
        await viewer.settle("ack", delivery, {"tally": 1}),
    ]
    assert [(it.status, it.json["right"]) for it in refused] == [(403, "bells")] * 4
    (await ringer.post("/v1/bells/door")).ok()
    (await ringer.get("/bells")).ok()
    assert (await ringer.ack(delivery, tally=1))["tally"] == 1


async def test_the_token_guards_its_route_outside_v1(fleet):
    sidecar = await fleet.start(features=WITH_TOY, api_token="s3cret")

    (await sidecar.get("/bells", headers={"Authorization": ""})).problem(401)
    (await sidecar.get("/bells", headers={"Sec-Fetch-Site": "cross-site"})).problem(403)
    (await sidecar.get("/bells")).ok()


async def test_a_call_needs_no_http(sidecar):
    endpoints = {it.operation.id: it for it in sidecar.daemon.assembly.endpoints}

    async def body():
        return b'{"after": 60}'

    caller, url = sidecar.daemon.services[Enforcer], URL("/v1/bells/door")
    call = Call(caller, "POST", url, {"name": "door"}, CIMultiDict({"Idempotency-Key": "k"}), body, None)
    answer = await endpoints["ringBell"].run(call)

    assert answer.body == (await sidecar.post(url.path, headers={"Idempotency-Key": "k"})).body
    with pytest.raises(InvalidRequest, match="needs an HTTP request"):
        await endpoints["uploadArtifact"].run(call)


async def test_what_names_no_right_or_cannot_be_served_does_not_start(fleet):
    async def plain():
        return {}

    async def unprovided(service: Tag, name: Annotated[str, a_name("A name.")]):
        return {}

    declare = Operations(Tag("t", "T."), gate=Requires.NOTHING)
    with pytest.raises(TypeError, match="needs"):
        declare("GET /t", "t", {})
    with pytest.raises(TypeError, match="needs"):
        AckPart("t", plain, "t_part", schema={})
    with pytest.raises(TypeError, match="PUBLIC"):
        declare("GET /t", "t", {}, needs=ANYONE, listeners=[Listener.OPS])(plain)
    with pytest.raises(TypeError, match="each variable"):
        declare("GET /t/{name}", "t", {}, needs=ANYONE)(plain)
    declare("GET /t/{name}", "t", {}, needs=ANYONE)(unprovided)
    with pytest.raises(LookupError, match=r"unprovided.*Tag"):
        await fleet.start(features=(*FEATURES, replace(TOY, operations=[declare])))


@pytest.mark.parametrize(
    ("route", "id", "needs", "complaint"),
    [
        ("GET /t/{name}", "t", BELLS, "must be RIGHT.of"),
        ("GET /t/{name}", "t", None, "must be RIGHT.of"),
        ("GET /t/{name}", "t", BELLS.of("key"), "'key', which is not in its path"),
        ("GET /t/{name}", "t", Right("gongs").of("name"), "no feature has its right, gongs"),
        ("GET /t/{name}", "t", Duty("gongs"), "no feature has its right, operator"),
        ("GET /t/{name}", "getOnce", ANYONE, "another operation is getOnce"),
        ("GET /v1/once/{name}", "t", ANYONE, "another operation is GET /v1/once"),
    ],
)
async def test_a_slip_in_a_declaration_stops_the_start(fleet, route, id, needs, complaint):
    async def handler(name: Annotated[str, a_name("A name.")]):
        return {}

    declare = Operations(Tag("t", "T."), gate=Requires.NOTHING)
    with pytest.raises(TypeError, match=complaint):
        declare(route, id, {}, needs=needs)(handler)
        await fleet.start(features=(*FEATURES, replace(TOY, operations=[declare])))


async def test_a_timers_kind_is_one_features_alone(fleet):
    with pytest.raises(ValueError, match="timers of the kind bell"):
        await fleet.start(features=(*WITH_TOY, Feature("twin", lambda: Parts(timers={"bell": print}))))


async def test_a_publish_step_sees_published_and_emitted_events_and_a_view_adds_fields(sidecar):
    delivery = await sidecar.take()
    (await sidecar.post("/v1/events", [{"type": "fine"}, {"type": "forbidden"}])).problem(400)
    await sidecar.ack(delivery, emit=[{"type": "out"}])

    assert [event["via"] for event in await sidecar.events()] == ["publish", "ack"]
    assert delivery["greeting"] == "hello e"


async def test_an_ack_part_is_in_the_acks_transaction(sidecar):
    delivery = await sidecar.take()

    (await sidecar.settle("ack", delivery, {"emit": [{"type": "out"}], "tally": -1})).problem(409, "overdrawn")
    assert await sidecar.events(types="out") == []

    assert [(await sidecar.ack(delivery, tally=5))["tally"] for _ in range(2)] == [5, 5]


async def test_the_hooks_see_every_way_that_a_delivery_ends(fleet, sidecar):
    await sidecar.nack(await sidecar.take(), delay=0)
    (await sidecar.settle("extend", await sidecar.take(), {"ttl": "1ms"})).ok()
    async with sidecar.stream("/v1/subscriptions/work/stream") as stream:
        await stream.next()
    await sidecar.nack(await sidecar.take(), outcome="dead")
    await sidecar.publish_many(2)
    await sidecar.ack(await sidecar.take())
    await sidecar.take()
    (await sidecar.delete("/v1/subscriptions/work")).ok()

    async with fleet.redis_client() as redis:
        story = b" ".join(await redis.lrange(fleet.key("story"), 0, -1)).decode()
    assert story == (
        "admitted claimed nacked claimed expired claimed released claimed dead "
        "admitted admitted claimed acked claimed cancelled"
    )
