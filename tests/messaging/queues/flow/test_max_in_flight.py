import asyncio

from tests.harness.waiting import eventually
from tests.messaging.queues.flow.steps import expire, ids, waiting_take


async def test_a_crowd_reaches_the_limit_and_never_passes_it(crowd):
    running, counts, go = set(), [], asyncio.Event()

    async def handle(delivery):
        running.add(delivery["id"])
        counts.append(len(running))
        await go.wait()
        counts.append((await crowd.sidecar.status())["in_flight"])
        running.remove(delivery["id"])
        return "retry" if delivery["attempt"] == 1 else "ack"

    async with crowd.working(handle, max_in_flight=3):
        await crowd.sidecar.publish_many(25)
        await eventually(lambda: len(running) == 3)
        await crowd.sidecar.until_status(backlog=22, held_by="max_in_flight")
        go.set()
        await crowd.sidecar.until_status(backlog=0, in_flight=0, dead=0, held_by=None)
    assert max(counts) == 3


async def test_an_event_that_waits_for_its_retry_does_not_count(sidecar, other):
    await sidecar.subscribe(max_in_flight=1)
    await sidecar.publish_many(2)
    (first,) = await sidecar.next(max=5)
    taking = await waiting_take(other)

    await sidecar.nack(first, delay="1h")
    assert ids([await taking]) == ["e1"]


async def test_a_new_limit_applies_at_once(sidecar, other):
    await sidecar.subscribe(max_in_flight=1)
    await sidecar.publish_many(3)
    first = await sidecar.take()
    taking = await waiting_take(other)
    await sidecar.subscribe(max_in_flight=2)
    await taking

    await sidecar.subscribe(max_in_flight=1)
    assert await sidecar.next() == []
    await sidecar.ack(first)
    assert await sidecar.next() == []


async def test_an_expired_delivery_cannot_be_extended_once_its_room_is_taken(sidecar):
    await sidecar.subscribe(max_in_flight=1)
    await sidecar.publish()
    expired = await sidecar.take()
    await sidecar.publish(id="urgent", priority=9)
    await expire(sidecar, expired)
    assert ids([await sidecar.take()]) == ["urgent"]

    (await sidecar.settle("extend", expired)).problem(409, "delivery_lost")
