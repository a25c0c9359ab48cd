import asyncio


async def test_running_out_of_attempts_makes_a_dead_letter_and_announces_it(sidecar, other):
    await sidecar.subscribe(max_attempts=2)
    await sidecar.subscribe("alarms", ["sidecar.delivery.*"])
    await sidecar.subscribe("everything", [">"], start="new")
    await sidecar.publish(id="e", run="r1", data={"n": 1})

    await sidecar.nack(await sidecar.take(), error="first", delay=0)
    last = await sidecar.take()
    assert await sidecar.nack(last, error="sécond\n") == {"duplicate": False, "dead": True}
    assert await other.nack(last) == {"duplicate": True, "dead": True}

    (letter,) = await other.dead()
    assert (letter["subscription"], letter["attempts"], letter["error"]) == ("work", 2, "sécond\n")
    assert letter["event"] == last["event"]
    alarm = (await other.take("alarms"))["event"]
    assert (alarm["type"], alarm["run"], alarm["cause"]) == ("sidecar.delivery.dead", "r1", "e")
    assert (alarm["data"]["id"], alarm["data"]["subscription"]) == (letter["id"], "work")
    assert await other.work_off("everything") == ["e"]
    assert (len(await other.events()), len(await other.events(types="sidecar.>"))) == (1, 1)


async def test_expired_attempts_count_with_nobody_asking(sidecar):
    await sidecar.subscribe(max_attempts=1, ack_timeout=0.1)
    await sidecar.publish()
    delivery = await sidecar.take()

    await sidecar.until_status(dead=1, in_flight=0, backlog=0)

    assert "ack_timeout" in (await sidecar.dead())[0]["error"]
    (await sidecar.settle("ack", delivery)).problem(409, "delivery_lost")


async def test_a_retry_goes_afresh_to_that_subscription_only(sidecar, other):
    await sidecar.subscribe()
    await sidecar.subscribe("twin")
    await sidecar.publish(id="e")
    first = await sidecar.take()
    await sidecar.nack(first, outcome="dead")
    (letter,) = await sidecar.dead()

    (await other.post(f"/v1/dead/{letter['id']}/retry")).ok()

    again = await sidecar.take()
    assert (again["attempt"], again["event"], again["fence"] > first["fence"]) == (1, first["event"], True)
    (await other.post(f"/v1/dead/{letter['id']}/retry")).problem(404, "not_found")
    await sidecar.subscribe("latecomer", start="all")
    assert (await sidecar.work_off("twin"), await sidecar.work_off("latecomer")) == (["e"], ["e"])
    assert len(await sidecar.events()) == 1


async def test_all_of_a_subscriptions_dead_letters_can_be_paged_and_retried(sidecar):
    for name in ("work", "twin"):
        await sidecar.subscribe(name)
    published = await sidecar.publish_many(230)
    for name in ("work", "twin"):
        await asyncio.gather(*(sidecar.nack(it, outcome="dead") for it in await sidecar.next(name, max=500)))

    first = (await sidecar.get("/v1/dead", subscription="work", limit=200)).ok()
    rest = (await sidecar.get("/v1/dead", subscription="work", cursor=first["cursor"])).ok()
    assert (len(first["dead"]), len(rest["dead"]), rest["cursor"]) == (200, 30, None)

    assert (await sidecar.post("/v1/dead/retry", {"subscription": "work"})).ok()["retried"] == 230
    assert sorted(await sidecar.work_off()) == sorted(published)
    assert [(await sidecar.status(name))["dead"] for name in ("work", "twin")] == [0, 230]


async def test_a_dropped_dead_letter_is_gone(sidecar):
    await sidecar.subscribe()
    await sidecar.publish()
    await sidecar.nack(await sidecar.take(), outcome="dead", error="x" * 100_000)
    (letter,) = await sidecar.dead()
    assert letter["error"] == "x" * 4096

    (await sidecar.delete(f"/v1/dead/{letter['id']}")).ok()

    assert (await sidecar.dead(), await sidecar.next()) == ([], [])
    (await sidecar.delete(f"/v1/dead/{letter['id']}")).problem(404, "not_found")


async def test_the_death_of_an_announcement_is_not_announced(sidecar):
    await sidecar.subscribe(types=["job.>", "sidecar.>"])
    await sidecar.publish()

    for _ in range(2):
        await sidecar.nack(await sidecar.take(), outcome="dead")

    assert (len(await sidecar.dead()), await sidecar.next(wait=0.1)) == (2, [])
