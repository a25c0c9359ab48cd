import asyncio

import pytest

from sidecar.core import timing

PATH = "/v1/subscriptions/work/stream"


async def test_a_stream_has_at_most_max_unsettled_wherever_they_are_settled(sidecar, other):
    await sidecar.subscribe()
    await sidecar.publish_many(5)

    async with sidecar.stream(PATH, max=2) as stream:
        first, second = await stream.next(), await stream.next()
        assert (first["event"], first["data"]["event"]["id"]) == ("delivery", "e0")
        assert (await sidecar.status())["in_flight"] == 2
        await other.ack(first["data"])
        await sidecar.nack(second["data"], delay="1h")
        later = [await asyncio.wait_for(stream.next(), 8) for _ in range(2)]

        assert [it["data"]["event"]["id"] for it in later] == ["e2", "e3"]
        assert (await sidecar.status())["in_flight"] == 2


async def test_what_a_closed_stream_held_goes_to_someone_else(sidecar, other):
    await sidecar.subscribe()
    async with sidecar.stream(PATH) as stream:
        await other.publish()
        await stream.next()

    assert (await other.take(wait=5))["attempt"] == 2


async def test_an_open_stream_keeps_its_claim_beyond_the_hold(sidecar, other, monkeypatch):
    monkeypatch.setattr(timing, "HOLD_RENEW_SECONDS", 0.1)
    monkeypatch.setattr(timing, "HOLD_SECONDS", 1.5)
    await sidecar.subscribe()
    await sidecar.publish()

    async with sidecar.stream(PATH) as stream:
        delivery = (await stream.next())["data"]

        assert await other.next(wait=3) == []
        assert (await other.ack(delivery))["duplicate"] is False


@pytest.mark.parametrize(("events", "max_attempts", "dead"), [(20, 3, 0), (2, 3, 0), (20, 1, 5)])
async def test_a_stream_that_lets_its_deliveries_expire_gets_no_more_and_ends(
    sidecar, monkeypatch, events, max_attempts, dead
):
    monkeypatch.setattr(timing, "SILENT_STREAM_SECONDS", 0.5)
    await sidecar.subscribe(ack_timeout=0.3, max_attempts=max_attempts)
    await sidecar.publish_many(events)

    async with sidecar.stream(PATH, max=5) as stream, asyncio.timeout(20):
        *sent, last = [event async for event in until_its_end(stream)]

    assert [it["data"]["attempt"] for it in sent] == [1] * min(events, 5)
    assert (last["event"], last["data"]["code"]) == ("error", "delivery_lost")
    await sidecar.until_status(dead=dead, backlog=events - dead, in_flight=0)


async def until_its_end(stream):
    while event := await stream.next():
        yield event


@pytest.mark.parametrize("is_replaced", [False, True], ids=["lapsed", "replaced"])
@pytest.mark.parametrize("verb", ["ack", "nack", "extend"])
async def test_settling_late_at_any_sidecar_shows_life(fleet, sidecar, other, monkeypatch, verb, is_replaced):
    monkeypatch.setattr(timing, "HOLD_SECONDS", 3600)
    await sidecar.subscribe(ack_timeout="1m", backoff={"initial": "1h"})
    await sidecar.publish_many(2)

    async with sidecar.stream(PATH) as stream:
        late = (await stream.next())["data"]
        await fleet.advance("61s")
        await sidecar.until_status(in_flight=0, backlog=2)
        if is_replaced:
            await other.take()

        assert (await other.settle(verb, late)).status == (409 if is_replaced else 200)

        assert (await asyncio.wait_for(stream.next(), 8))["data"]["event"]["id"] == "e1"


async def test_extending_another_delivery_shows_life(fleet, sidecar, other, monkeypatch):
    monkeypatch.setattr(timing, "HOLD_SECONDS", 3600)
    await sidecar.subscribe(ack_timeout="1m")
    await sidecar.publish_many(2)

    async with sidecar.stream(PATH, max=2) as stream:
        _, slow = [(await stream.next())["data"] for _ in range(2)]
        (await other.settle("extend", slow, {"ttl": "10m"})).ok()
        await fleet.advance("61s")
        await sidecar.until_status(in_flight=1, backlog=1)

        (await other.settle("extend", slow)).ok()

        assert (await asyncio.wait_for(stream.next(), 8))["data"]["attempt"] == 2


async def test_giving_an_event_up_is_not_taken_for_silence(sidecar, other):
    await sidecar.subscribe(ack_timeout=0.9)
    await sidecar.publish_many(2)

    async with sidecar.stream(PATH) as stream:
        await other.nack((await stream.next())["data"], outcome="dead")

        assert (await asyncio.wait_for(stream.next(), 8))["data"]["event"]["id"] == "e1"


async def test_what_a_closed_stream_had_not_begun_to_send_costs_no_attempt(sidecar):
    await sidecar.subscribe()
    for number in range(30):
        await sidecar.publish(id=f"e{number}", data="x" * 400_000)

    reader, writer = await asyncio.open_connection(*sidecar.daemon.address)
    writer.write(f"GET {PATH}?max=30 HTTP/1.1\r\nHost: localhost\r\n\r\n".encode())
    await reader.readuntil(b"event: delivery")
    writer.transport.abort()

    await sidecar.until_status(in_flight=0)
    assert (await sidecar.next(max=30))[-1]["attempt"] == 1


async def test_a_stream_needs_its_subscription(sidecar, other):
    (await sidecar.get(PATH)).problem(404, "not_found")
    await sidecar.subscribe()

    async with sidecar.stream(PATH) as stream:
        (await other.delete("/v1/subscriptions/work")).ok()

        last = await asyncio.wait_for(stream.next(), 8)
        assert (last["event"], last["data"]["code"]) == ("error", "not_found")
        assert await stream.next() is None


async def test_hanging_up_after_an_ack_costs_the_next_event_no_attempt(sidecar, monkeypatch):
    monkeypatch.setattr(timing, "ACK_CROSSING_SECONDS", 30)
    await sidecar.subscribe(max_attempts=1)
    await sidecar.publish_many(2)

    async with sidecar.stream(PATH) as stream:
        await sidecar.ack((await stream.next())["data"])
        await sidecar.until_status(backlog=0, in_flight=1)

    assert (await sidecar.take())["attempt"] == 1
