"""GET /v1/audit"""

import asyncio

import pytest

from sidecar.core.formats.times import parse_time
from tests.harness.faults import until_flushed
from tests.harness.waiting import eventually
from tests.ops.audit.trails import add_block, records

TRACE_ID = "4bf92f3577b34da6a3ce929d0e0e4736"


async def test_a_handoff_is_on_record_with_its_trace_and_without_its_payload(fleet, sidecar, other):
    await sidecar.subscribe()
    await sidecar.publish(id="a/é", run="r", data="confidential", traceparent=f"00-{TRACE_ID}-00f067aa0ba902b7-01")
    await other.ack(await other.take())
    await until_flushed(fleet)

    everything = await records(sidecar)
    assert [it["seq"] for it in everything] == list(range(1, len(everything) + 1))
    assert "confidential" not in str(everything)
    assert [everything[0][name] for name in ("run", "task", "event", "trace_id")] == [None] * 4
    assert parse_time(everything[0]["time"])
    assert [(it["action"], it["agent"], it["trace_id"]) for it in await records(sidecar, event="a/é")] == [
        ("event.published", "first", TRACE_ID),
        ("delivery.dispatched", "second", TRACE_ID),
        ("delivery.acked", "second", TRACE_ID),
    ]
    assert [it["subscription"] for it in await records(sidecar, run="r", agent="second", limit=1)] == ["work"] * 2


@pytest.mark.durability("redis")  # the trail starts empty
async def test_the_cursor_moves_past_what_does_not_match(fleet, sidecar):
    assert (await sidecar.get("/v1/audit")).ok() == {"records": [], "cursor": "0"}
    await add_block(fleet, sidecar, "a")
    assert (await sidecar.get("/v1/audit", event="b")).ok() == {"records": [], "cursor": "1"}
    assert (await sidecar.get("/v1/audit", cursor=7)).ok() == {"records": [], "cursor": "7"}


@pytest.mark.durability("redis")  # the trail starts empty
async def test_a_waiting_call_and_a_stream_get_new_records(fleet, sidecar, other):
    await add_block(fleet, sidecar, "a")
    waiting = asyncio.create_task(other.get("/v1/audit", event="b", wait=30))
    async with other.stream("/v1/audit", headers={"Last-Event-ID": "1"}) as stream:
        await add_block(fleet, sidecar, "b")
        sent = await stream.next()
    assert sent["id"] == "2"
    assert (await waiting).ok()["records"] == [sent["data"]]


async def test_queries_work_while_redis_is_away(own_fleet):
    sidecar = await own_fleet.start()
    await add_block(own_fleet, sidecar, "a")
    own_fleet.redis.kill()

    async def has_noticed():
        return not await sidecar.is_ready()

    await eventually(has_noticed)
    assert len(await records(sidecar, event="a")) == 1
    (await sidecar.get("/v1/audit/verify")).problem(503)


@pytest.mark.parametrize(("path", "name", "value"), [("", "after", "-1"), ("", "rnu", "r"), ("/verify", "head", "ab")])
async def test_a_bad_parameter_is_named(sidecar, path, name, value):
    assert name in (await sidecar.get(f"/v1/audit{path}", **{name: value})).problem(400)
