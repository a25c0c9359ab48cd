import asyncio

import pytest
from aiohttp import web
from aiohttp.test_utils import TestServer

from tests.harness.waiting import eventually


@pytest.mark.durability("redis")  # a journal adds a line to the log
async def test_an_idle_sidecar_exits_0_and_its_log_is_json(fleet):
    sidecar = await fleet.spawn('a"b', namespce="x", drain_timeout="1h", fresh=True)

    sidecar.terminate()

    assert await sidecar.exit_code() == 0
    lines = sidecar.logs()
    assert [line["message"].partition(";")[0] for line in lines[1:]] == [
        "started",
        "dispatch is open",
        "draining",
        "stopped",
    ]
    assert (lines[0]["level"], lines[0]["agent"]) == ("warning", 'a"b')
    assert "SIDECAR_NAMESPACE" in lines[0]["message"]


async def test_a_draining_sidecar_ends_waits_and_dispatches_nothing_but_serves_the_rest(fleet, other):
    sidecar = await fleet.spawn(drain_timeout="1h", fresh=True)
    await sidecar.subscribe()
    await sidecar.publish_many(2)
    here, elsewhere = await sidecar.next(max=2)
    waits = [sidecar.post("/v1/subscriptions/work/next", wait=50), sidecar.get("/v1/events", after="now", wait=50)]
    waiting = asyncio.gather(*waits)
    async with sidecar.stream("/v1/events", after="now") as follower:
        await sidecar.next(wait=0.2)

        sidecar.terminate()

        assert await asyncio.wait_for(follower.next(), 10) is None
    taken, read = await asyncio.wait_for(waiting, 10)
    assert (taken.ok()["deliveries"], read.ok()["events"]) == ([], [])
    assert "shutting down" in await sidecar.until_closed()
    await sidecar.publish(id="late")
    refusal = await sidecar.post("/v1/subscriptions/work/next")
    assert (refusal.json["code"], refusal.headers["Retry-After"]) == ("draining", "1")
    assert (await sidecar.settle("ack", here, {"emit": [{"type": "out"}]}, next=5)).ok()["deliveries"] == []
    assert sidecar.process.poll() is None

    await other.ack(elsewhere)

    assert await sidecar.exit_code() == 0
    assert await other.work_off() == ["late"]


async def test_a_polled_delivery_outlasts_the_drain_and_runs_out_at_no_cost(fleet, other):
    sidecar = await fleet.spawn(drain_timeout=0.3, fresh=True)
    await sidecar.subscribe(max_attempts=1)
    await sidecar.publish_many(2)
    finished, abandoned = await sidecar.next(max=2)

    sidecar.terminate()

    assert await sidecar.exit_code() == 0
    assert await other.next() == []
    assert (await other.ack(finished))["duplicate"] is False
    (await other.settle("extend", abandoned, {"ttl": "1ms"})).ok()
    again = await other.take()
    assert (again["event"]["id"], again["attempt"]) == ("e1", 1)


async def test_streamed_and_called_back_deliveries_go_back_at_no_cost(fleet, other):
    called = []

    async def never_answer(request):
        called.append(await request.json())
        await asyncio.Future()

    app = web.Application()
    app.router.add_post("/", never_answer)
    async with TestServer(app, host="127.0.0.1") as agent:
        sidecar = await fleet.spawn(drain_timeout=0.3, fresh=True)
        await sidecar.subscribe("streamed", max_attempts=1)
        await sidecar.subscribe("called", max_attempts=1, callback={"url": str(agent.make_url("/"))})
        await sidecar.publish()
        async with sidecar.stream("/v1/subscriptions/streamed/stream") as stream:
            await stream.next()
            await eventually(lambda: called)

            sidecar.terminate()

            assert await sidecar.exit_code() == 0

    for name in ("streamed", "called"):
        assert [delivery["attempt"] for delivery in await other.next(name)] == [1]


async def test_a_second_signal_cuts_the_drain_short(fleet):
    sidecar = await fleet.spawn(drain_timeout="1h", fresh=True)
    await sidecar.subscribe()
    await sidecar.publish()
    await sidecar.take()
    sidecar.terminate()
    await sidecar.until_closed("shutting down")

    sidecar.terminate()

    assert await sidecar.exit_code() == 0


async def test_a_sidecar_that_never_reached_its_backends_exits_0(fleet):
    sidecar = await fleet.spawn(ready=False, nats_url="nats://127.0.0.1:1", redis_url="redis://127.0.0.1:1", fresh=True)
    await sidecar.until_closed("cannot be reached")

    sidecar.terminate()

    assert await sidecar.exit_code() == 0


async def test_the_drain_waits_for_a_claim_that_lapsed_and_was_taken_up_again(fleet):
    sidecar = await fleet.spawn(drain_timeout="1h", fresh=True)
    await sidecar.subscribe()
    await sidecar.publish()
    (delivery,) = await sidecar.next(ttl="10ms")
    await sidecar.until_status(in_flight=0)
    (await sidecar.settle("extend", delivery)).ok()

    sidecar.terminate()

    await sidecar.until_closed("shutting down")
    assert sidecar.logs()[-1]["unsettled"] == 1
    await sidecar.ack(delivery)
    assert await sidecar.exit_code() == 0
