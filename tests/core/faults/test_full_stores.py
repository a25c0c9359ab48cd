"""A full store refuses new work, loses nothing and lets the backlog drain."""

import itertools
import secrets

import nats.js.errors
import pytest

from tests.harness.faults import (
    assert_chain_is_whole,
    back_in_service,
    configure_redis,
    crash,
    flush_redis,
    insist,
    logged,
    reconfigure_stream,
    recover,
    stream_state,
    until_flushed,
)
from tests.harness.waiting import eventually

MIB = 1024 * 1024


async def publish_until_refused(sidecar, data=None, prefix="e"):
    """Returns the accepted ids and the refusal's detail."""
    accepted, numbers = [], itertools.count()

    async def refusal():
        id = f"{prefix}{next(numbers)}"
        reply = await sidecar.post("/v1/events", {"type": "job.ready", "id": id, "data": data})
        if reply.status != 202:
            return reply.problem(507, "storage_full")
        accepted.append(id)
        return None

    return accepted, await eventually(refusal, interval=0.01)


async def until_accepted(sidecar):
    (await insist(lambda: sidecar.post("/v1/events", {"type": "job.ready", "id": "later"}), (503, 507))).ok(202)


async def test_a_nearly_full_log_refuses_publishes_naming_its_holder_but_takes_emits(fleet):
    sidecar = await fleet.start(log_max_bytes=MIB)
    await sidecar.subscribe("slowcoach")
    accepted, detail = await publish_until_refused(sidecar, "x" * 20_000)

    assert '"slowcoach"' in detail and "SIDECAR_LOG_MAX_BYTES" in detail
    assert await logged(sidecar) == accepted
    for delivery in await sidecar.next("slowcoach", max=500):
        await sidecar.ack(delivery, emit=[{"type": "result.made", "data": "x" * 1000}])
    assert len(await logged(sidecar, types="result.>")) == len(accepted)

    await fleet.start(log_max_bytes=4 * MIB)
    await sidecar.publish(data="x" * 20_000)


@pytest.mark.parametrize("spare", [20, 60])
async def test_emits_that_fill_the_log_wait_in_the_outbox_and_push_nothing_out(fleet, spare):
    sidecar = await fleet.start(tick=0.2)
    await sidecar.subscribe()
    await sidecar.publish_many(2)
    first, second = await sidecar.next(max=2)
    body = {"emit": [{"type": "result.made", "data": "x" * 1000}]}
    before = (await stream_state(fleet)).bytes
    await sidecar.ack(first, **body)
    after = (await stream_state(fleet)).bytes
    # NATS would take one that misses by less than its own overhead, and drop the oldest to make room.
    await reconfigure_stream(fleet, "log", max_bytes=after + (after - before) - spare)
    sidecar = await fleet.start(tick=0.2)

    assert "repeat it" in (await sidecar.settle("ack", second, body)).problem(503)
    assert (await stream_state(fleet)).first_seq == 1

    await reconfigure_stream(fleet, "log", max_bytes=MIB)
    assert (await sidecar.ack(second, **body))["duplicate"]
    assert len(await logged(sidecar)) == 4


async def test_a_full_audit_trail_refuses_publishes_and_keeps_every_record(fleet, sidecar, other):
    await sidecar.subscribe()
    await until_flushed(fleet)
    await reconfigure_stream(fleet, "audit", max_bytes=(await stream_state(fleet, "audit")).bytes + 100)

    accepted, detail = await publish_until_refused(sidecar)
    assert "SIDECAR_AUDIT_MAX_BYTES" in detail
    accepted += (await publish_until_refused(other, prefix="other"))[0]
    assert await other.work_off() == accepted

    await fleet.start(audit_max_bytes=MIB)
    await until_accepted(sidecar)
    await until_flushed(fleet)
    await assert_chain_is_whole(fleet)
    assert [record["event"] for record in await fleet.audit("delivery.acked")] == accepted


async def test_a_report_of_a_full_audit_trail_that_comes_too_late_does_not_stick(fleet, wires):
    slow = await fleet.start(tick=0.2, **wires.urls)
    await reconfigure_stream(fleet, "audit", max_bytes=10)
    trap = wires.trap("before mark_full")
    await slow.publish()
    await trap.sprung()
    await reconfigure_stream(fleet, "audit", max_bytes=MIB)
    await fleet.start()
    await until_flushed(fleet)

    trap.release()
    await back_in_service(slow)
    await until_accepted(slow)


async def test_a_block_that_almost_fits_does_not_push_the_oldest_out_of_the_audit_trail(fleet, sidecar):
    sizes = []
    for id in "abc":
        await sidecar.publish(id=id)
        await until_flushed(fleet)
        sizes.append((await stream_state(fleet, "audit")).bytes)
    await reconfigure_stream(fleet, "audit", max_bytes=sizes[2] + (sizes[2] - sizes[1]) - 25)
    await sidecar.publish(id="d")

    async def is_refused_or_stored():
        async with fleet.redis_client() as redis:
            return await redis.hget(fleet.key("meta"), "full_audit") or not await redis.exists(fleet.key("audit"))

    await eventually(is_refused_or_stored)
    assert (await stream_state(fleet, "audit")).first_seq == 1


async def test_full_copies_refuse_publishes_until_dead_letters_are_dropped(fleet, sidecar):
    await sidecar.subscribe()
    await reconfigure_stream(fleet, "copies", max_bytes=100_000)
    await sidecar.publish_many(3, prefix="big", data=secrets.token_hex(20_000))
    for delivery in await sidecar.next(max=3):
        await sidecar.nack(delivery, outcome="dead")

    accepted, detail = await publish_until_refused(sidecar)
    assert "dead letters" in detail
    await sidecar.delete(f"/v1/dead/{(await sidecar.dead())[0]['id']}")
    await until_accepted(sidecar)
    await until_flushed(fleet)

    await flush_redis(fleet)
    await recover(sidecar)
    await sidecar.until_status(dead=2, backlog=len(accepted) + 1)


async def test_a_nats_server_too_small_for_the_streams_says_so(fleet):
    fleet.nats.options = [f"jetstream {{ max_file_store: {32 * MIB} }}"]
    await crash(fleet.nats)
    greedy = await fleet.start(ready=False)
    await greedy.until_closed("max_file_store")
    assert "max_file_store" in (await greedy.post("/v1/events", {"type": "job.ready"})).problem(503)

    await fleet.start(log_max_bytes=MIB, audit_max_bytes=MIB)
    await greedy.until_ready()


async def test_a_nats_server_filled_by_others_refuses_publishes_until_it_has_room(fleet):
    fleet.nats.options = [f"jetstream {{ max_file_store: {20 * MIB} }}"]
    await crash(fleet.nats)
    sidecar = await fleet.start(tick=0.2, log_max_bytes=MIB, audit_max_bytes=MIB)
    await sidecar.subscribe()
    await sidecar.publish_many(2, prefix="early")
    delivery = await sidecar.take()
    async with fleet.jetstream() as jetstream:
        await jetstream.add_stream(name="hog", subjects=["hog"])
        with pytest.raises(nats.js.errors.APIError):
            for _ in range(50):
                await jetstream.publish("hog", b"x" * (MIB // 2))

        accepted, _ = await publish_until_refused(sidecar)
        body = {"emit": [{"type": "result.made"}]}
        (await sidecar.settle("ack", delivery, body)).problem(503)
        assert await sidecar.work_off() == ["early1", *accepted]
        await jetstream.delete_stream("hog")

    await until_accepted(sidecar)
    await until_flushed(fleet)
    assert len(await logged(sidecar, types="result.>")) == 1
    await assert_chain_is_whole(fleet)


async def test_a_redis_at_maxmemory_refuses_new_work_while_the_backlog_drains(fleet, sidecar):
    await sidecar.subscribe()
    ids = await sidecar.publish_many(20, prefix="early")
    await configure_redis(fleet, "maxmemory", 1)

    accepted, detail = await publish_until_refused(sidecar)
    assert "maxmemory" in detail
    (await sidecar.put("/v1/subscriptions/new")).problem(507, "storage_full")
    latecomer = await fleet.start()
    emitting, failing = await latecomer.next(max=2)
    await latecomer.ack(emitting, emit=[{"type": "result.made"}])
    await latecomer.nack(failing, outcome="dead")
    assert await latecomer.work_off() == ids[2:] + accepted
    assert await logged(sidecar, types="job.>") == ids + accepted

    await configure_redis(fleet, "maxmemory", 0)
    await back_in_service(sidecar)
    await sidecar.publish()
    await until_flushed(fleet)
    await assert_chain_is_whole(fleet)


@pytest.mark.parametrize("store", ["redis", "log", "audit"])
async def test_whatever_frees_room_or_starts_a_worker_works_while_a_store_is_full(fleet, store):
    settings = {"log_max_bytes": MIB, "subscriptions__work__types": "job.>", "spaces__s__history": 50}
    sidecar = await fleet.start(**settings)
    limits = {"limits": {"requests": {"rate": 5, "per": "1m"}}}
    definitions = {"/v1/budgets/b": limits, "/v1/schemas/note/1.0.0": {"type": "object"}}
    for path, body in (definitions | {"/v1/state/s/k": {"value": 1}, "/v1/state/s/p": {"value": 1}}).items():
        (await sidecar.put(path, body)).ok()
    (await sidecar.post("/v1/runs", {"id": "r", "tasks": {"a": {"manual": True}}})).ok()
    lease, once = [(await sidecar.post(f"/v1/{kind}/x", {"ttl": "1h"})).ok()["token"] for kind in ("leases", "once")]
    (await sidecar.post("/v1/leases/y", {"ttl": "1h"})).ok()
    await sidecar.publish_many(3, prefix="early")
    acked, *dying = await sidecar.next(max=3)
    for delivery in dying:
        await sidecar.nack(delivery, outcome="dead")
    dropped, retried = await sidecar.dead()
    await until_flushed(fleet)
    if store == "redis":
        await configure_redis(fleet, "maxmemory", 1)
    elif store == "audit":
        await reconfigure_stream(fleet, "audit", max_bytes=(await stream_state(fleet, "audit")).bytes + 100)
    await publish_until_refused(sidecar, "x" * 20_000)
    if store == "redis":
        sidecar = await fleet.start(**settings)

    for method, path, body in [
        *(("PUT", path, body) for path, body in definitions.items()),
        ("PUT", "/v1/subscriptions/work", {"types": ["job.ready"]}),
        ("PUT", "/v1/spaces/s", {"history": 1, "announce": True}),
        ("POST", f"/v1/deliveries/{acked['id']}/ack", {}),
        ("DELETE", f"/v1/dead/{dropped['id']}", None),
        ("POST", f"/v1/dead/{retried['id']}/retry", None),
        ("POST", "/v1/runs/r/cancel", None),
        ("POST", "/v1/leases/x/release", {"token": lease}),
        ("DELETE", "/v1/leases/y", None),
        ("POST", "/v1/once/x/release", {"token": once}),
        ("DELETE", "/v1/state/s/k", None),
        ("DELETE", "/v1/state/s/p?purge=true", None),
        ("DELETE", "/v1/spaces/s", None),
        ("DELETE", "/v1/budgets/b", None),
        ("DELETE", "/v1/subscriptions/work", None),
    ]:
        (await sidecar.call(method, path, body)).ok()
    if store == "redis":
        for path, body in (("/v1/budgets/new", limits), ("/v1/schemas/new/1.0.0", {"type": "object"})):
            (await sidecar.put(path, body)).problem(507, "storage_full")
