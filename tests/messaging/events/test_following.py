"""Those who wait at the end of the log or the trail: what they cost, where they resume, and what they have missed."""

import asyncio
import random

import pytest

from sidecar.core.formats.patterns import Patterns
from sidecar.core.waiting.followers import Followers
from tests.harness.faults import reconfigure_stream, stream_state, until_flushed
from tests.harness.waiting import eventually
from tests.ops.audit.trails import add_block, chain, start_on


@pytest.fixture
def waits(monkeypatch, patient):
    """One item for each time that a reader has begun to wait. Patient, because a gate that closes wakes them all."""
    begun, wait = [], Followers.wait
    monkeypatch.setattr(Followers, "wait", lambda *args: begun.append(1) or wait(*args))
    return begun


async def trim(fleet, below):
    async with fleet.jetstream() as jetstream:
        await jetstream.purge_stream(fleet.namespace.stream("log"), seq=below)


@pytest.mark.parametrize(
    ("path", "query"),
    [
        ("events", {"types": "other"}),
        ("events", {"types": "*.x,other"}),
        ("events", {"run": "r"}),
        ("audit", {"run": "r"}),
    ],
)
async def test_followers_are_not_woken_by_what_they_do_not_want(fleet, other, waits, path, query):
    sidecar = await fleet.start(tick="1h")
    followers = [asyncio.create_task(sidecar.get(f"/v1/{path}", wait=50, **query)) for _ in range(20)]
    await eventually(lambda: len(waits) == 20)

    for number, publisher in enumerate([sidecar, other] * 3):
        await add_block(fleet, publisher, f"unwanted-{number}")
    await other.publish("other", run="r")

    pages = [it.ok() for it in await asyncio.wait_for(asyncio.gather(*followers), 10)]
    assert [[it["run"] for it in page.get("events") or page["records"]] for page in pages] == [["r"]] * 20
    assert len(waits) == 20


async def test_each_of_many_followers_gets_exactly_its_events_amid_publishing(sidecar, other):
    rng = random.Random(2)
    events = [
        {"type": ".".join(rng.choices("abc", k=rng.randint(1, 3))), "id": str(n), "run": rng.choice("rst")}
        for n in range(150)
    ]

    async def follow(types, run):
        wanted = [
            it["id"] for it in events if Patterns(types.split(",")).match(it["type"]) and run in (None, it["run"])
        ]
        got, cursor = [], 0
        while len(got) < len(wanted):
            page = (await sidecar.get("/v1/events", types=types, run=run, after=cursor, wait=50)).ok()
            got, cursor = got + [it["id"] for it in page["events"]], page["cursor"]
        assert got == wanted, (types, run)

    async with asyncio.timeout(45), asyncio.TaskGroup() as group:
        for types in (">", "a", "a.b", "b.>", "*.c", "*.*.a", "c.*.b", "*", "c.c.c,b.a"):
            for run in (None, "r"):
                group.create_task(follow(types, run))
        for event in events:
            await rng.choice([sidecar, other]).publish(**event)


async def test_a_stream_says_where_to_resume_before_its_first_event(fleet, sidecar):
    await add_block(fleet, sidecar, "old")
    async with sidecar.stream("/v1/events", after="now") as stream:
        resume = {"Last-Event-ID": await stream.next_id()}
    await sidecar.publish(id="meanwhile")

    async with sidecar.stream("/v1/events", after="now", headers=resume) as stream:
        assert (await stream.next())["data"]["id"] == "meanwhile"
    async with sidecar.stream("/v1/audit", run="none") as trail, sidecar.stream("/v1/watch/plans", after=0) as watch:
        assert int(await trail.next_id()) >= 1
        assert await watch.next_id() == "0"


async def test_a_cursor_behind_the_trimmed_log_gets_a_gap_with_what_is_left(fleet, sidecar):
    await sidecar.publish_many(6)
    await trim(fleet, 5)
    gap = {"after": "0000000000000002", "through": "0000000000000004"}

    page = (await sidecar.get("/v1/events", after=2)).ok()
    assert (page["gap"], [it["id"] for it in page["events"]]) == (gap, ["e4", "e5"])
    assert (await sidecar.get("/v1/events", cursor=2, types="none", wait=50)).ok()["gap"] == gap
    assert (await sidecar.get("/v1/events", after=0)).ok()["gap"]["after"] == "0000000000000000"
    for whole in ({}, {"after": 4}, {"after": "now"}, {"types": "none"}):
        assert "gap" not in (await sidecar.get("/v1/events", **whole)).ok()
    async with sidecar.stream("/v1/events", headers={"Last-Event-ID": "2"}) as stream:
        first, second = await stream.next(), await stream.next()
    assert (first["event"], first["id"], first["data"], second["data"]["id"]) == ("gap", gap["through"], gap, "e4")


async def test_a_trim_of_what_a_waiting_follower_has_passed_is_no_gap(fleet, sidecar, waits):
    waiting = asyncio.create_task(sidecar.get("/v1/events", types="other", wait=50))
    await eventually(lambda: waits)
    await sidecar.publish_many(6)
    await trim(fleet, 6)
    await sidecar.publish("other")

    assert set((await waiting).ok()) == {"events", "cursor"}


async def test_a_cursor_behind_the_expired_trail_gets_a_gap(fleet):
    sidecar = await start_on(fleet, chain([[{"agent": "a"}] * 2] * 3))
    await reconfigure_stream(fleet, "audit", max_msgs=1)

    page = (await sidecar.get("/v1/audit", after=1)).ok()
    assert (page["gap"], [it["seq"] for it in page["records"]]) == ({"after": "1", "through": "4"}, [5, 6])
    for whole in ({}, {"after": 4}, {"after": 6}):
        assert "gap" not in (await sidecar.get("/v1/audit", **whole)).ok()

    await until_flushed(fleet)
    await reconfigure_stream(fleet, "audit", max_age=10**8, duplicate_window=10**8)

    async def is_empty():
        return not (await stream_state(fleet, "audit")).messages

    await eventually(is_empty)
    page = (await sidecar.get("/v1/audit", after=4)).ok()
    assert page == {"records": [], "cursor": "6", "gap": {"after": "4", "through": "6"}}
    assert "gap" not in (await sidecar.get("/v1/audit", after=6)).ok()
