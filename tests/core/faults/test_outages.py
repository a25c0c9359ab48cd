"""A backend is dead or frozen for a while, and comes back with its data."""

import asyncio
from contextlib import asynccontextmanager

import pytest

from tests.harness.faults import back_in_service, crash, frozen, in_time, insist, logged, start, unavailable
from tests.harness.waiting import eventually

EMIT = {"emit": [{"type": "result.made"}]}


@asynccontextmanager
async def away(server, how):
    if how == "frozen":
        with frozen(server):
            yield
    else:
        server.kill()
        yield
        await start(server)


@pytest.mark.parametrize("how", ["killed", "frozen"])
async def test_without_redis_calls_fail_promptly_and_have_no_late_effect(fleet, how):
    sidecar = await fleet.start()
    await sidecar.subscribe()
    await sidecar.publish_many(2)
    held = await sidecar.take()

    async with away(fleet.redis, how):
        calls = [
            sidecar.post("/v1/subscriptions/work/next", wait=30),
            sidecar.settle("ack", held, EMIT),
            sidecar.settle("nack", held),
            sidecar.settle("extend", held),
            sidecar.post("/v1/acks", [{"id": held["id"]}]),
            sidecar.put("/v1/subscriptions/new"),
            sidecar.get("/v1/subscriptions/work"),
            sidecar.get("/v1/dead"),
            sidecar.get("/v1/recovery"),
        ]
        await asyncio.gather(*map(unavailable, calls))
        await sidecar.until_closed("Redis")
        (await sidecar.get("/livez")).ok()
        (await sidecar.get("/startupz")).ok()

    await back_in_service(sidecar)
    assert (await sidecar.ack(held))["duplicate"] is False
    second = await sidecar.take()
    assert (second["event"]["id"], second["attempt"]) == ("e1", 1)
    assert await logged(sidecar) == ["e0", "e1"]


@pytest.mark.parametrize("verb", ["next", "ack"])
async def test_a_call_that_waited_in_a_frozen_redis_is_not_run_when_it_thaws(fleet, wires, verb):
    sidecar, other = await fleet.start(**wires.urls), await fleet.start()
    await sidecar.subscribe(max_attempts=1)
    await sidecar.publish_many(2)
    held = await sidecar.take()

    with frozen(fleet.redis):
        await unavailable(
            sidecar.post("/v1/subscriptions/work/next") if verb == "next" else sidecar.settle("ack", held)
        )
        wires.redis.block()  # so that the sidecar cannot undo anything
        await unavailable(other.get("/v1/subscriptions/work"))

    await back_in_service(other)
    await other.until_status(backlog=1, in_flight=1)
    assert (await other.take())["attempt"] == 1


@pytest.mark.parametrize("how", ["killed", "frozen"])
async def test_events_are_accepted_and_read_without_redis_and_queued_on_its_return(fleet, how):
    sidecar = await fleet.start()
    await sidecar.subscribe()

    async with away(fleet.redis, how):
        await in_time(sidecar.publish(id="a"))
        assert (await in_time(sidecar.publish(id="a")))["duplicate"]
        latecomer = await fleet.start(ready=False)
        (await insist(lambda: latecomer.post("/v1/events", {"type": "job.ready", "id": "b"}))).ok(202)
        assert await in_time(logged(latecomer)) == ["a", "b"]

    await sidecar.until_status(backlog=2, timeout=10)  # sooner than a tick
    assert await sidecar.work_off() == ["a", "b"]


@pytest.mark.parametrize("how", ["killed", "frozen"])
async def test_without_nats_calls_fail_promptly_and_cost_no_attempt(fleet, how):
    producer, sidecar = await fleet.start(), await fleet.start()
    await producer.subscribe(max_attempts=1)
    await producer.publish_many(3)
    emitting, plain = await sidecar.next(max=2)

    async with away(fleet.nats, how):
        calls = [
            sidecar.post("/v1/events", {"type": "other.thing"}),
            sidecar.post("/v1/subscriptions/work/next", wait=30),
            sidecar.settle("ack", emitting, EMIT),
            sidecar.get("/v1/events"),
            sidecar.put("/v1/subscriptions/new"),
            sidecar.get("/v1/recovery"),
        ]
        await asyncio.gather(*map(unavailable, calls))
        await sidecar.until_closed("NATS")
        (await sidecar.get("/livez")).ok()
        await in_time(sidecar.ack(plain))

    await back_in_service(sidecar)
    repeat = await sidecar.ack(emitting, **EMIT)
    assert await logged(sidecar, types="result.>") == repeat["emitted"]
    last = await sidecar.take()
    assert (last["event"]["id"], last["attempt"]) == ("e2", 1)


@pytest.mark.parametrize("backend", ["nats", "redis"])
async def test_more_than_the_sockets_hold_fails_promptly_and_leaves_no_connection_behind(fleet, wires, backend):
    sidecar = await fleet.start(**wires.urls)
    await sidecar.subscribe()
    await sidecar.publish()
    delivery = await sidecar.take()
    events = [{"type": "big.thing", "id": str(number), "data": "x" * 500_000} for number in range(12)]
    relay = getattr(wires, backend)

    def call():
        if backend == "nats":
            return sidecar.post("/v1/events", events)
        return sidecar.settle("ack", delivery, {"emit": events})

    with frozen(getattr(fleet, backend)):
        calling = asyncio.create_task(unavailable(call()))
        await eventually(lambda: relay.stalled or calling.done())
        await asyncio.gather(calling, unavailable(sidecar.put("/v1/subscriptions/new")))
        await eventually(lambda: relay.accepted > 1)

    (await insist(call)).ok()
    assert await logged(sidecar, types="big.>") == [event["id"] for event in events]
    await eventually(lambda: relay.open == 1)


@pytest.mark.parametrize("backend", ["nats", "redis"])
async def test_a_waiting_call_ends_with_503_when_a_backend_dies(fleet, wires, backend):
    sidecar = await fleet.start(**wires.urls)
    await sidecar.subscribe()
    listening = wires.nats.trap(f"SUB {fleet.namespace.subject('wake')}".encode())
    waiting = asyncio.create_task(sidecar.post("/v1/subscriptions/work/next", wait=50))
    await listening.sprung()
    listening.release()

    getattr(fleet, backend).kill()
    await unavailable(waiting)


@pytest.mark.parametrize("backend", ["nats", "redis"])
async def test_streams_resume_after_a_restart_without_gaps_or_repeats(fleet, backend):
    producer, sidecar = await fleet.start(), await fleet.start()
    await producer.subscribe()
    async with sidecar.stream("/v1/events") as log, sidecar.stream("/v1/subscriptions/work/stream", max=9) as work:
        for id in "abc":
            (await insist(lambda id=id: producer.post("/v1/events", {"type": "job.ready", "id": id}))).ok(202)
            async with asyncio.timeout(10):  # sooner than a tick
                assert (await log.next())["data"]["id"] == id
                delivery = (await work.next())["data"]
            assert (delivery["event"]["id"], delivery["attempt"]) == (id, 1)
            await crash(getattr(fleet, backend))
        await back_in_service(sidecar)
        await sidecar.until_status(in_flight=3, backlog=0)
