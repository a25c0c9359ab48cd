"""Fair dispatch, ageing and tenants' figures, through HTTP."""

import random
from collections import Counter

from tests.harness.waiting import eventually


async def subscribe(sidecar, **settings):
    return (await sidecar.put("/v1/subscriptions/work", {"types": ["job"], "start": "new", **settings})).ok(200, 201)


def jobs(tenant, count=1, **attributes):
    return [{"type": "job", "tenant": tenant, **attributes} for _ in range(count)]


async def publish(sidecar, *batches):
    (await sidecar.post("/v1/events", [event for batch in batches for event in batch])).ok(202)


async def take(sidecar, count=1):
    return await sidecar.next(max=count, wait=0)


def tenants(deliveries):
    return [it["event"].get("tenant") for it in deliveries]


async def figures(sidecar):
    listed = (await sidecar.get("/v1/tenants")).ok()["tenants"]
    return {it["name"]: (it["backlog"], it["in_flight"]) for it in listed if it["backlog"] or it["in_flight"]}


async def test_tenants_take_turns_by_weight_within_a_priority(sidecar, other):
    await subscribe(sidecar, fair={})
    (await sidecar.put("/v1/tenants/gold", {"weight": 3})).ok(201)
    await publish(sidecar, jobs("big", 200), jobs("gold", 60), jobs(None, 30), jobs("late", 2, priority=4))
    assert Counter(tenants(await take(other, 100))) == {"big": 20, "gold": 60, None: 20}

    await publish(sidecar, jobs("small"), jobs("big", priority=9, subject="urgent"))
    urgent, *round_of_three = await take(other, 4)
    assert urgent["event"]["subject"] == "urgent"
    assert Counter(tenants(round_of_three)) == {"big": 1, None: 1, "small": 1}

    rest = await take(sidecar, 500)
    assert tenants(rest)[-3:] == ["big", "late", "late"]
    of_big = [it["event"]["sequence"] for it in rest if it["event"].get("tenant") == "big"]
    assert of_big == sorted(of_big)


async def test_a_tenant_whose_every_ack_brings_its_next_event_starves_nobody(sidecar):
    await subscribe(sidecar, fair={})
    await publish(sidecar, jobs("backlog", 20), jobs("chain"))
    seen = []
    for _ in range(12):
        (delivery,) = await take(sidecar)
        seen += tenants([delivery])
        await sidecar.ack(delivery, emit=[{"type": "job"}] if seen[-1] == "chain" else [])
    assert Counter(seen) == {"backlog": 6, "chain": 6}


async def test_a_full_tenant_holds_up_and_refuses_only_itself(sidecar, other):
    await subscribe(sidecar, fair={"max_in_flight": 2, "max_backlog": 5}, ack_timeout="1h")
    await publish(sidecar, jobs("a", 7))
    first, second = await take(sidecar, 10)
    assert (await sidecar.get("/v1/subscriptions/work")).ok()["held_by"] == "max_in_flight"
    refused = (await other.post("/v1/events", jobs("a")[0])).ok(429)
    assert (refused["code"], refused["subscription"], refused["tenant"]) == ("backlog_full", "work", "a")

    await publish(other, jobs(7), jobs("7", 2))
    assert tenants(await take(other, 10)) == [7, "7"]
    assert await figures(sidecar) == {"7": (1, 2), "a": (5, 2)}

    await other.ack(first)
    assert tenants(await take(sidecar, 10)) == ["a"]
    await publish(other, jobs("a"))

    # A lapsed claim is not taken up again while its tenant has no room.
    (await sidecar.post(f"/v1/deliveries/{second['id']}/extend", {"ttl": "1ms"})).ok()
    await publish(sidecar, jobs("b"))
    await eventually(lambda: has_figures(sidecar, "a", (6, 1)))
    await subscribe(sidecar, fair={"max_in_flight": 1}, ack_timeout="1h")
    assert (await sidecar.post(f"/v1/deliveries/{second['id']}/extend", {})).status == 409
    assert tenants(await take(sidecar, 10)) == ["b"]


async def has_figures(sidecar, tenant, wanted):
    return (await figures(sidecar)).get(tenant) == wanted


async def test_an_event_gains_a_priority_for_each_period_that_it_is_ready(fleet, sidecar):
    await subscribe(sidecar, ageing="1m", ack_timeout="1d")
    await publish(sidecar, jobs("old", priority=3), jobs("delayed", priority=3, notbefore="2m"))
    await fleet.advance(125)
    await publish(sidecar, jobs("six", priority=6), jobs("five", priority=5), jobs("four", priority=4))
    assert tenants(await take(sidecar, 10)) == ["six", "old", "five", "four", "delayed"]


async def test_an_aged_backlog_does_not_take_the_turns_of_other_tenants(fleet, sidecar):
    await subscribe(sidecar, ageing="1m", fair={}, ack_timeout="1d")
    await publish(sidecar, jobs("old", 50))
    await fleet.advance("1h")
    await publish(sidecar, jobs("new"), jobs("urgent", priority=8))
    assert sorted(tenants(await take(sidecar, 2))) == ["new", "old"]


async def test_fairness_is_turned_on_and_off_over_a_backlog(sidecar):
    view = await subscribe(sidecar)
    assert "fair" not in view
    await publish(sidecar, jobs("a", 490), jobs("b", 3))
    assert tenants(await take(sidecar, 2)) == ["a", "a"]

    view = (await sidecar.patch("/v1/subscriptions/work", {"fair": {"max_in_flight": 3}})).ok()
    assert view["fair"] == {"max_in_flight": 3, "max_backlog": None}
    await eventually(lambda: has_figures(sidecar, "b", (3, 0)))
    assert Counter(tenants(await take(sidecar, 10))) == {"a": 1, "b": 3}

    (await sidecar.patch("/v1/subscriptions/work", {"fair": None})).ok()
    assert tenants(await eventually(lambda: take(sidecar, 10))) == ["a"] * 10
    assert await figures(sidecar) == {"a": (477, 13), "b": (0, 3)}
    (await sidecar.delete("/v1/subscriptions/work")).ok()
    assert await figures(sidecar) == {}


async def test_any_value_that_was_accepted_as_a_tenant_still_is(sidecar):
    await subscribe(sidecar, fair={"max_in_flight": 1})
    values = [1.5, True, 10**30, "a\nb", "x" * 5000, "..", "*", "ü ö", ""]
    await publish(sidecar, *(jobs(value, 2) for value in values))
    deliveries = await take(sidecar, 100)
    assert sorted(map(repr, tenants(deliveries))) == sorted(map(repr, values))
    assert {"1.5", "true", "ü ö"} < set(await figures(sidecar))
    assert max(map(len, await figures(sidecar))) < 40


async def test_a_tenant_has_the_defaults_until_it_has_settings(sidecar):
    idle = {"name": "a", "weight": 1, "defined": False, "own": {}, "backlog": 0, "in_flight": 0}
    assert (await sidecar.get("/v1/tenants/a")).ok().items() >= idle.items()
    (await sidecar.put("/v1/tenants/*", {"weight": 2})).ok(201)
    assert (await sidecar.put("/v1/tenants/a", {})).ok(201)["weight"] == 2
    assert (await sidecar.put("/v1/tenants/a", {"weight": 5})).ok(200)["weight"] == 5
    assert "'weight'" in (await sidecar.put("/v1/tenants/a", {"weight": 0})).ok(400)["detail"]

    await subscribe(sidecar)
    await publish(sidecar, jobs("a"), jobs("b"))
    first = (await sidecar.get("/v1/tenants", limit=2)).ok()
    second = (await sidecar.get("/v1/tenants", limit=2, cursor=first["cursor"])).ok()
    assert [it["name"] for it in first["tenants"] + second["tenants"]] == ["*", "a", "b"]
    assert second["cursor"] is None

    (await sidecar.delete("/v1/tenants/a")).ok()
    assert (await sidecar.get("/v1/tenants/a")).ok().items() >= (idle | {"weight": 2, "backlog": 1}).items()
    assert (await sidecar.delete("/v1/tenants/a")).status == 404


async def test_tasks_children_and_undo_have_their_runs_tenant(sidecar):
    await subscribe(sidecar, fair={})
    tasks = {"one": {"to": "work", "undo": {"to": "work"}}, "two": {"to": "work", "needs": ["one"]}}
    assert (await sidecar.post("/v1/runs", {"id": "r", "tenant": 42, "tasks": tasks})).ok(201)["tenant"] == "42"
    (await sidecar.post("/v1/runs", {"id": "other", "tasks": {"a": {"manual": True}}})).ok(201)
    await sidecar.ack(*await eventually(lambda: take(sidecar)))
    (two,) = await eventually(lambda: take(sidecar))
    step = f"/v1/deliveries/{two['id']}/steps/child"
    child = {"tasks": {"a": {"manual": True}}}
    assert "'tenant'" in (await sidecar.post(step, {"run": child | {"tenant": "else"}})).ok(400)["detail"]
    (await sidecar.post(step, {"run": child})).ok(202)
    assert await figures(sidecar) == {}

    (await sidecar.post("/v1/runs/r/cancel")).ok()
    assert tenants([two, *await eventually(lambda: take(sidecar))]) == ["42", "42"]
    assert len((await sidecar.get("/v1/runs", tenant="42")).ok()["runs"]) == 3


async def test_random_traffic_keeps_every_limit_and_figure(fleet, sidecar):
    dice, limit = random.Random(1), 2
    await subscribe(sidecar, fair={"max_in_flight": limit}, ageing="1s", max_attempts=1000)
    waiting, held = Counter(), []
    for _ in range(150):
        action = dice.random()
        if action < 0.3:
            tenant, count = dice.choice("abcd"), dice.randint(1, 3)
            await publish(sidecar, jobs(tenant, count, priority=dice.choice([1, 5, 9])))
            waiting[tenant] += count
        elif action < 0.6 or not held:
            wanted, out = dice.randint(1, 4), Counter(tenants(held))
            taken = await take(sidecar, wanted)
            assert len(taken) == min(wanted, sum(min(count, limit - out[it]) for it, count in waiting.items()))
            waiting.subtract(tenants(taken))
            held += taken
        elif action < 0.85:
            await sidecar.ack(held.pop(dice.randrange(len(held))))
        else:
            delivery = held.pop(dice.randrange(len(held)))
            await sidecar.nack(delivery, delay=0)
            waiting.update(tenants([delivery]))
        out = Counter(tenants(held))
        assert max(out.values(), default=0) <= limit
    assert await figures(sidecar) == {it: (waiting[it], out[it]) for it in "abcd" if waiting[it] or out[it]}

    while held := held or await take(sidecar, 100):
        await sidecar.ack(held.pop())
    left = [fleet.key(f"{kind}:work") for kind in ("loads", "load_tenants", "flows", "turns", "ages", "turn_states")]
    async with fleet.redis_client() as redis:
        assert await redis.exists(*left) == 0
