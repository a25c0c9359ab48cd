"""Recorded calls through kills, and through the loss of a backend."""

import asyncio

import aiohttp
import pytest
from aiohttp import web

from sidecar.providers.proxy import recorded_call
from tests.core.journal.calls import lose_redis
from tests.harness import faults
from tests.harness.waiting import eventually
from tests.providers.proxy.recorded import ask, ask_all, count_calls, path
from tests.providers.proxy.rig import providers
from tests.providers.proxy.standin import sse
from tests.work.steps.calls import again, one


async def test_a_sidecar_that_is_killed_in_mid_call_costs_that_call_alone(rig):
    doomed = await rig.fleet.spawn("doomed", providers=providers(rig.upstream, budget=None))
    survivor = await rig.start()
    count_calls(rig.upstream)
    delivery = await one(doomed, ack_timeout="1m")
    assert await ask_all(doomed, delivery, *"abcdef") == [1, 2, 3, 4, 5, 6]
    rig.upstream.stalls(*sse({"choices": []}))
    async with doomed.session.post(doomed.url + path(delivery), json={"model": "m", "input": "g"}) as reply:
        await reply.content.readany()
        doomed.kill()
        with pytest.raises(aiohttp.ClientPayloadError):
            await reply.read()

    count_calls(rig.upstream)
    await rig.fleet.advance("2m")
    await rig.fleet.advance("1m")
    assert await ask_all(survivor, await survivor.take(), *"abcdefg") == [-1, -2, -3, -4, -5, -6, 8]


async def test_recordings_outlive_redis_with_the_journal_and_a_lost_body_is_asked_for_again(own_rig):
    sidecar, fleet = await own_rig.start(sidecar={"durability": "journal"}), own_rig.fleet
    count_calls(own_rig.upstream)
    delivery = await one(sidecar)
    assert await ask_all(sidecar, delivery, "a", "a", "b") == [1, 2, 3]
    await lose_redis(fleet, sidecar)
    delivery = await again(sidecar, delivery)
    assert await ask_all(sidecar, delivery, "a", "a", "b") == [-1, -2, 4]

    async with fleet.jetstream() as jetstream:
        await jetstream.delete_msg(fleet.namespace.stream("blobs"), 1)
    for answers in ([-2, 5], [-2, -5]):
        delivery = await again(sidecar, delivery, forget="none")
        assert await ask_all(sidecar, delivery, "a", "a") == answers


@pytest.mark.parametrize("backend", ["redis", "nats"])
async def test_a_reply_that_comes_during_an_outage_is_passed_on_and_recorded_later(own_rig, backend, monkeypatch):
    monkeypatch.setattr(recorded_call, "PATIENCE_SECONDS", 0.3)
    sidecar, upstream, go_on = await own_rig.start(None, budget=None), own_rig.upstream, asyncio.Event()
    server = getattr(own_rig.fleet, backend)
    count_calls(upstream)
    delivery = await one(sidecar, ack_timeout="5m")
    await ask(sidecar, delivery, "a")
    delivery = await again(sidecar, delivery, forget="none")

    async def late(request):
        await go_on.wait()
        return web.json_response({"n": 2})

    upstream.handler = late
    call = asyncio.create_task(sidecar.post(path(delivery), {"model": "m", "input": "b"}))
    await eventually(lambda: len(upstream.seen) == 2)
    server.kill()
    go_on.set()
    reply = await call
    assert (reply.ok(), reply.headers["Sidecar-Not-Recorded"]) == ({"n": 2}, "backend_unavailable")
    (await sidecar.post(path(delivery), {"model": "m", "input": "a"})).problem(503, "backend_unavailable")

    await faults.start(server)
    await faults.back_in_service(sidecar)
    await faults.until_audited(own_rig.fleet, "call.recorded", 2)
    assert await ask_all(sidecar, await again(sidecar, delivery, forget="none"), "a", "b") == [-1, -2]
    assert len(upstream.seen) == 2


async def test_a_reply_for_which_there_is_no_room_is_passed_on_and_says_so(rig):
    sidecar = await rig.start()
    count_calls(rig.upstream)
    delivery = await one(sidecar)
    await ask(sidecar, delivery, "a")
    await faults.reconfigure_stream(rig.fleet, "blobs", max_bytes=10_000)
    rig.upstream.answers(200, "x" * 20_000)

    async def is_refused():
        reply = await sidecar.post(path(delivery), {})
        assert reply.ok() == "x" * 20_000
        return reply.headers.get("Sidecar-Not-Recorded") == "storage_full"

    await eventually(is_refused)
    assert await ask(sidecar, await again(sidecar, delivery), "a") == -1
