import asyncio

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


async def test_the_ack_timeout_holds_on_a_stream_too(sidecar):
    await sidecar.subscribe(ack_timeout=0.3)
    await sidecar.publish()

    async with sidecar.stream(PATH) as stream:
        assert [(await stream.next())["data"]["attempt"] for _ in range(2)] == [1, 2]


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
