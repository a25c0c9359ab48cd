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
