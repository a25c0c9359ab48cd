"""Sidecars die amid an append or a rebuild, and others go on with it."""

import asyncio
import re

import pytest

from sidecar.core import timing
from tests.core.journal.calls import (
    assert_has_bulk,
    insist_on_put,
    kill_amid_a_rebuild,
    lose_redis,
    put_bulk,
    rebuilds,
    rollbacks,
)
from tests.harness import faults
from tests.harness.relay import Relay
from tests.harness.waiting import eventually
from tests.work.state.calls import path, put, value


@pytest.mark.parametrize("in_snapshot", [True, False], ids=["amid the snapshot", "after it"])
async def test_a_rebuild_shows_its_progress_takes_events_and_is_finished_by_another_sidecar(own_fleet, in_snapshot):
    async with Relay(own_fleet.redis) as relay:
        reason = await kill_amid_a_rebuild(own_fleet, relay, in_snapshot)
    assert re.fullmatch(r"Redis is being rebuilt from the journal: \d+%\.", reason)

    sidecar = await own_fleet.start()

    await assert_has_bulk(sidecar, 20)
    assert (await sidecar.take())["event"]["id"] == "meanwhile"
    assert len(await eventually(lambda: rebuilds(sidecar))) == 1


async def test_sidecars_that_all_notice_the_loss_rebuild_once(own_fleet):
    sidecars = await asyncio.gather(*(own_fleet.start(f"a{it}", durability="journal") for it in range(5)))
    await put_bulk(sidecars[0], 10)
    revisions = [await put(sidecar, "k", 0) for sidecar in sidecars]

    await faults.flush_redis(own_fleet)
    await asyncio.gather(*map(faults.back_in_service, sidecars))

    assert [await put(sidecar, "k", 1) for sidecar in sidecars] == [it + 5 for it in revisions]
    await assert_has_bulk(sidecars[-1], 10)
    assert len(await eventually(lambda: rebuilds(sidecars[0]))) == 1
    assert await rollbacks(sidecars[0]) == []


@pytest.mark.parametrize("receipt", [None, b'"seq"'], ids=["before NATS has it", "before it is confirmed"])
async def test_a_dead_sidecars_append_is_finished_before_its_write_is_shown(own_fleet, receipt):
    other = await own_fleet.start(durability="journal")
    async with Relay(own_fleet.nats) as relay:
        process = await own_fleet.spawn(nats_url=relay.url)
        trap = relay.trap(b"unanswered", receipt)
        call = asyncio.create_task(process.put(path("k"), {"value": "unanswered"}))
        await trap.sprung()
        assert not call.done()
        process.kill()
        await asyncio.gather(call, return_exceptions=True)

    assert await value(other, "k") == "unanswered"
    await lose_redis(own_fleet, other)
    assert await value(other, "k") == "unanswered"
    assert await put(other, "k", 2) == 2


async def test_a_snapshot_that_fails_spoils_no_record(own_fleet):
    process = await own_fleet.spawn(durability="journal", tick=0.2)
    async with own_fleet.redis_client() as redis:
        await redis.xadd(own_fleet.key("not-a-sidecars"), {"a": 1})
    await own_fleet.advance("25h")  # after which a snapshot is due
    await eventually(lambda: any(it["message"] == "a script failed" for it in process.logs()))
    await insist_on_put(process, "k", 1)
    process.kill()
    process.log_file.write_text("")

    await faults.flush_redis(own_fleet)
    assert await value(await own_fleet.start(), "k") == 1


async def test_a_lost_claim_is_dispatched_again_and_its_first_delivery_gets_a_409(own_fleet, monkeypatch):
    monkeypatch.setattr(timing, "JOURNAL_FLUSH_SECONDS", 3600)
    sidecar = await own_fleet.start(durability="journal", tick="1h")
    await sidecar.subscribe()
    await sidecar.publish(id="e")
    await faults.until_flushed(own_fleet)
    await sidecar.status()
    first = await sidecar.take()

    await lose_redis(own_fleet, sidecar)

    second = await sidecar.take()
    assert (second["event"]["id"], second["fence"] > first["fence"]) == ("e", True)
    (await sidecar.settle("ack", first)).problem(409, "delivery_lost")
    await sidecar.ack(second)
    assert await rollbacks(sidecar) == []
