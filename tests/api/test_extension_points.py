"""A small feature, plugged in as the daemon plugs in its own."""

from pathlib import Path

import pytest

from sidecar.core.errors import InvalidRequest, SidecarError
from sidecar.messaging.queues.extensions import AckPart


class Overdrawn(SidecarError):
    code = "overdrawn"
    status = 409


async def stamp(event):
    if event.attributes["type"] == "forbidden":
        raise InvalidRequest("not that one")
    event.attributes["via"] = "ack" if event.is_emitted else "publish"
    return event


async def prepare_tally(value, ack):
    return int(bytes(value))


async def add_greeting(delivery):
    return {"greeting": f"hello {delivery.claim.head.id}"}


def plug_in(daemon):
    daemon.features.publish_steps.append(stamp)
    daemon.features.ack_parts.append(AckPart("tally", prepare_tally, "tally_part"))
    daemon.features.delivery_views.append(add_greeting)


@pytest.fixture
async def sidecar(fleet):
    sidecar = await fleet.start(more_lua=[Path(__file__).parent / "tally"], extend=plug_in)
    await sidecar.subscribe()
    await sidecar.publish(id="e")
    return sidecar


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
