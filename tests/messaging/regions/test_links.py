import pytest

from sidecar.core.errors import InvalidRequest
from tests.harness.waiting import eventually
from tests.messaging.regions import notes
from tests.messaging.regions.notes import WITH_NOTES


async def ids(sidecar, **query):
    return [event["id"] for event in await sidecar.events(**{"types": "research.>", **query})]


async def until_status(world, region, peer, check):
    async def matches():
        status = (await world.status(region)).get(peer)
        return status if status and check(status) else None

    return await eventually(matches)


async def test_events_go_where_send_says_once_and_in_order_and_one_cut_link_holds_up_no_other(world):
    fra, sin, sao = await world.start("fra", "sin", "sao", send=["research.>"])
    plain = await world["fra"].start("plain")
    await sin.subscribe("work", ["research.>"])
    await fra.subscribe("jobs")
    world.cut("fra", "sao")

    sent = await plain.publish_many(600, "research.done", data={"n": 1.0}, tenant="acme", colour="red")
    await plain.publish("research.done", id="e0")
    await plain.publish("job.ready")
    await fra.ack(await fra.take("jobs"), emit=[{"type": "research.emitted", "id": "emitted"}])
    await world.settle()

    assert await ids(sin) == [*sent, "emitted"]
    assert await ids(sin, types="job.>") == await ids(sao) == []
    event = (await sin.take())["event"]
    expected = {"sidecarregion": "fra", "agent": "plain", "data": {"n": 1.0}, "tenant": "acme", "colour": "red"}
    assert expected.items() <= event.items()
    shown = (await plain.get("/v1/regions")).ok()
    cut, whole = shown["regions"]
    assert (shown["region"], whole["name"], whole["connected"], whole["pending"], whole["lag"]) == (
        "fra",
        "sin",
        True,
        0,
        0,
    )
    assert (cut["name"], cut["connected"], cut["pending"]) == ("sao", False, 601)
    assert cut["lag"] > 0 and cut["held_bytes"] > 60_000 and "sao" in cut["problem"]

    # The same agent's name and id in another region make another event.
    await (await world["sin"].start("plain")).publish("research.done", id="e0")
    world.heal()
    await world.settle()
    origins = [(it["sidecarregion"], it["id"]) for it in await sao.events(types="research.>")]
    assert [id for region, id in origins if region == "fra"] == [*sent, "emitted"]
    assert [id for region, id in origins if region == "sin"] == ["e0"]
    assert len(await ids(fra)) == len(await ids(sin)) == 602
    (await fra.post("/v1/events", {"type": "research.done", "sidecarregion": "sin"})).problem(400)


async def test_messages_of_any_size_arrive_in_order_and_a_refused_one_is_named_and_passed(world):
    fra, sin = await world.start("fra", "sin", features=WITH_NOTES)
    assert await notes.received(world["sin"], "fra", snapshots=True) == ["snapshot"]
    large = "é" * 1_500_000
    await notes.send(fra, "a", "forbidden", large, "refused", "b", "gated", "c")

    waiting = await until_status(world, "fra", "sin", lambda it: "The gate is shut" in (it["problem"] or ""))
    assert waiting["pending"] > 0
    assert await notes.received(world["sin"], "fra") == ["a", large, "b"]
    await world["sin"].write("SET", world["sin"].key("gate"), 1)
    await world.settle()

    assert await notes.received(world["sin"], "fra") == ["a", large, "b", "gated", "c"]
    status = (await world.status("sin"))["fra"]
    assert (status["refused"], status["last_refusal"]) == (2, "note: Nor that one.")
    refusals = [it["data"] for it in await sin.events(types="sidecar.region.refused")]
    assert [(it["region"], it["code"]) for it in refusals] == [("fra", "forbidden"), ("fra", "invalid_request")]
    with pytest.raises(InvalidRequest, match="mars"):
        await notes.send(fra, "a", to="mars")
