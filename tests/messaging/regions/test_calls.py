"""`Sidecar-Region`: leases, once and budgets that another region decides."""

import asyncio
import json

import msgspec
import nats
import pytest
from msgspec import Raw

from sidecar.core import timing
from sidecar.core.namespace import random_id
from sidecar.core.settings import SettingsError
from sidecar.messaging.regions.calls.operations import Forwarded
from sidecar.messaging.regions.calls.wire import Reply, Request, encode
from tests.harness.relay import Relay
from tests.harness.waiting import eventually
from tests.work.leases.calls import acquire, path, release, show, until_free, until_waiting
from tests.work.leases.test_hold import HOLD, granted, lost

FRA = {"Sidecar-Region": "fra"}
LONG = {"ttl": "5m"}
LIMITS = {"limits": {"requests": {"rate": 2, "per": "1d"}}}


async def holders(sidecar):
    return [holder["agent"] for holder in (await show(sidecar))["holders"]]


async def until_reached(sidecar):
    async def answers():
        return (await sidecar.get(path(), headers=FRA)).status == 200

    await eventually(answers)


@pytest.fixture
async def pair(world):
    fra, sin = await world.start("fra", "sin")
    await until_reached(sin)
    return fra, sin


async def test_a_lease_has_one_holder_in_the_world_and_waiters_keep_their_order(monkeypatch, pair, world):
    monkeypatch.setattr(timing, "CALL_POLL_SECONDS", 0.05)
    fra, sin = pair
    plain = await world["sin"].start("plain")
    grant = (await sin.post(path(), LONG, headers=FRA)).ok()

    refusal = await fra.post(path(), headers={"Sidecar-Region": " FRA"})
    refusal.problem(409, "lease_held")
    assert refusal.json["holders"][0]["agent"].endswith("@sin")
    assert (await plain.post(path(), headers=FRA)).json == refusal.json
    assert (await sin.get(path(), headers=FRA)).ok() == await show(fra)
    assert await holders(sin) == []
    (await plain.post(path(), headers={"Sidecar-Region": "sin"})).ok()
    assert await holders(sin) == ["plain"]

    leaving = asyncio.create_task(plain.post(path(), {"wait": 50}, headers=FRA))
    await until_waiting(fra, 1)
    staying = asyncio.create_task(plain.post(path(), {"wait": 50, **LONG}, headers=FRA))
    await until_waiting(fra, 2)
    leaving.cancel()
    await until_waiting(fra, 1)
    (await sin.post(path(verb="renew"), {"token": grant["token"]}, headers=FRA)).ok()
    assert (await sin.post(path(verb="release"), {"token": grant["token"]}, headers=FRA)).ok()["released"]
    assert (await staying).ok()["fence"] > grant["fence"]
    assert await holders(fra) == ["plain@sin"]


async def test_once_and_budgets_answer_as_they_do_at_home(pair):
    fra, sin = pair
    key, result = "/v1/once/a%2Fb%20%C3%A9", b'{"n": 12345678901234567890.10, "text": "%b"}' % (b"x" * 500_000)
    token = (await sin.post(key, headers=FRA)).ok()["token"]
    (await fra.post(key)).problem(409, "in_progress")
    (await sin.post(f"{key}/done", b'{"token": "%b", "result": %b}' % (token.encode(), result), headers=FRA)).ok()
    again = await sin.post(key, headers=FRA)
    again.problem(409, "already_done")
    assert result in again.body
    assert again.body == (await fra.post(key)).body
    (await sin.get(key)).problem(404)

    (await sin.post("/v1/budgets/b/take", headers=FRA)).problem(404)
    (await fra.put("/v1/budgets/b", LIMITS)).ok()
    ticket = (await sin.post("/v1/budgets/b/take", {"cost": {"requests": 2}}, headers=FRA)).ok()["ticket"]
    spent = await sin.post("/v1/budgets/b/take", headers=FRA)
    spent.problem(429, "budget_exhausted")
    assert int(spent.headers["Retry-After"]) > 40_000
    (await sin.post("/v1/budgets/b/settle", {"ticket": ticket, "cost": {"requests": 1}}, headers=FRA)).ok()
    (await fra.post("/v1/budgets/b/take")).ok()


async def test_a_key_is_its_own_agents_although_another_region_has_one_of_that_name(world):
    world.plan("fra", "sin")
    fra, sin = [await world.sidecar(region, "writer") for region in ("fra", "sin")]
    await until_reached(sin)
    keyed = FRA | {"Idempotency-Key": "k"}

    first = (await sin.post(path(), LONG, headers=keyed)).ok()

    assert (await sin.post(path(), LONG, headers=keyed)).ok() == first
    (await fra.post(path(), LONG, headers=keyed)).problem(409, "lease_held")

    async def audited():
        return (await fra.get("/v1/audit", agent="writer@sin")).ok()["records"]

    assert [record["action"] for record in await eventually(audited)] == ["lease.granted"]


async def test_the_header_is_never_ignored(pair, sidecar):
    fra, sin = pair
    assert "'mars'" in (await sin.post(path(), headers={"Sidecar-Region": "mars"})).problem(400)
    assert "'mars'" in (await sin.get(HOLD, headers={"Sidecar-Region": "mars"}, wait=1)).problem(400)
    assert "'fra'" in (await sidecar.post(path(), headers=FRA)).problem(400)
    for unclear in ({"Sidecar-Region": ""}, [("Sidecar-Region", "fra"), ("Sidecar-Region", "sin")]):
        assert "one region" in (await sin.post(path(), headers=unclear)).problem(400)
    for reply in (
        await sin.post(path(), {"delivery": "d"}, headers=FRA),
        await sin.post("/v1/once/k", {"delivery": "d"}, headers=FRA),
        await sin.get(HOLD, headers=FRA, delivery="d"),
    ):
        assert "its own region" in reply.problem(400)

    for operation in (endpoint.operation for endpoint in sin.daemon.assembly.endpoints):
        assert operation.travels == operation.path.startswith(("/v1/leases", "/v1/once", "/v1/budgets")), operation.id
    for method, route in (("POST", "/v1/events"), ("GET", "/v1/runs"), ("POST", "/v1/proxy/openai/v1/responses")):
        assert "Sidecar-Region" in (await sin.call(method, route, headers=FRA)).problem(400)
    assert await holders(fra) == await holders(sin) == []


async def test_both_policies_apply_and_no_duty_travels(world):
    world.plan("fra", "sin")
    fra = await world.sidecar("fra", "a", regions__sin__allow='{"leases": ["lock", "theirs"], "budgets": ["*"]}')
    sin = await world.sidecar("sin", "b", policies='{"b": {"leases": ["lock", "ours"], "operator": ["*"]}}')
    await until_reached(sin)

    assert "policy of 'b'" in (await sin.post(path("theirs"), headers=FRA)).problem(403)
    assert "fra for the region sin" in (await sin.post(path("ours"), headers=FRA)).problem(403)
    (await sin.get(path("ours", "hold"), headers=FRA)).problem(403)
    (await sin.post(path(), LONG, headers=FRA)).ok()
    for method, route, body in (
        ("DELETE", path(), None),
        ("GET", "/v1/leases", None),
        ("PUT", "/v1/budgets/b", LIMITS),
    ):
        assert "operator's duties" in (await sin.call(method, route, body, headers=FRA)).problem(403)
    assert await holders(fra) == ["b@sin"]

    # With no `allow`, a peer has what the region's policies give any agent.
    (await fra.post(path("ours"), headers={"Sidecar-Region": "sin"})).ok()
    (await fra.post(path("theirs"), headers={"Sidecar-Region": "sin"})).problem(403)

    for allow, complaint in (({"operator": ["*"]}, "'operator'"), ({"publish": ["a.>.b"]}, "publish")):
        with pytest.raises(SettingsError, match=f"'sin'.*allow.*{complaint}"):
            await world.sidecar("fra", "c", regions__sin__allow=json.dumps(allow))


async def test_a_cut_is_a_503_and_leaves_no_waiter_but_takes_no_lease_away(pair, world):
    fra, sin = pair
    (await sin.post(path("kept"), LONG, headers=FRA)).ok()
    grant = await acquire(fra)
    waiter = asyncio.create_task(sin.post(path(), {"wait": 50, **LONG}, headers=FRA))
    await until_waiting(fra, 1)

    world.cut("fra", "sin")

    assert "fra is out of reach" in (await waiter).problem(503, "backend_unavailable")
    (await sin.post(path(), headers={"Sidecar-Region": "sin"})).ok()
    await until_waiting(fra, 0)
    await release(fra, grant)
    assert await holders(fra) == []
    assert (await show(fra, "kept"))["holding"] == 1
    world.heal()
    await until_reached(sin)


async def test_a_hold_ends_for_its_holder_before_another_can_have_the_lease(monkeypatch, pair, world):
    monkeypatch.setattr(timing, "HOLD_RENEW_SECONDS", 0.1)
    monkeypatch.setattr(timing, "HOLD_SECONDS", 3.0)
    fra, sin = pair
    async with sin.stream(HOLD, FRA) as stream:
        first = await granted(stream)

        async def is_renewed():
            return (await show(fra))["holders"][0]["expires_at"] > first["expires_at"]

        await eventually(is_renewed)
    await until_free(fra)

    async with sin.stream(HOLD, FRA, wait=10) as stream:
        await granted(stream)
        world.cut("fra", "sin")
        losing = asyncio.create_task(lost(stream))
        await acquire(fra, wait=30)
        assert losing.done()
        assert await losing == "backend_unavailable"


async def test_a_grant_whose_answer_is_lost_is_given_back_unless_a_repeat_has_had_it(world):
    world.plan("fra", "sin")
    async with Relay(world["fra"].nats) as relay:
        fra = await world.sidecar("fra")
        sin = await world.sidecar("sin", regions__fra__nats_url=relay.url)
        other = await world.sidecar("sin")
        for sidecar in (sin, other):
            await until_reached(sidecar)
        keyed = FRA | {"Idempotency-Key": "k"}
        trap = relay.trap(b"acquireLease", b"expires_at")
        losing = asyncio.create_task(sin.post(path(), LONG, headers=keyed))
        await trap.sprung()
        relay.block()
        assert "outcome is unknown" in (await losing).problem(503)
        repeated = (await other.post(path(), LONG, headers=keyed)).ok()
        relay.unblock()
        await until_reached(sin)

        trap = relay.trap(b"claimOnce", b"expires_at")
        losing = asyncio.create_task(sin.post("/v1/once/k", LONG, headers=FRA))
        await trap.sprung()
        relay.cut()
        (await losing).problem(503)

        (await fra.post("/v1/once/k", {"wait": 30})).ok()
        assert [it["fence"] for it in (await show(fra))["holders"]] == [repeated["fence"]]


async def test_a_sidecar_says_why_it_cannot_get_there(pair, world):
    fra, sin = pair
    plain = await world["sin"].start("plain")
    (await fra.post("/v1/regions/sin/retire")).ok()
    assert "retired" in (await plain.post(path(), headers=FRA)).problem(403)
    assert "retired" in (await fra.post(path(), headers={"Sidecar-Region": "sin"})).problem(400)
    for stopping, cause in ((fra, "No sidecar with [regions.sin]"), (sin, "has no [regions.fra]")):
        await stopping.stop()

        async def is_named(cause=cause):  # once NATS has noticed the stop
            return cause in (await plain.post(path(), headers=FRA)).problem(503)

        await eventually(is_named)
    (await plain.post(path(), headers={"Sidecar-Region": "sin"})).ok()


async def test_a_sidecar_takes_only_so_many_open_calls_from_a_peer(pair, monkeypatch):
    fra, sin = pair
    monkeypatch.setattr("sidecar.messaging.regions.calls.answering._MOST_OPEN", 2)
    held = (await fra.post(path(), LONG)).ok()
    async with asyncio.TaskGroup() as group:
        waits = [group.create_task(sin.post(path(), LONG | {"wait": 50}, headers=FRA)) for _ in range(2)]
        await until_waiting(fra, 2)
        assert "2 calls open" in (await sin.get(path(), headers=FRA)).problem(429)
        await release(fra, held)
        await asyncio.wait(waits, return_when=asyncio.FIRST_COMPLETED)
        (await sin.get(path(), headers=FRA)).ok()
        for it in waits:
            it.cancel()


async def test_a_peer_gets_only_what_travels_and_only_to_its_own_inbox(pair, world):
    fra, _ = pair
    subject = world["fra"].namespace.subject
    connection = await nats.connect(world["fra"].nats.url, inbox_prefix=subject("to.sin"))

    def request(operation, to="fra", **variables):
        arguments = encode(Forwarded(operation, variables, "", b"", None, None))
        return encode(Request(random_id(), to, "a", "operation", Raw(arguments)))

    try:
        for message, code in (
            (request("listRuns"), "forbidden"),
            (request("holdLease", name="lock"), "forbidden"),
            (request("acquireLease"), "invalid_request"),
            (request("acquireLease", to="sao", name="lock"), "invalid_request"),
            (b"\xff", "invalid_request"),
        ):
            reply = await connection.request(subject("from.sin.call.begin"), message, timeout=20)
            assert msgspec.msgpack.decode(reply.data, type=Reply).problem.code == code
        elsewhere = await connection.subscribe(subject("elsewhere"))
        await connection.publish(subject("from.sin.call.begin"), b"\xff", subject("elsewhere"))
        await connection.request(subject("from.sin.call.begin"), b"\xff", timeout=20)
        assert elsewhere.pending_msgs == 0
    finally:
        await connection.close()
    assert await holders(fra) == []


async def test_a_hold_outlasts_the_sidecar_that_granted_it_and_a_wait_is_told_of_its_death(monkeypatch, world):
    monkeypatch.setattr(timing, "HOLD_RENEW_SECONDS", 0.1)
    world.plan("fra", "sin")
    doomed, sin = await world.spawn("fra"), await world.sidecar("sin")
    await until_reached(sin)
    async with sin.stream(HOLD, FRA) as stream:
        grant = await granted(stream)
        waiter = asyncio.create_task(sin.post(path(), {"wait": 50}, headers=FRA))
        await until_waiting(doomed, 1)
        fra = await world.sidecar("fra")

        doomed.kill()

        (await waiter).problem(503, "backend_unavailable")
        (before,) = (await show(fra))["holders"]

        async def is_renewed():
            (holder,) = (await show(fra))["holders"]
            return holder["fence"] == grant["fence"] and holder["expires_at"] > before["expires_at"]

        await eventually(is_renewed)
    await until_free(fra)
