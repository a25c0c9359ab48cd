"""Work pauses at a cap, and goes on when that is raised or renewed."""

import json
from datetime import UTC, datetime, timedelta

from tests.harness.waiting import eventually
from tests.messaging.offload.test_offload import trimming, until_trimmed
from tests.ops.metrics.scraping import scrape
from tests.work.archive.moves import keys
from tests.work.runs.graphs import fail, fork, listed, show, submit, task
from tests.work.spending.calls import ask, cap_run, cap_tenant, go_to, refused, tenant, tool, until_spent, usage
from tests.work.steps.calls import step

CHILD = {"tasks": {"a": task()}}


async def test_a_capped_run_waits_unharmed_and_goes_on_where_it_was(fleet, sidecar):
    await sidecar.subscribe(max_attempts=1, ack_timeout="1m", backoff={"initial": "1h", "max": "1h"})
    await sidecar.subscribe("other", ["none"])
    await sidecar.subscribe("alerts", ["sidecar.run.capped"])
    await submit(sidecar, {"a": task(), "b": {"to": "other"}}, max_cost=0.25)
    delivery = await sidecar.take()
    (await ask(sidecar, delivery, 20, name="paid")).ok()
    await until_spent(sidecar, 0.2)
    assert "has spent $0.2 of its max_cost of $0.25" in (await refused(sidecar, delivery, 10))["detail"]
    await refused(sidecar, delivery, 10)
    assert not (await sidecar.nack(delivery, forget="all"))["dead"]

    (told,) = await sidecar.next("alerts", max=9, wait=5)
    assert told["event"]["data"] == {"run": "r", "max_cost": 0.25, "spent": 0.2, "needed": 0.1}
    await submit(sidecar, {"a": task()}, "free")
    await sidecar.ack(await sidecar.take())
    assert await sidecar.next() == await sidecar.next("other") == []
    await sidecar.until_status(backlog=0, capped=1, oldest_age=0)
    await fleet.advance("20m")
    assert await listed(sidecar, capped="true") == await listed(sidecar, has_cap="true") == ["r"]
    assert await listed(sidecar, capped="false") == ["free"]
    metrics = await scrape(sidecar)
    assert (metrics.value("capped", kind="run"), metrics.value("cap_refusals_total", kind="run")) == (1, 2)
    assert (await cap_run(sidecar, 0.21))["capped"]
    assert (await show(sidecar))["stalled"] is None

    # Too small a raise gets it capped again, and a crash is as free as a nack.
    assert not (await cap_run(sidecar, 0.29))["capped"]
    await refused(sidecar, await sidecar.take(), 10)
    await fleet.advance("61s")
    await sidecar.until_status(in_flight=0, dead=0)
    await cap_run(sidecar, 0.3)
    delivery = await sidecar.take()
    assert delivery["attempt"] == 1
    assert (await ask(sidecar, delivery, 20, name="paid")).headers["Sidecar-Replayed"] == "true"
    (await ask(sidecar, delivery, 10)).ok()
    await sidecar.ack(delivery)
    await sidecar.ack(await sidecar.take("other"))
    run = await until_spent(sidecar, 0.3)
    assert (run["state"], run["usage"]["saved_usd"], await listed(sidecar, has_cap="true")) == ("done", 0.2, [])

    async def trail():
        actions = [it["action"] for it in await fleet.audit() if it["action"].endswith("capped")]
        return actions == ["run.capped", "run.uncapped"] * 2

    await eventually(trail)


async def test_children_stay_under_the_cap_and_an_undo_does_not(fleet, sidecar):
    await sidecar.subscribe("events", ["note"])
    await sidecar.subscribe("refunds", ["none"])
    await submit(sidecar, {"a": task(undo={"to": "refunds"}), "b": task("a")}, max_cost=0.5)
    await sidecar.ack(await sidecar.take(), emit=[{"type": "note"}])
    parent, note = await sidecar.take(), await sidecar.take("events")
    await step(sidecar, parent, "s", run=CHILD | {"id": "small", "max_cost": 0.1}, suspend=False)
    assert (await refused(sidecar, await sidecar.take(), 20))["run"] == "small"
    assert not (await show(sidecar))["capped"]

    # The work of an event that the run has emitted is the run's, and so is a child of that.
    await step(sidecar, note, "s", run=CHILD | {"id": "large", "max_cost": 99}, suspend=False)
    child = await sidecar.take()
    (await ask(sidecar, child, 40)).ok()
    await until_spent(sidecar, 0.4)
    for delivery in (child, note):
        assert (await refused(sidecar, delivery, 20))["run"] == "r"
        await sidecar.nack(delivery)
    await sidecar.publish("note", run="r", tenant="stranger")
    stranger = await sidecar.take("events")
    assert stranger["event"]["tenant"] == "stranger"
    await tool(sidecar, stranger, 7)
    assert await sidecar.next() == []

    await fail(sidecar, parent)
    undo = await sidecar.take("refunds")
    (await ask(sidecar, undo, 100)).ok()
    await until_spent(sidecar, 1.4)

    # A run that has ended is capped again by what outlives it, and can be raised like any other.
    child = await sidecar.take()
    await refused(sidecar, child, 1)
    await sidecar.nack(child)
    assert await sidecar.next() == []
    await sidecar.nack(undo, outcome="busy", delay=0)
    await sidecar.ack(await sidecar.take("refunds"))
    await cap_run(sidecar, 2)
    (await ask(sidecar, await sidecar.take(), 1)).ok()


async def test_a_tenant_goes_on_in_its_next_period_or_with_a_higher_default(fleet, sidecar):
    year = datetime.now(UTC).year // 4 * 4 + 4
    await go_to(fleet, datetime(year, 2, 28, 12, tzinfo=UTC))
    await sidecar.subscribe(max_attempts=1)
    await cap_tenant(sidecar, "*", 0.5)
    await cap_tenant(sidecar, "daily", 0.5, "day")
    for name in ("daily", "monthly", "raised"):
        await sidecar.publish(tenant=name)
        delivery = await sidecar.take()
        await tool(sidecar, delivery, 0.45)
        assert (await refused(sidecar, delivery, 10))["tenant"] == name
        await sidecar.nack(delivery)
    assert await sidecar.next() == []
    assert [it["subject"] for it in await sidecar.events(types="sidecar.tenant.capped")] == [
        "daily",
        "monthly",
        "raised",
    ]
    view = await tenant(sidecar, "monthly")
    assert (view["spent"], view["capped"], view["backlog"]) == (0.45, True, 1)
    assert view["period_ends_at"] == f"{year}-03-01T00:00:00.000Z"

    async def goes_on(name):
        delivery = await sidecar.take()
        assert (delivery["event"]["tenant"], delivery["attempt"], await sidecar.next()) == (name, 1, [])
        assert not (await tenant(sidecar, name))["capped"]
        return delivery

    await cap_tenant(sidecar, "raised", 0.6)
    await sidecar.ack(await goes_on("raised"))
    await fleet.advance("1d")
    await sidecar.ack(await goes_on("daily"))
    assert (await tenant(sidecar, "daily"))["spent"] == 0
    await cap_tenant(sidecar, "*", 0.51)
    delivery = await goes_on("monthly")
    await refused(sidecar, delivery, 10)
    await sidecar.nack(delivery)
    assert await sidecar.next() == []
    await go_to(fleet, datetime(year, 3, 1, tzinfo=UTC) + timedelta(seconds=2))
    delivery = await goes_on("monthly")

    # No period has room for this call, so it fails by itself.
    assert (await refused(sidecar, delivery, 52))["capped"] is False
    assert (await sidecar.nack(delivery))["dead"]
    (await ask(sidecar, {"Tenant": "only-spends"}, 5)).ok()
    await eventually(lambda: usage(sidecar, tenant="only-spends"))
    tenants = (await sidecar.get("/v1/tenants")).ok()["tenants"]
    assert {it["name"]: it["spent"] for it in tenants} == {"*": 0, "daily": 0, "only-spends": 0.05, "raised": 0}
    assert await keys(fleet, "capped*") == []


async def test_a_capped_backlog_holds_up_neither_others_nor_the_log_and_keeps_its_order(fleet):
    sidecar = await trimming(fleet)
    queues = {"work": {}, "fair": {"fair": {}}, "ordered": {"order": "subject"}, "deleted": {}}
    for name, settings in queues.items():
        await sidecar.subscribe(name, **settings)
    await cap_tenant(sidecar, "big", 1)
    await sidecar.subscribe("first", ["first"])
    await sidecar.publish("first", tenant="big")
    first = await sidecar.take("first")
    await tool(sidecar, first, 2)
    await sidecar.ack(first)
    ids = await sidecar.publish_many(4, prefix="lane", tenant="big", subject="s")
    ids += await sidecar.publish_many(400, tenant="big")
    await sidecar.publish(id="small", tenant="small")
    await sidecar.until_status("ordered", backlog=405)

    async def worked(name):
        found = []

        async def has_all():
            found.extend(await sidecar.work_off(name))
            return (await sidecar.status(name))["capped"] == 0 and len(found) >= len(ids)

        await eventually(has_all, timeout=40)
        return found

    for name in queues:
        assert await sidecar.work_off(name) == ["small"]
    await sidecar.until_status(backlog=0, capped=404)
    await sidecar.subscribe("fair", fair={"max_in_flight": 500})  # which sorts its backlog anew
    await sidecar.until_status("fair", capped=0)
    assert await sidecar.work_off("fair") == []
    (await sidecar.delete("/v1/subscriptions/deleted")).ok()
    await until_trimmed(fleet, sidecar)

    await cap_tenant(sidecar, "big", 3)
    assert await worked("work") == await worked("fair") == ids
    assert [it for it in await worked("ordered") if it.startswith("lane")] == ids[:4]
    assert await keys(fleet, "capped*") == []


async def test_an_agent_cannot_get_round_its_cap(fleet, sidecar, model):
    rights = {"subscriptions": ["*"], "tasks": ["*"], "providers": ["*"], "tenants": ["acme"], "operator": ["runs"]}
    policies = json.dumps({"agent": rights, "boss": {"operator": ["runs", "caps"]}})
    agent, boss = [await fleet.start(name, policies=policies, **model.settings) for name in ("agent", "boss")]
    await submit(sidecar, {"a": {"manual": True}}, "theirs", tenant="else")
    await submit(agent, {"a": task()}, max_cost=0.1)
    delivery = await agent.take()
    await step(agent, delivery, "s", run=CHILD | {"id": "child"}, detach=True, suspend=False)

    for named, status in (
        ({"Delivery": delivery["id"], "Run": "child"}, 400),
        ({"Delivery": delivery["id"], "Tenant": "else"}, 400),
        ({"Run": "theirs", "Tenant": "acme"}, 400),
        ({"Run": "theirs"}, 403),
        ({"Tenant": "else"}, 403),
        ({"Run": "unknown"}, 404),
        ({"Run": "child"}, 402),
    ):
        (await ask(agent, named, 20)).problem(status)
    assert model.seen == []
    (await agent.patch("/v1/runs/r", {"max_cost": 5})).problem(403)
    (await agent.put("/v1/tenants/acme", {})).problem(403)
    for source in ("r", "child"):
        assert "caps" in (await agent.post(f"/v1/runs/{source}/fork", {})).problem(403)
    assert (await fork(boss, [], source="child"))["max_cost"] == 0.1
    assert (await fork(boss, [], "g", max_cost=3))["max_cost"] == 3
    await cap_run(boss, 5)

    (await ask(agent, {}, 20)).ok()
    (row,) = await eventually(lambda: usage(agent, tenant="acme"))
    assert row["usd"] == 0.2
    for other in (None, "else"):
        (await agent.get("/v1/usage", tenant=other)).problem(403)
