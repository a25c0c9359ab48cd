import time
from datetime import UTC, datetime

from tests.messaging.queues.flow.steps import ids, publish, work_off


async def test_a_crowd_gets_an_event_no_earlier_than_its_time_or_duration(crowd):
    arrived = {}

    async def handle(delivery):
        arrived[delivery["event"]["id"]] = time.time()
        return "ack"

    async with crowd.working(handle):
        began = time.time()
        moment = datetime.fromtimestamp(began + 0.3, UTC).isoformat()
        await publish(crowd.sidecar, *({"notbefore": it} for it in (0.3, "0.3", "300ms", moment)))
        await crowd.sidecar.until_status(backlog=0, in_flight=0)
    assert len(arrived) == 4
    assert min(arrived.values()) > began + 0.299


async def test_a_delayed_event_is_backlog_and_holds_up_only_its_own_order(sidecar):
    await sidecar.subscribe()
    await sidecar.subscribe("ordered", order="subject")
    await publish(
        sidecar,
        {"id": "far", "subject": "a", "notbefore": "9999-01-01T00:00:00Z", "priority": 9},
        {"id": "behind", "subject": "a"},
        {"id": "past", "subject": "b", "notbefore": "1960-01-01T00:00:00+02:00"},
    )
    assert await sidecar.work_off() == ["behind", "past"]
    assert await sidecar.work_off("ordered") == ["past"]
    assert (await sidecar.status())["backlog"] == 1


async def test_binary_mode_emits_a_back_fill_and_a_new_order_all_keep_it(sidecar):
    await sidecar.subscribe()
    await sidecar.publish(id="cause")
    await sidecar.ack(await sidecar.take(), emit=[{"type": "job.ready", "notbefore": "1h"}])
    headers = {"ce-specversion": "1.0", "ce-type": "job.ready", "ce-notbefore": "1h"}
    (await sidecar.post("/v1/events", b"{}", headers=headers)).ok(202)

    await sidecar.subscribe(order="subject")
    assert await sidecar.next() == []
    await sidecar.subscribe("late")
    await sidecar.until_status("late", backlog=3)
    assert ids(await sidecar.next("late", max=10)) == ["cause"]


async def test_many_that_are_due_at_once_are_all_dispatched(sidecar, other):
    await sidecar.subscribe()
    published = await sidecar.publish_many(500, notbefore=0.3)
    assert sorted(await work_off(other, 500)) == sorted(published)
