"""What keeps one tenant's work apart from another's: the policy, and the events that a step sees."""

import json

from tests.harness.waiting import eventually

RUN = {"tasks": {"a": {"manual": True}}}
RIGHTS = {"publish": [">"], "read": [">"], "subscriptions": ["*"], "tasks": ["*"], "schedules": ["*"]}


async def step(sidecar, delivery, name, body):
    return await sidecar.post(f"/v1/deliveries/{delivery['id']}/steps/{name}", body)


async def test_a_bound_agent_names_only_its_tenants(fleet, sidecar):
    policies = {
        "one": RIGHTS | {"tenants": ["acme"], "operator": ["runs"]},
        "several": RIGHTS | {"tenants": ["eu-*"]},
        "free": RIGHTS,
    }
    one, several, free = [await fleet.start(name, policies=json.dumps(policies)) for name in policies]
    await sidecar.subscribe()
    (await free.post("/v1/runs", RUN | {"id": "theirs", "tenant": "else"})).ok()
    await free.publish(tenant="else")

    for path, body in (("/v1/events", {"type": "note"}), ("/v1/runs", RUN)):
        assert (await one.post(path, body | {"tenant": "else"})).ok(403)["right"] == "tenants"
        assert "(no tenant)" in (await several.post(path, body)).ok(403)["detail"]
        (await several.post(path, body | {"tenant": "eu-1"})).ok()
        (await one.post(path, body)).ok()
    assert [it["tenant"] for it in await sidecar.events(types="note")] == ["eu-1", "acme"]
    assert [it["tenant"] for it in (await sidecar.get("/v1/runs")).ok()["runs"]] == ["acme", "eu-1", "else"]
    (await one.post("/v1/runs/theirs/fork", {})).problem(403)

    hourly = {"every": "1h", "event": {"type": "tick"}}
    assert (await one.put("/v1/schedules/s", hourly)).ok()["event"] == {"type": "tick", "tenant": "acme"}
    (await one.put("/v1/schedules/s", {"every": "1h", "run": RUN | {"tenant": "else"}})).problem(403)

    # Work that it is given stays its own tenant's.
    delivery = await one.take()
    (await step(one, delivery, "child", {"run": RUN | {"tenant": "acme"}})).problem(400)
    (await one.settle("ack", delivery, {"emit": [{"type": "done", "tenant": "third"}]})).problem(403)
    await one.ack(delivery, emit=[{"type": "done"}])
    assert [it["tenant"] for it in await sidecar.events(types="done")] == ["else"]

    assert (await one.get("/v1/tenants/acme")).ok()["name"] == "acme"
    (await one.get("/v1/tenants/else")).problem(403)
    (await one.put("/v1/tenants/acme", {"weight": 100})).problem(403)


async def test_a_step_sees_the_events_of_its_tenant_and_those_of_none(sidecar):
    await sidecar.subscribe()
    for tenant in ("a", "b", None):
        await sidecar.publish(id=f"of-{tenant}", tenant=tenant)
    for delivery in await sidecar.next(max=3):
        (await step(sidecar, delivery, "paid", {"event": {"type": "paid"}})).ok(202)

    async def woken(count):
        seen = {}

        async def all_are():
            for it in await sidecar.next(max=3):
                seen[it["event"]["id"]] = it["steps"]["paid"]["result"]["id"]
            return len(seen) >= count

        await eventually(all_are)
        return seen

    await sidecar.publish("paid", id="for-b", tenant="b")
    assert await woken(2) == {"of-b": "for-b", "of-None": "for-b"}
    await sidecar.publish("paid", id="for-all")
    assert await woken(1) == {"of-a": "for-all"}
