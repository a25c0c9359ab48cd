"""What becomes of the deliveries of a sidecar that is killed, or cut off for a while."""

import asyncio
import time

from aiohttp import web

from sidecar.core import timing
from tests.harness.faults import back_in_service, start
from tests.harness.waiting import eventually

TAKEOVER_SECONDS = 15


async def test_streamed_and_called_back_deliveries_move_on_while_polled_ones_stay_claimed(fleet, aiohttp_server):
    calls = asyncio.Queue()

    async def hang_on_first_attempt(request):
        delivery = await request.json()
        calls.put_nowait(delivery)
        if delivery["attempt"] == 1:
            await asyncio.Future()
        return web.json_response({})

    agent = web.Application()
    agent.router.add_post("/", hang_on_first_attempt)
    url = str((await aiohttp_server(agent)).make_url("/"))
    doomed = await fleet.spawn("worker")
    await doomed.subscribe("polled")
    await doomed.subscribe("streamed")
    await doomed.subscribe("called", callback={"url": url})
    await doomed.publish(id="e")
    polled, called = await doomed.take("polled"), await calls.get()
    async with doomed.stream("/v1/subscriptions/streamed/stream") as stream:
        streamed = (await stream.next())["data"]
        survivor = await fleet.start("worker")
        doomed.kill()

    async with asyncio.timeout(TAKEOVER_SECONDS):
        successors = [await survivor.take("streamed", wait=30), await calls.get()]
    for first, second in zip((streamed, called), successors, strict=True):
        assert (second["event"]["id"], second["attempt"]) == ("e", 2)
        assert second["fence"] > first["fence"]
        (await survivor.settle("ack", first)).problem(409, "delivery_lost")

    assert await survivor.next("polled") == []
    emitted = (await survivor.ack(polled, emit=[{"type": "result.made"}]))["emitted"]
    assert [event["id"] for event in await survivor.events(types="result.>")] == emitted


async def test_a_streamed_delivery_is_kept_through_a_redis_outage_longer_than_its_hold(fleet, monkeypatch):
    monkeypatch.setattr(timing, "HOLD_SECONDS", 4.5)
    monkeypatch.setattr(timing, "HOLD_RENEW_SECONDS", 1)
    sidecar, rival = await fleet.start(), await fleet.start()
    await sidecar.subscribe()
    await sidecar.publish()
    async with sidecar.stream("/v1/subscriptions/work/stream") as stream:
        delivery = (await stream.next())["data"]
        async with fleet.redis_client() as redis:
            ((_, held_until),) = await redis.zrange(fleet.key("claimed:work"), 0, 0, withscores=True)
        fleet.redis.kill()
        await eventually(lambda: time.time() * 1000 > held_until)
        await start(fleet.redis)
        await back_in_service(rival, sidecar)

        assert await rival.next(wait=1) == []
        await sidecar.ack(delivery)
