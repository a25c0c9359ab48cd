"""What a sidecar keeps. The garbage collector runs seldom, so whatever is in a cycle stays for long."""

import asyncio
import gc
import tracemalloc
from collections import Counter

import aiohttp
import orjson
import pytest
from aiohttp import web

from sidecar.core.log.recent import Recent
from sidecar.work.state.cache import Cache, Cached
from tests.harness.sockets import Socket
from tests.harness.waiting import eventually
from tests.messaging.budgets.calls import define
from tests.providers.proxy.recorded import path
from tests.providers.proxy.rig import providers
from tests.providers.proxy.standin import StandIn
from tests.work.output.said import a_task, say, to_the_end

MIB = 2**20
# These hold bodies, or what does.
OF_ONE_CALL = {
    "sidecar.api.http.sse.EventStream",
    "sidecar.api.socket.connection.Connection",
    "sidecar.providers.proxy.call.Call",
    "sidecar.providers.proxy.delivery.UnderDelivery",
    "sidecar.providers.proxy.recorded_call.RecordedCall",
    "sidecar.providers.proxy.upload.Upload",
    "sidecar.providers.proxy.upstream.Exchange",
    "sidecar.work.output.tails.Tail",
}


def in_memory():
    kinds = Counter(map(type, gc.get_objects()))
    return Counter({name: kinds[it] for it in kinds if (name := f"{it.__module__}.{it.__name__}") in OF_ONE_CALL})


@pytest.fixture
def no_collections():
    gc.collect()
    gc.disable()
    yield
    gc.enable()


async def test_nothing_of_an_ended_call_waits_for_the_garbage_collector(fleet, patient, no_collections):
    before, during = in_memory(), set()

    async def large(_):
        during.update(in_memory() - before)
        await asyncio.sleep(0.15)  # long enough for its delivery to be watched
        return web.json_response({"text": "x" * MIB})

    async with StandIn() as upstream:
        sidecar = await fleet.start(providers=providers(upstream))
        await define(sidecar, requests=5)
        delivery = await a_task(sidecar)
        plain, body = "/v1/proxy/openai/v1/chat/completions", {"model": "m", "input": "x" * 100_000}

        upstream.handler = large
        for where in (plain, path(delivery)):
            (await sidecar.post(where, body)).ok()

        upstream.hangs_up(after=b"HTTP/1.1 200 OK\r\nContent-Length: 9\r\n\r\nab")
        with pytest.raises(aiohttp.ClientPayloadError):
            await sidecar.post(plain, body)
        upstream.hangs_up()
        (await sidecar.post(path(delivery), {"model": "m"})).problem(502)
        job = {"Sidecar-Job": "true"}
        (await sidecar.post("/v1/proxy/replicate/v1/predictions", body, headers=job)).problem(502)
        (await sidecar.post(plain, body, headers={"Sidecar-Wait": "0"})).problem(429)
        async with sidecar.stream("/v1/runs/r/output") as stream:
            await say(sidecar, delivery, "word")
            await stream.next()
            socket = await Socket.open(sidecar)
            await socket.send([{"id": [], "method": "GET"}])
            assert (await socket.receive()).status == 400
            during.update(in_memory() - before)
            await socket.connection.close()
            await sidecar.ack(delivery)
            await to_the_end(stream)

        assert during == OF_ONE_CALL
        await eventually(lambda: not in_memory() - before)


def test_the_caches_take_no_more_memory_than_their_limits():
    recent, state = Recent(), Cache(MIB)
    for limit, add in (
        (4 * MIB, lambda number, body: recent.add(number, f"{number:032}", body)),
        (MIB, lambda number, body: state.put("space", f"key-{number}", Cached(body, number, 0.0, 0.0, None))),
    ):
        tracemalloc.start()
        try:
            for number in range(10_000):
                add(number, orjson.dumps({"value": "x" * 200}))
            taken, _ = tracemalloc.get_traced_memory()
        finally:
            tracemalloc.stop()
        assert 0.7 * limit < taken < 1.1 * limit
