"""Work that waits does not keep the log from being trimmed."""

import pytest

from tests.core.faults.test_trimming import QUICK, until_trimmed_to, upkeeps_pass
from tests.harness.faults import back_in_service, flush_redis, reconfigure_stream, recover, stream_state, until_flushed
from tests.harness.waiting import eventually
from tests.messaging.artifacts.steps import download, outlast_retention, upload
from tests.work.jobs import calls
from tests.work.jobs.provider import standing_in


async def trimming(fleet, **settings):
    sidecar = await fleet.start(**QUICK, **settings)
    await reconfigure_stream(fleet, "log", duplicate_window=10**9)
    return sidecar


async def until_trimmed(fleet, sidecar):
    """Past all that has been published so far."""
    await sidecar.publish("other.filler")
    await until_trimmed_to(fleet, (await stream_state(fleet)).last_seq)


async def until_no_copies(fleet):
    async def is_empty():
        await fleet.advance("61s")
        return (await stream_state(fleet, "blobs")).messages == 0

    await eventually(is_empty, interval=0.2)


async def test_far_events_outlive_the_log_and_are_dispatched_as_they_were(fleet):
    sidecar = await trimming(fleet)
    await sidecar.subscribe()
    await sidecar.subscribe("second")
    ids = await sidecar.publish_many(150, notbefore="30d", data={"text": "é" * 5000})
    await until_trimmed(fleet, sidecar)
    assert (await sidecar.status())["backlog"] == 150

    await fleet.advance("30d")
    other = await fleet.start("without-a-cache")
    for name in ("work", "second"):
        taken = []
        while len(taken) < 150:
            taken += await other.next(name, max=50, wait=5)
            for delivery in taken[-50:]:
                await other.ack(delivery)
        assert [it["event"]["id"] for it in taken] == ids
        assert [int(it["event"]["sequence"]) for it in taken] == list(range(1, 151))
        assert all(it["event"]["data"] == {"text": "é" * 5000} for it in taken)
    await until_no_copies(fleet)


async def test_the_format_stays_while_the_retention_keeps_the_event_anyway(fleet):
    sidecar = await fleet.start(tick=0.1)
    await sidecar.subscribe()
    await sidecar.publish(notbefore="30d")
    await sidecar.publish("other.filler")
    await upkeeps_pass(fleet, 2)
    assert "offload" not in (await sidecar.get("/v1/namespace")).ok()["features"]


async def test_a_backlog_behind_waiting_work_still_holds_the_log(fleet):
    sidecar = await trimming(fleet)
    await sidecar.subscribe()
    await sidecar.publish(notbefore="30d")
    await sidecar.publish()
    await sidecar.publish("other.filler")
    await until_trimmed_to(fleet, 2)
    await upkeeps_pass(fleet, 2)
    assert (await stream_state(fleet)).first_seq == 2


async def test_an_order_is_kept_through_the_move_and_a_change_of_the_order(fleet):
    sidecar = await trimming(fleet)
    await sidecar.subscribe(order="subject")
    await sidecar.publish(id="first", subject="a", notbefore="30d")
    behind = await sidecar.publish_many(450, subject="a")
    await until_trimmed(fleet, sidecar)
    await sidecar.publish(id="last", subject="b")
    await sidecar.subscribe(order="strict")
    assert await sidecar.next() == []

    await fleet.advance("30d")
    taken = []
    for _ in range(452):
        taken.append((delivery := await sidecar.take())["event"]["id"])
        await sidecar.ack(delivery)
    assert taken == ["first", *behind, "last"]


async def test_a_delivery_that_is_parked_on_a_job_holds_no_part_of_the_log(fleet):
    async with standing_in() as provider:
        sidecar = await calls.start(fleet, provider, **QUICK)
        await reconfigure_stream(fleet, "log", duplicate_window=10**9)
        await sidecar.subscribe()
        await sidecar.publish()
        await sidecar.ack(await sidecar.take(), job={"provider": "openai", "id": "j"})
        await until_trimmed(fleet, sidecar)
        assert (await sidecar.status())["parked"] == 1

        (await calls.hook(sidecar, calls.ended("j"))).ok()
        await sidecar.until_status(parked=0, backlog=0)
        await until_no_copies(fleet)


async def test_its_dead_letter_has_the_event_and_its_artifact_is_kept(fleet):
    sidecar = await trimming(fleet, artifact_retention=1)
    await sidecar.subscribe()
    link = await upload(sidecar, b"attachment")
    await sidecar.publish(notbefore="1h", artifacts=[link["uri"]], data="kept")
    await until_trimmed(fleet, sidecar)
    await outlast_retention(sidecar)

    await fleet.advance("1h")
    delivery = await sidecar.take()
    assert await download(sidecar, delivery["artifacts"][0]) == b"attachment"
    await sidecar.nack(delivery, outcome="dead")
    await until_no_copies(fleet)
    (letter,) = await sidecar.dead()
    assert letter["event"]["data"] == "kept"


async def test_the_copies_go_with_their_subscription(fleet):
    sidecar = await trimming(fleet)
    await sidecar.subscribe()
    await sidecar.publish_many(250, notbefore="30d")
    await until_trimmed(fleet, sidecar)
    assert (await stream_state(fleet, "blobs")).messages == 250
    (await sidecar.delete("/v1/subscriptions/work")).ok()
    await until_no_copies(fleet)


@pytest.mark.parametrize("durability", ["redis", "journal"])
async def test_a_lost_redis_does_not_lose_an_event_that_the_log_no_longer_has(own_fleet, durability):
    sidecar = await trimming(own_fleet, durability=durability)
    await sidecar.subscribe()
    await sidecar.publish(id="far", notbefore="30d", data="kept")
    await until_trimmed(own_fleet, sidecar)
    await until_flushed(own_fleet)

    await flush_redis(own_fleet)
    if durability == "redis":
        await recover(sidecar)
    else:
        await back_in_service(sidecar)
        await eventually(lambda: sidecar.events(types="sidecar.store.rebuilt"))
    assert await sidecar.next() == []
    await own_fleet.advance("30d")
    event = (await sidecar.take())["event"]
    assert (event["id"], event["data"]) == ("far", "kept")


async def test_a_blob_that_no_script_has_kept_is_swept(fleet):
    sidecar = await trimming(fleet)
    await sidecar.subscribe()
    await sidecar.publish(notbefore="30d", data="kept")
    await until_trimmed(fleet, sidecar)
    await sidecar.daemon.kernel.blobs.put(b"x" * 600_000)

    async def is_swept():
        await fleet.advance("61m")
        return (await stream_state(fleet, "blobs")).messages == 1

    await eventually(is_swept, interval=0.2)
    await fleet.advance("30d")
    assert (await (await fleet.start("second")).take())["event"]["data"] == "kept"
