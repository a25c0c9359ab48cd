import asyncio
import time
from itertools import count

import pytest

from tests.harness.faults import until_audited
from tests.harness.waiting import eventually
from tests.messaging.queues.flow.steps import append_unadmitted, ids, publish, waiting_take, work_off


async def test_a_crowd_gets_the_last_of_each_type_and_subject_after_the_period(crowd):
    arrived = {}

    async def handle(delivery):
        arrived[delivery["event"]["id"]] = time.time()
        return "ack"

    kinds = [{"subject": "a"}, {"subject": "b"}, {"subject": "a", "type": "job.other"}, {}]
    async with crowd.working(handle, debounce=0.3):
        began = time.time()
        await publish(crowd.sidecar, *({"id": str(n), **kind} for n, kind in enumerate(kinds * 3)))
        await crowd.sidecar.until_status(backlog=0, in_flight=0)
    assert set(arrived) == {"8", "9", "10", "11"}
    assert min(arrived.values()) > began + 0.299


async def test_of_concurrent_events_the_highest_sequence_stays(fleet, sidecar, other):
    await sidecar.subscribe(debounce="1h")
    receipts = await asyncio.gather(*(publisher.publish(subject="a") for publisher in [sidecar, other] * 15))
    await sidecar.until_status(backlog=1)
    assert await sidecar.next() == []

    await sidecar.subscribe(debounce=0.01)
    assert await work_off(sidecar, 1) == [max(receipts, key=lambda it: it["sequence"])["id"]]
    assert len(await until_audited(fleet, "event.debounced", 29)) == 29


async def test_an_event_that_is_admitted_late_does_not_replace_a_later_one(fleet, sidecar):
    await sidecar.subscribe(debounce="1h")
    await append_unadmitted(fleet, id="missed", subject="a")
    await sidecar.publish(id="last", subject="a")
    await until_audited(fleet, "event.debounced")

    await sidecar.subscribe()
    assert await work_off(sidecar, 1) == ["last"]


async def test_a_burst_that_never_ends_is_cut_after_ten_periods(sidecar):
    await sidecar.subscribe(debounce=0.1)
    spans = []
    for number in count():
        before = time.time()
        await sidecar.publish(id=str(number), subject="a")
        spans.append((before, time.time()))
        if before > spans[0][1] + 1.2:
            break

    survivor = int(ids([await sidecar.take()])[0])
    assert spans[survivor][0] <= spans[0][1] + 1.001


async def test_an_event_that_has_been_dispatched_is_not_replaced(sidecar):
    await sidecar.subscribe()
    await sidecar.subscribe(debounce=0.01)
    await sidecar.publish(id="begun", subject="a")
    await sidecar.nack(await sidecar.take(), delay=0)

    await sidecar.subscribe(debounce="1h")
    await sidecar.publish(id="next", subject="a")
    delivery = await sidecar.take()
    assert ids([delivery]) == ["begun"]
    await sidecar.nack(delivery, outcome="dead")
    (await sidecar.post("/v1/dead/retry", {"subscription": "work"})).ok()
    assert await sidecar.work_off() == ["begun"]
    assert (await sidecar.status())["backlog"] == 1


async def test_a_back_fill_collapses_only_what_was_close_together(sidecar):
    await sidecar.publish_many(2, subject="a")
    published = time.time()
    await eventually(lambda: time.time() > published + 0.6)
    await sidecar.publish_many(2, prefix="f", subject="a")

    await sidecar.subscribe(debounce=0.5)
    assert await work_off(sidecar, 2) == ["e1", "f1"]


async def test_a_burst_that_spans_pages_of_a_back_fill_is_still_one(sidecar, other):
    await sidecar.publish_many(499, type="job.other")
    await sidecar.publish_many(2, prefix="f")
    await sidecar.publish_many(499, type="job.other", prefix="g")
    published = time.time()
    await eventually(lambda: time.time() > published + 0.6)

    async def first_of_the_burst():
        await other.until_status()
        while True:
            for id in ids(await other.next(max=500, wait=10)):
                if id.startswith("f"):
                    return id

    taking = asyncio.create_task(first_of_the_burst())
    await sidecar.subscribe(debounce=0.5)
    assert await taking == "f1"


@pytest.mark.parametrize("period", [0.05, None])
async def test_a_shorter_period_frees_what_waits_but_not_from_its_notbefore(sidecar, other, period):
    await sidecar.subscribe(debounce="1h")
    await publish(sidecar, {"id": "later", "subject": "a", "notbefore": "1h"}, {"id": "held", "subject": "b"})
    taking = await waiting_take(other)

    await sidecar.subscribe(debounce=period)
    assert ids([await taking]) == ["held"]
    assert await sidecar.next() == []


async def test_within_an_order_the_last_keeps_its_own_place(sidecar):
    await sidecar.subscribe(debounce=0.2, order="subject")
    await publish(sidecar, *({"id": id, "type": f"job.{id[0]}", "subject": "a"} for id in ("x1", "y1", "x2")))
    assert await work_off(sidecar, 2) == ["y1", "x2"]
