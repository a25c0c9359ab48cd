import asyncio

from tests.harness.waiting import eventually


async def test_status_shows_subscriptions_and_who_holds_what(cli, sidecar):
    assert "no subscriptions" in (await cli.run("status")).out
    await sidecar.subscribe("[red]work")
    await sidecar.publish_many(503)
    await sidecar.next("[red]work", max=500)
    await sidecar.take("[red]work")

    rows = [line.split() for line in (await cli.run("status")).out.splitlines()]
    assert ["[red]work", "job.>", "2", "501", "0"] in [row[:5] for row in rows]
    assert ["first", "[red]work", "job.ready", "e500", "1"] in [row[:5] for row in rows]
    status = (await cli.run("status", "--json")).json
    assert (status["ready"], len(status["subscriptions"]), len(status["deliveries"])) == (True, 1, 501)


async def test_status_shows_leases_budgets_and_doubtful_side_effects(cli, sidecar):
    fence = (await sidecar.post("/v1/leases/gpu")).ok()["fence"]
    waiter = asyncio.create_task(sidecar.post("/v1/leases/gpu", {"wait": 60}))
    (await sidecar.put("/v1/budgets/llm", {"limits": {"tokens": {"rate": 900, "per": "7d", "burst": 500}}})).ok()
    (await sidecar.post("/v1/budgets/llm/take", {"cost": {"tokens": 200}})).ok()
    (await sidecar.post("/v1/budgets/llm/pause", {"for": "3h"})).ok()
    (await sidecar.post("/v1/once/doubtful", {"ttl": "1ms"})).ok()
    (await sidecar.post("/v1/once/running")).ok()

    async def has_a_waiter():
        return (await sidecar.get("/v1/leases/gpu")).ok()["waiting"]

    await eventually(has_a_waiter)
    rows = {row[0]: row[1:] for line in (await cli.run("status")).out.splitlines() if (row := line.split())}
    assert rows["gpu"][:4] == ["1", "1", "first", str(fence)]
    assert rows["llm"] == ["tokens", "300", "500", "900/7d", "0", "paused", "for", "2h", "by", "first"]
    assert rows["doubtful"][0] == "first"
    assert "running" not in rows

    status = (await cli.run("status", "--json")).json
    assert [(it["name"], it["waiting"]) for it in status["leases"] + status["budgets"]] == [("gpu", 1), ("llm", 0)]
    assert [it["key"] for it in status["once_unknown"]] == ["doubtful"]
    (await sidecar.delete("/v1/leases/gpu")).ok()
    (await waiter).ok()


async def test_status_says_why_a_subscription_is_held(cli, sidecar):
    (await sidecar.put("/v1/budgets/llm", {"limits": {"requests": {"rate": 1, "per": "1d"}}})).ok()
    await sidecar.subscribe("busy", max_in_flight=1)
    await sidecar.subscribe("poor", budget="llm")
    await sidecar.subscribe("sick", breaker={"failures": 1, "cooldown": "1h"})
    await sidecar.publish_many(2)
    await sidecar.take("busy")
    await sidecar.take("poor")
    await sidecar.nack(await sidecar.take("sick"))

    lines = (await cli.run("status")).out.splitlines()
    states = [line.partition("held by ")[2].strip() for line in lines if "job.>" in line]
    assert states == ["max_in_flight", "budget llm", "breaker (open)"]
    sick = (await cli.run("status", "--json")).json["subscriptions"][2]
    assert (sick["held_by"], sick["breaker_state"]) == ("breaker", "open")


async def test_a_sidecar_without_redis_is_live_but_not_ready(own_fleet, bare_cli):
    sidecar = await own_fleet.start()
    bare_cli.variables["SIDECAR_URL"] = sidecar.url
    own_fleet.redis.stop()
    await sidecar.until_closed("Redis")
    assert "Redis" in (await bare_cli.run("health", code=1)).out
    assert "Redis" in (await bare_cli.run("status", "--json", code=1)).json["reason"]
    assert (await bare_cli.run("health", "--live")).out == "live\n"

    waiting = await bare_cli.start("health", "--wait", "30", "--json")
    own_fleet.redis.start()
    assert (await waiting.exits()).json == {"ready": True}


async def test_health_needs_only_the_ops_listener(fleet, bare_cli, nowhere):
    variables = {"SIDECAR_LISTEN": "off", "SIDECAR_OPS_LISTEN": nowhere}
    assert "Cannot reach" in (await bare_cli.run("health", code=1, **variables)).out
    await fleet.spawn(ready=False, listen="off", ops_listen=nowhere)
    assert (await bare_cli.run("health", "--wait", "30s", **variables)).out == "ready\n"


async def test_status_shows_the_day_on_which_a_store_is_full(cli, fleet, sidecar):
    await sidecar.publish(data="x" * 200_000)
    await fleet.advance("10s")
    (row,) = [line for line in (await cli.run("status")).out.splitlines() if line.startswith("log ")]
    assert all(part in row for part in ("4.0 GiB", "full on 20", "SIDECAR_LOG_MAX_BYTES"))
    stores = (await cli.run("status", "--json")).json["stores"]
    journal = ["journal"] if fleet.durability == "journal" else []
    assert [it["name"] for it in stores] == ["log", "audit", "copies", "redis", *journal]
