"""With `drop_oldest`, a store that nears its limit drops finished data, and nothing that is still needed."""

import json
import secrets
import time

import pytest

from sidecar.core.nats.audit_retention import expire_audit
from sidecar.core.nats.stream import Stream
from sidecar.ops.audit import service
from sidecar.ops.audit.trail import Trail
from tests.core.faults.test_full_stores import publish_until_refused
from tests.core.faults.test_trimming import upkeeps_pass
from tests.harness.faults import (
    flush_redis,
    logged,
    reconfigure_stream,
    recover,
    remaining,
    stream_state,
    until_flushed,
)
from tests.harness.waiting import eventually
from tests.messaging.artifacts.steps import download, subjects, upload
from tests.ops.audit.trails import add_block, problems, records, until_indexed, verdict

MIB = 2**20


async def until_dropped(fleet, role, beyond=1):
    async def state():
        found = await stream_state(fleet, role)
        return found.first_seq > beyond and found

    return await eventually(state, interval=0.05)


async def audit_config(fleet):
    async with fleet.jetstream() as jetstream:
        return (await jetstream.stream_info(fleet.namespace.stream("audit"))).config


async def test_the_log_drops_finished_events_up_to_the_first_that_a_queue_needs(fleet):
    await (await fleet.start(log_max_bytes=MIB, log_when_full="drop_oldest")).stop()
    sidecar = await fleet.start(tick=0.1)  # it takes the namespace's setting
    await reconfigure_stream(fleet, "log", duplicate_window=10**8)
    await sidecar.subscribe()
    ids = await sidecar.publish_many(44, data="x" * 20_000)
    first, second, held, *rest = await sidecar.next(max=44)
    for delivery in (first, second, *rest):
        await sidecar.ack(delivery)
    await until_dropped(fleet, "log", beyond=2)
    await upkeeps_pass(fleet, 2)
    assert await logged(sidecar) == ids[2:]

    await sidecar.ack(held)
    assert 0.67 * MIB < (await until_dropped(fleet, "log", beyond=3)).bytes <= 0.7 * MIB


@pytest.mark.parametrize("when_full", ["refuse", "drop_oldest"])
async def test_the_log_keeps_all_unless_told_to_drop_and_its_dedup_window_regardless(fleet, when_full):
    sidecar = await fleet.start(tick=0.1, log_max_bytes=MIB, log_when_full=when_full)
    if when_full == "refuse":
        await reconfigure_stream(fleet, "log", duplicate_window=10**8)
    accepted, _ = await publish_until_refused(sidecar, "x" * 100_000)
    await upkeeps_pass(fleet, 3)
    assert await logged(sidecar) == accepted
    _, detail = await publish_until_refused(sidecar, "x" * 100_000, "more")
    assert ("within the dedup window of 1d" in detail) == (when_full == "drop_oldest")


async def nearly_fill_the_trail(fleet):
    await until_flushed(fleet)
    await reconfigure_stream(fleet, "audit", max_bytes=int((await stream_state(fleet, "audit")).bytes / 0.95))


async def test_a_full_trail_drops_its_oldest_blocks_and_still_shows_tampering(fleet, monkeypatch):
    monkeypatch.setattr(service, "_CLOCK_SLACK_SECONDS", 0)
    sidecar = await fleet.start(tick=0.1, audit_when_full="drop_oldest")
    for number in range(90):
        await add_block(fleet, sidecar, f"e{number}")
        if number == 16:
            await until_indexed(fleet)
        if number == 40:
            await upkeeps_pass(fleet, 2)  # newer servers expire a quarter of a second more than was asked
    await until_indexed(fleet)
    before = await audit_config(fleet)
    await reconfigure_stream(fleet, "audit", max_bytes=(await stream_state(fleet, "audit")).bytes)
    await sidecar.publish(id="last")

    (record, *_) = await eventually(lambda: records(sidecar, event="last"))
    await until_dropped(fleet, "index")
    await upkeeps_pass(fleet, 2)
    found, after, state = await verdict(sidecar), await audit_config(fleet), await stream_state(fleet, "audit")
    assert (found["ok"], 1 < found["first_seq"] < 45, found["last_seq"] >= record["seq"]) == (True, True, True)
    assert "store.dropped" in [it["action"] for it in await records(sidecar)]
    assert (after.max_age, after.duplicate_window, after.deny_purge) == (before.max_age, before.duplicate_window, True)

    await reconfigure_stream(fleet, "audit", max_msgs=state.messages - 5, discard="old")
    assert await problems(sidecar) == [("missing", state.first_seq + 4)]


async def test_the_trail_keeps_the_acks_that_a_recovery_needs(own_fleet):
    fleet = own_fleet
    sidecar = await fleet.start(tick=0.1, audit_when_full="drop_oldest")
    for number in range(3):
        await add_block(fleet, sidecar, f"early{number}")
    await sidecar.subscribe(start="new")
    await upkeeps_pass(fleet, 6)  # the blocks of the 2 s before a needed one are kept too
    await sidecar.publish(id="held")
    await sidecar.take()
    for number in range(25):
        await add_block(fleet, sidecar, f"done{number}")
        await sidecar.work_off()
    await nearly_fill_the_trail(fleet)
    await sidecar.publish(id="open")
    await until_dropped(fleet, "audit")
    await upkeeps_pass(fleet, 3)
    assert await records(sidecar, event="held")

    await flush_redis(fleet)
    await recover(sidecar)
    assert await remaining(sidecar) == ["held", "open"]
    assert (await sidecar.get("/v1/stores")).ok()["stores"][1]["when_full"] == "drop_oldest"


async def test_a_drop_amid_a_verification_is_no_tampering(fleet, sidecar, monkeypatch):
    monkeypatch.setattr(service, "_CLOCK_SLACK_SECONDS", 0)
    for number in range(6):
        await add_block(fleet, sidecar, f"e{number}")
    began = time.time()
    await eventually(lambda: time.time() > began + 0.2)  # the shortest retention that NATS takes is 0.1 s
    kernel, messages = sidecar.daemon.kernel, Trail.messages
    moment = (await kernel.streams.audit.ask_leader(seq=4)).time

    async def after_a_drop(trail, positions):
        monkeypatch.setattr(Trail, "messages", messages)
        await expire_audit(kernel.streams.audit, moment, await kernel.copies.write_note("clock", b""))
        async for message in messages(trail, positions):
            yield message

    monkeypatch.setattr(Trail, "messages", after_a_drop)
    found = await verdict(sidecar)
    assert (found["ok"], found["blocks"] < 6) == (True, True)


async def test_the_next_sidecar_restores_a_retention_that_a_drop_left_short(fleet, sidecar, monkeypatch):
    await add_block(fleet, sidecar, "e")
    before, update = await audit_config(fleet), Stream.update

    async def only_the_first(stream, config):
        if "usual" in json.loads(config["description"]):
            await update(stream, config)

    with monkeypatch.context() as patch:
        patch.setattr(Stream, "update", only_the_first)
        await expire_audit(sidecar.daemon.kernel.streams.audit, 0, 100)
    assert (await audit_config(fleet)).max_age == 100
    await fleet.start()

    async def is_restored():
        return (await audit_config(fleet)).max_age == before.max_age

    await eventually(is_restored)


async def test_the_oldest_artifacts_go_that_nothing_unfinished_names_and_no_more_than_need_be(fleet):
    sidecar = await fleet.start(tick=0.1, artifact_max_bytes=MIB, artifact_when_full="drop_oldest")
    await sidecar.subscribe()
    named = await upload(sidecar, secrets.token_bytes(100_000))
    await sidecar.publish(artifacts=[named["uri"]])
    links = [await upload(sidecar, secrets.token_bytes(100_000)) for _ in range(8)]
    await upkeeps_pass(fleet, 3)
    assert await download(sidecar, links[0])  # within the dedup window

    await reconfigure_stream(fleet, "log", duplicate_window=10**8)

    async def has_made_room():
        return len(await subjects(fleet, ".M.")) < 8

    await eventually(has_made_room)
    await upkeeps_pass(fleet, 2)
    assert [(await sidecar.get(it["url"])).status for it in (named, *links)] == [200, 410, 410] + [200] * 6
