"""NATS has lost all of the namespace's data, or some."""

import asyncio

import pytest

from tests.harness.faults import (
    assert_chain_is_whole,
    back_in_service,
    back_up,
    flush_redis,
    insist,
    logged,
    recover,
    remaining,
    restore,
    start,
    unavailable,
    until_flushed,
    wipe,
)


async def test_an_emptied_nats_closes_the_namespace_and_recovery_keeps_what_redis_has(fleet, sidecar, other):
    await sidecar.subscribe()
    await sidecar.publish_many(3, data=1)
    doomed, held = await sidecar.next(max=2)
    await sidecar.nack(doomed, outcome="dead")
    await until_flushed(fleet)

    await wipe(fleet.nats)
    for closed in (sidecar, other, await fleet.start(ready=False)):
        assert "NATS has lost" in await closed.until_closed("sidecar recover")
        await unavailable(closed.post("/v1/events", {"type": "job.ready"}))
        await unavailable(closed.post("/v1/subscriptions/work/next"))
    assert "Up to 2 " in (await recover(sidecar, other))["gone"][0]

    (await sidecar.settle("ack", held)).problem(409, "delivery_lost")
    (await sidecar.post("/v1/dead/retry", {"subscription": "work"})).ok()
    await other.publish(id="new")
    assert await remaining(sidecar) == ["e0", "new"]
    await until_flushed(fleet)
    await assert_chain_is_whole(fleet)

    await other.publish(id="last")
    await flush_redis(fleet)
    await recover(sidecar)
    assert await remaining(sidecar) == ["last"]  # so the copies were made anew


async def lose_the_logs_end(fleet, sidecar):
    """Leaves e0 acked and three queued. Returns a copy of NATS's data without the last two."""
    await sidecar.subscribe()
    await sidecar.publish_many(2)
    await sidecar.ack(await sidecar.take())
    await until_flushed(fleet)
    copy = await back_up(fleet.nats)
    await back_in_service(sidecar)
    await sidecar.publish_many(2, prefix="lost")
    await sidecar.until_status(backlog=3)
    await until_flushed(fleet)
    return copy


async def test_an_older_nats_closes_the_namespace_and_recovery_keeps_what_the_log_has(fleet, sidecar, other):
    await restore(fleet.nats, await lose_the_logs_end(fleet, sidecar))

    assert "last admitted event" in await other.until_closed("sidecar recover")
    await unavailable(other.post("/v1/events", {"type": "job.ready"}))
    await recover(sidecar, other)

    assert (await other.publish(id="lost0"))["duplicate"] is False
    assert await remaining(sidecar) == ["e1", "lost0"]
    await until_flushed(fleet)
    await assert_chain_is_whole(fleet)


@pytest.mark.parametrize("count", [1, 2, 3])
async def test_events_published_over_lost_sequences_while_redis_was_away_are_delivered(fleet, sidecar, count):
    copy = await lose_the_logs_end(fleet, sidecar)
    await sidecar.work_off()
    await until_flushed(fleet)
    fleet.redis.kill()
    await restore(fleet.nats, copy)
    ids = [f"new{number}" for number in range(count)]
    (await insist(lambda: sidecar.post("/v1/events", [{"type": "job.ready", "id": id} for id in ids]))).ok(202)

    await start(fleet.redis)
    await recover(sidecar)
    assert [id for id in await remaining(sidecar) if id != "e1"] == ids


async def test_a_cut_is_seen_even_if_the_last_event_is_published_again_at_its_old_sequence(fleet, sidecar):
    copy = await lose_the_logs_end(fleet, sidecar)
    await sidecar.work_off()
    fleet.redis.kill()
    await restore(fleet.nats, copy)
    events = [{"type": "job.ready", "id": id} for id in ("new", "lost1")]
    (await insist(lambda: sidecar.post("/v1/events", events))).ok(202)

    await start(fleet.redis)
    await recover(sidecar)
    assert "new" in await remaining(sidecar)


async def test_a_purged_log_closes_the_namespace(fleet, sidecar, other):
    await sidecar.subscribe()
    await sidecar.publish_many(2)
    async with fleet.jetstream() as jetstream:
        await jetstream.purge_stream(fleet.namespace.stream("log"))

    await other.until_closed("sidecar recover")
    assert "Up to 2 " in (await recover(sidecar, other))["gone"][0]
    await other.publish(id="new")
    assert await remaining(sidecar) == ["new"]
    assert await sidecar.dead() == []


async def test_a_purge_is_not_hidden_by_the_next_event(fleet):
    sidecar = await fleet.start()
    await sidecar.subscribe()
    await sidecar.publish(id="purged")
    async with fleet.jetstream() as jetstream:
        await jetstream.purge_stream(fleet.namespace.stream("log"))
    await sidecar.publish(id="new")

    reader = await fleet.start()
    assert [delivery["event"]["id"] for delivery in await reader.next(max=2)] == ["new"]
    assert [letter["event"]["id"] for letter in await reader.dead()] == ["purged"]


@pytest.mark.parametrize("role", ["audit", "copies"])
async def test_the_loss_of_another_stream_is_noticed_and_costs_no_work(fleet, sidecar, role):
    await sidecar.subscribe()
    await sidecar.publish_many(3)
    acked, held = await sidecar.next(max=2)
    await sidecar.ack(acked)
    await until_flushed(fleet)
    async with fleet.jetstream() as jetstream:
        await jetstream.delete_stream(fleet.namespace.stream(role))
    await sidecar.put("/v1/subscriptions/work", {"types": ["job.>"], "max_attempts": 5})

    await recover(sidecar)
    await sidecar.ack(held)
    assert await remaining(sidecar) == ["e2"]
    await until_flushed(fleet)
    await assert_chain_is_whole(fleet)


async def test_a_definition_whose_copy_nats_lost_is_copied_again(fleet, sidecar):
    copy = await back_up(fleet.nats)
    await back_in_service(sidecar)
    await sidecar.subscribe()
    await until_flushed(fleet)
    await restore(fleet.nats, copy)
    await back_in_service(sidecar)
    await sidecar.publish(id="e")
    await until_flushed(fleet)

    await flush_redis(fleet)
    await recover(sidecar)
    assert await remaining(sidecar) == ["e"]


@pytest.mark.parametrize("loss", ["emptied", "cut"])
async def test_streams_go_on_with_the_log_that_a_recovery_leaves(fleet, sidecar, other, loss):
    copy = await lose_the_logs_end(fleet, sidecar)
    await back_in_service(other)
    await other.subscribe("streamed", start="new")
    async with (
        other.stream("/v1/events", after="now") as log,
        other.stream("/v1/subscriptions/streamed/stream") as work,
    ):
        await (wipe(fleet.nats) if loss == "emptied" else restore(fleet.nats, copy))
        await recover(sidecar, other)
        await sidecar.publish(id="new")

        async with asyncio.timeout(15):
            while (await log.next())["data"]["id"] != "new":
                pass
            assert (await work.next())["data"]["event"]["id"] == "new"
    assert (await logged(other))[-1] == "new"
