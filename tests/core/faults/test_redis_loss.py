"""Redis has lost everything, and a recovery rebuilds the queues from JetStream."""

import json

import nats.js.errors
import pytest

from tests.harness.faults import (
    assert_chain_is_whole,
    back_in_service,
    flush_redis,
    insist,
    logged,
    recover,
    remaining,
    unavailable,
    until_flushed,
    wipe,
)
from tests.harness.waiting import eventually


async def test_a_whole_namespace_needs_no_recovery_and_is_not_touched(sidecar):
    await sidecar.subscribe()
    await sidecar.publish()
    delivery = await sidecar.take()

    assert (await sidecar.get("/v1/recovery")).ok()["needed"] is False
    assert (await sidecar.post("/v1/recovery")).ok()["recovered"] is False
    await sidecar.ack(delivery)


@pytest.mark.parametrize("how", ["flushed", "wiped"])
async def test_the_namespace_stays_closed_until_a_recovery_queues_what_is_unfinished(fleet, sidecar, other, how):
    await sidecar.subscribe()
    await sidecar.publish_many(4)
    held, acked = await sidecar.next(max=2)
    await sidecar.ack(acked, emit=[{"type": "result.made"}])
    await until_flushed(fleet)

    await (flush_redis(fleet) if how == "flushed" else wipe(fleet.redis))
    await unavailable(sidecar.post("/v1/subscriptions/work/next"))
    await unavailable(other.settle("ack", held))
    latecomer = await fleet.start(ready=False)
    for closed in (sidecar, other, latecomer):
        assert "Redis has lost" in await closed.until_closed("sidecar recover")
        (await closed.get("/startupz")).ok()
    await latecomer.publish(id="meanwhile")

    preview = (await sidecar.get("/v1/recovery")).ok()
    assert preview["needed"] and preview["gone"] and preview["may_repeat"] and not preview["recovered"]
    assert not await sidecar.is_ready()
    assert (await recover(sidecar, other, latecomer))["recovered"]

    (await sidecar.settle("ack", held)).problem(409, "delivery_lost")
    again = await other.take()
    assert again["event"]["id"] == "e0" and again["fence"] > acked["fence"]
    await other.publish(id="later")
    assert await remaining(latecomer) == ["e2", "e3", "later", "meanwhile"]
    await until_flushed(fleet)
    await assert_chain_is_whole(fleet)
    assert len(await fleet.audit("namespace.recovered")) == 1


async def test_subscriptions_come_back_as_they_last_were(fleet, sidecar):
    await sidecar.publish("old.thing", id="before-it-existed")
    await sidecar.subscribe("changed", ["old.>"], start="new", max_attempts=3)
    await sidecar.publish("old.thing", id="old-in-time")
    await sidecar.publish("new.thing", id="new-too-early")
    settings = await sidecar.subscribe("changed", ["new.>"], start="new", max_attempts=4)
    await sidecar.publish("old.thing", id="old-too-late")
    await sidecar.publish("new.thing", id="new-in-time")
    await sidecar.subscribe("paused/ü", ["new.>"])
    (await sidecar.post("/v1/subscriptions/paused%2F%C3%BC/pause")).ok()
    await sidecar.subscribe("deleted")
    await sidecar.delete("/v1/subscriptions/deleted")

    await flush_redis(fleet)
    await recover(sidecar)

    assert settings.items() <= (await sidecar.status("changed")).items()
    assert await remaining(sidecar, "changed") == ["new-in-time", "old-in-time"]
    await sidecar.until_status("paused/ü", paused=True, backlog=2)
    assert await sidecar.next("paused/ü") == []
    (await sidecar.get("/v1/subscriptions/deleted")).problem(404)


async def test_dead_letters_come_back_and_those_retried_or_dropped_do_not(fleet, sidecar):
    await sidecar.subscribe()
    await sidecar.subscribe("bystander")
    await sidecar.publish_many(4, data={"n": 1})
    _held, *doomed = await sidecar.next(max=4)
    for delivery in doomed:
        await sidecar.nack(delivery, outcome="dead", error="no good")
    kept, retried, dropped = await sidecar.dead()
    (await sidecar.post(f"/v1/dead/{retried['id']}/retry")).ok()
    await sidecar.delete(f"/v1/dead/{dropped['id']}")
    await until_flushed(fleet)

    await flush_redis(fleet)
    await recover(sidecar)

    assert await sidecar.dead() == [kept]
    assert await remaining(sidecar) == ["e0", "e2"]
    (await sidecar.post(f"/v1/dead/{kept['id']}/retry")).ok()
    assert await sidecar.work_off() == ["e1"]
    assert await remaining(sidecar, "bystander") == ["e0", "e1", "e2", "e3"]


async def test_what_an_earlier_subscription_of_the_same_name_acked_does_not_count(fleet, sidecar):
    await sidecar.subscribe()
    await sidecar.publish(id="e")
    await sidecar.work_off()
    await sidecar.delete("/v1/subscriptions/work")
    await sidecar.subscribe(start="all")
    await until_flushed(fleet)

    await flush_redis(fleet)
    await recover(sidecar)
    assert await remaining(sidecar) == ["e"]


async def test_a_long_backlog_survives_a_checkpoint_and_two_losses_in_a_row(fleet, sidecar):
    await sidecar.subscribe()
    ids = await sidecar.publish_many(1200)
    deliveries = await sidecar.next(max=500)
    done = deliveries[:100] + deliveries[200:]
    (await sidecar.post("/v1/acks", [{"id": delivery["id"]} for delivery in done])).ok()
    await until_flushed(fleet)

    async def is_checkpointed():
        async with fleet.jetstream() as jetstream:
            try:
                subject = fleet.namespace.subject("copy.note.checkpoint")
                note = await jetstream.get_last_msg(fleet.namespace.stream("copies"), subject)
            except nats.js.errors.NotFoundError:
                return False
        return list(json.loads(note.data)["behind"].values()) == [100]

    await eventually(is_checkpointed)
    for _ in range(2):
        await flush_redis(fleet)
        await recover(sidecar)
    assert await remaining(sidecar) == sorted(ids[100:200] + ids[500:])


async def test_an_ack_whose_emits_went_with_redis_is_done_again(fleet, wires):
    sidecar = await fleet.start(**wires.urls)
    await sidecar.subscribe()
    await sidecar.publish(id="e")
    delivery = await sidecar.take()
    wires.nats.block()
    await sidecar.until_closed("NATS")
    await unavailable(sidecar.settle("ack", delivery, {"emit": [{"type": "result.made"}]}))

    await flush_redis(fleet)
    wires.nats.unblock()
    await recover(sidecar)
    emitted = (await sidecar.ack(await sidecar.take(), emit=[{"type": "result.made"}]))["emitted"]
    assert await logged(sidecar) == ["e", *emitted]


async def test_streams_resume_after_a_recovery(fleet, sidecar, other):
    await sidecar.subscribe()
    async with other.stream("/v1/events") as log, other.stream("/v1/subscriptions/work/stream") as work:
        await sidecar.publish(id="a")
        lost = (await work.next())["data"]
        await flush_redis(fleet)
        await recover(sidecar)

        again = (await work.next())["data"]
        assert again["event"]["id"] == "a" and again["id"] != lost["id"]
        (await insist(lambda: other.settle("ack", again))).ok()
        await sidecar.publish(id="b")
        assert (await work.next())["data"]["event"]["id"] == "b"
        assert [(await log.next())["data"]["id"] for _ in range(2)] == ["a", "b"]


async def test_the_loss_of_both_backends_is_not_taken_for_a_first_start(fleet, sidecar, other):
    await sidecar.subscribe()
    await sidecar.publish(id="lost")

    await wipe(fleet.nats, fleet.redis)
    assert "sidecar recover" in await sidecar.until_closed("both")
    await unavailable(sidecar.post("/v1/events", {"type": "job.ready"}))
    await recover(sidecar)
    await back_in_service(other)

    await other.subscribe()
    await sidecar.publish(id="new")
    assert await other.work_off() == ["new"]
