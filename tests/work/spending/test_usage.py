"""What runs, tasks, tenants and days have cost."""

import asyncio
import random
from collections import Counter
from datetime import timedelta

from tests.harness.faults import until_audited
from tests.harness.waiting import eventually
from tests.ops.metrics.scraping import scrape
from tests.work.archive.moves import QUICK, keys, listed, until_archived
from tests.work.runs.graphs import fork, show, submit, task
from tests.work.spending.calls import ask, begin_a_day, refused, tool, until_spent, usage
from tests.work.steps.calls import step

CHILD = {"tasks": {"a": task()}}


async def test_usage_adds_up_through_the_deepest_run_and_outlasts_the_archive(fleet, model):
    sidecar = await fleet.start(run_retention="1d", **QUICK, **model.settings)
    await sidecar.subscribe()
    await submit(sidecar, {"a": task()}, max_cost=1)
    for depth in range(1, 33):
        delivery = await sidecar.take()
        await tool(sidecar, delivery, 0.01)
        await step(sidecar, delivery, "next", run=CHILD | {"id": f"c{depth}"}, detach=True, suspend=False)
        await sidecar.ack(delivery)
    await fleet.advance("2m")
    await until_archived(fleet, "r", *(f"c{depth}" for depth in range(1, 32)))
    assert (await listed(sidecar))[-1]["usage"]["usd"] == 0.32

    # All the runs above it have ended and left Redis, and the cap of the first still holds.
    last = await sidecar.take()
    (await ask(sidecar, last, 60)).ok()
    first = await until_spent(sidecar, 0.92)
    assert (first["usage"]["calls"], first["usage"]["output_tokens"], first["usage"]["input_tokens"]) == (1, 60, 3)
    assert (first["tasks"]["a"]["usage"]["usd"], first["tasks"]["a"]["usage"]["calls"]) == (0.01, 0)
    await fleet.advance("2m")
    await until_archived(fleet)
    assert (await listed(sidecar))[-1]["usage"]["usd"] == 0.92
    assert (await show(sidecar))["tasks"]["a"]["usage"]["usd"] == 0.01

    # So it does past their retention.
    await sidecar.nack(last, outcome="busy", delay="36h")
    await fleet.advance("37h")
    last = await sidecar.take()
    assert (await refused(sidecar, last, 9))["run"] == "r"
    await sidecar.ack(last)

    async def is_all_gone():
        await fleet.advance("25h")
        return not await listed(sidecar)

    await eventually(is_all_gone, timeout=60)
    assert await keys(fleet, "run_usage:*", "runs:*", "reserv*", "capped*") == []


async def test_rows_are_grouped_filtered_paged_and_dropped(fleet, model):
    sidecar = await fleet.start(usage_retention="3d", **model.settings)
    morning, chance, spent = await begin_a_day(fleet), random.Random(7), Counter()
    days = [str((morning + timedelta(days=it)).date()) for it in range(3)]
    await sidecar.subscribe()
    for name in ("a", "a b", "é", None):
        await sidecar.publish(tenant=name)
    deliveries = await sidecar.next(max=4, ttl="30d")
    for day in days:
        # More rows in a day than one script reads.
        picks = [
            (chance.choice(deliveries), f"tool {chance.randrange(400)}", chance.randint(1, 99)) for _ in range(500)
        ]
        picks = picks if day == days[1] else picks[:12]
        await asyncio.gather(*(tool(sidecar, delivery, nanos / 1e9, label) for delivery, label, nanos in picks))
        for delivery, label, nanos in picks:
            spent[day, delivery["event"].get("tenant") or "", label] += nanos
        await fleet.advance("1d")

    async def check(by, limit, keep=lambda day, tenant: True, **query):
        expected = Counter()
        for (day, tenant, label), nanos in spent.items():
            if keep(day, tenant):
                expected[tuple({"day": day, "tenant": tenant, "model": label}[it] for it in by)] += nanos
        rows = await usage(sidecar, by=",".join(reversed(by)), limit=limit, **query)
        found = [(tuple(row[it] or "" for it in by), round(row["usd"] * 1e9)) for row in rows]
        assert found == sorted(expected.items())

    await check((), 1)
    for by, limit in ((("day",), 1), (("tenant",), 1), (("day", "tenant"), 2), (("model",), 150)):
        await check(by, limit)
    await check(("tenant", "model"), 70)
    await check(("day", "tenant", "model"), 70)
    await check(("day", "tenant"), 9, lambda _, tenant: tenant == "a", tenant="a")
    await check(("day",), 9, lambda day, _: day == days[1], since=days[1], until=days[2])
    await check(("day",), 9, lambda day, _: day == days[2], since="20h")
    (row,) = await usage(sidecar, by="Subscription,provider")
    assert (row["subscription"], row["provider"], row["calls"]) == ("work", "(tools)", 0)
    for name, value in (("by", "colour"), ("since", "2030-02-30"), ("until", "soon"), ("cursor", "00")):
        assert f"'{name}'" in (await sidecar.get("/v1/usage", **{name: value})).problem(400)

    await fleet.advance("1d")
    await check(("day",), 9, lambda day, _: day != days[0])


async def test_a_crowded_day_sums_new_rows_by_tenant(fleet, sidecar):
    day = int((await begin_a_day(fleet)).timestamp() // 86400)
    for start in range(0, 25_000, 2500):
        await fleet.write("HSET", fleet.key(f"usage:{day}"), *(it for n in range(2500) for it in (start + n, "")))
    await sidecar.publish(tenant="acme")
    delivery = await sidecar.take()
    for label in "xy":
        await tool(sidecar, delivery, 1, label)

    (row,) = await usage(sidecar, by="tenant,model")
    assert (row["tenant"], row["model"], row["usd"]) == ("acme", "(other)", 2)


async def test_a_call_of_nobodys_is_counted_and_upgrades_nothing(fleet, model):
    sidecar = await fleet.start(durability="redis", **model.settings)
    (await ask(sidecar, {}, 10, 4)).ok()
    (await ask(sidecar, {}, 10, model="unheard\nof")).ok()
    (await sidecar.patch("/v1/runs/none", {"max_cost": 1})).problem(404)

    async def both():
        rows = await usage(sidecar, by="tenant,model")
        return len(rows) == 2 and [(it["tenant"], it["model"], it["usd"], it["unpriced_calls"]) for it in rows]

    assert await eventually(both) == [(None, "m", 0.04, 0), (None, "unheard\nof", 0, 1)]
    assert (await sidecar.get("/v1/namespace")).ok()["format"] == 1
    assert (await scrape(sidecar)).value("cost_usd_total", provider="openai") == 0.04


async def test_a_tools_cost_counts_once_and_may_cap_its_run(fleet, sidecar):
    await submit(sidecar, {"a": task(), "b": task("a")}, max_cost=1)
    delivery = await sidecar.take()
    for _ in range(2):
        await tool(sidecar, delivery, 0.75, "search", headers={"Idempotency-Key": "k"})
    assert not (await until_spent(sidecar, 0.75))["capped"]
    await tool(sidecar, delivery, 0.5)
    await sidecar.ack(delivery)
    assert (await show(sidecar))["capped"]
    assert await sidecar.next(wait=0.2) == []
    (await sidecar.settle("usage", delivery, {"usd": 1})).problem(409, "delivery_lost")

    forked = await fork(sidecar, ["b"])
    assert (forked["max_cost"], forked["usage"]["usd"], forked["tasks"]["a"]["usage"]["usd"]) == (1, 0, 0)
    first, _ = await until_audited(fleet, "usage.reported", 2)
    assert (first["run"], first["task"], first["usd"]) == ("r", "a", 0.75)


async def test_bad_amounts_and_periods_are_refused_by_name(sidecar):
    await submit(sidecar, {"a": task()}, max_cost=2)
    delivery = await sidecar.take()
    for bad in (-0.01, "much", "nan", True, [1], 1_000_001):
        for field, method, path, body in (
            ("max_cost", "POST", "/v1/runs", CHILD | {"max_cost": bad}),
            ("max_cost", "PATCH", "/v1/runs/r", {"max_cost": bad}),
            ("max_cost", "POST", "/v1/runs/r/fork", {"max_cost": bad}),
            ("max_cost", "POST", f"/v1/deliveries/{delivery['id']}/steps/s", {"run": CHILD | {"max_cost": bad}}),
            ("max_cost.usd", "PUT", "/v1/tenants/t", {"max_cost": {"usd": bad, "per": "day"}}),
            ("usd", "POST", f"/v1/deliveries/{delivery['id']}/usage", {"usd": bad}),
        ):
            assert f"{field}'" in (await sidecar.call(method, path, body)).problem(400), (path, bad)
    assert "max_cost" in (await sidecar.patch("/v1/runs/r", {"max_cost": None})).problem(400)
    for cap in ({"usd": 1, "per": "week"}, {"usd": 1}):
        assert "per" in (await sidecar.put("/v1/tenants/t", {"max_cost": cap})).problem(400)

    defined = (await sidecar.put("/v1/tenants/t", {"max_cost": {"usd": 0.000123, "per": " Day"}})).ok()
    assert defined["max_cost"] == {"usd": 0.000123, "per": "day"}
    (await sidecar.post("/v1/runs", {"id": "r", "max_cost": 2.0} | CHILD)).ok(200)
    (await sidecar.post("/v1/runs", {"id": "r", "max_cost": 3} | CHILD)).problem(409)
