"""A lone event is claimed by its admit, for a caller who waits on a socket."""

import asyncio

import pytest

from sidecar.messaging.queues.dispatching import Dispatcher
from tests.harness.relay import Relay
from tests.harness.sockets import Socket
from tests.harness.waiting import eventually
from tests.messaging.transports.test_socket import NEXT, ask, call, take
from tests.work.runs.graphs import show, submit, task

pytestmark = pytest.mark.transport("http")


async def until_unregistered(fleet):
    async with fleet.redis_client() as redis:

        async def is_so():
            return not await redis.exists(fleet.key("waiter:work"))

        await eventually(is_so)


async def until_asleep(sidecar):
    takers = sidecar.daemon.services[Dispatcher]._early._takers
    await eventually(lambda: any(it.asleep and not it.asleep.done() for it in takers.get("work", ())))


async def test_the_waiters_sidecar_need_not_ask_redis_and_the_claim_is_its_agents(fleet, other, patient):
    await other.subscribe()
    async with Relay(fleet.redis) as relay:
        consumer = await fleet.start("consumer", redis_url=relay.url)
        socket = await Socket.open(consumer)
        taking = asyncio.create_task(take(socket, "wait=20"))
        await until_asleep(consumer)
        trap = relay.trap(b"EVALSHA")

        await other.publish(data="Hello")

        (delivery,) = await taking
        trap.release()
        assert (delivery["attempt"], delivery["event"]["data"]) == (1, "Hello")
        (record,) = await eventually(lambda: fleet.audit("delivery.dispatched"))
        assert (record["agent"], record.get("holder")) == ("consumer", None)

        taking = asyncio.create_task(ask(socket, "POST", f"/v1/deliveries/{delivery['id']}/ack?next=20"))
        await until_asleep(consumer)
        await submit(consumer, {"draft": task()})
        await taking
        assert (await show(other))["tasks"]["draft"]["agent"] == "consumer"
        await socket.connection.close()
        assert (await other.take())["event"]["task"] == "draft"
        await consumer.stop()


async def test_one_whose_message_is_lost_comes_back_in_seconds_at_no_cost(fleet, sidecar, other, monkeypatch):
    await other.subscribe(max_attempts=1)
    monkeypatch.setitem(sidecar.daemon.kernel.signals._handlers, "early_claim", [])
    socket = await Socket.open(sidecar)
    taking = asyncio.create_task(take(socket, "wait=30"))
    await until_asleep(sidecar)

    await other.publish()
    await other.until_status(in_flight=1)
    for _ in ("the hold", "its grace"):
        await fleet.advance("3.1s")

    (delivery,) = await taking
    assert delivery["attempt"] == 1
    assert len(await eventually(lambda: fleet.audit("delivery.expired"))) == 1


async def test_nothing_stays_claimed_for_a_caller_who_has_left(fleet, sidecar, other):
    await other.subscribe()
    socket = await Socket.open(sidecar)
    await socket.send(call(1, "POST", f"{NEXT}?wait=60"))
    await until_asleep(sidecar)
    await socket.send({"id": 1, "cancel": True})
    await until_unregistered(fleet)

    await socket.send(call(2, "POST", f"{NEXT}?wait=60"))
    await until_asleep(sidecar)
    sidecar.daemon.services[Dispatcher]._early.registered.clear()  # as if the admit came before its word to Redis
    await socket.send({"id": 2, "cancel": True})
    await ask(socket, "GET", "/livez")
    await other.publish()

    assert (await other.take())["attempt"] == 1
    await eventually(lambda: fleet.audit("delivery.released"))


async def test_a_waiter_that_a_rollback_brings_back_gives_no_delivery_id_twice(fleet, sidecar):
    await sidecar.subscribe()
    socket = await Socket.open(sidecar)
    ids, keys = set(), [fleet.key("waiter:work"), fleet.key("backup")]
    for source, target in (keys, reversed(keys)):
        taking = asyncio.create_task(take(socket, "wait=30"))
        await until_asleep(sidecar)
        assert await fleet.write("COPY", source, target, "REPLACE")
        await sidecar.publish()
        (delivery,) = await taking
        ids.add(delivery["id"])
    assert len(ids) == 2
