import asyncio
import random

from sidecar.core.formats.patterns import Patterns


def ids(events):
    return [event["id"] for event in events]


async def test_pages_follow_the_cursor_and_claim_nothing(sidecar):
    await sidecar.subscribe()
    published = await sidecar.publish_many(250)

    first = (await sidecar.get("/v1/events")).ok()
    second = (await sidecar.get("/v1/events", after=first["cursor"], limit=500)).ok()
    third = (await sidecar.get("/v1/events", after=second["cursor"])).ok()

    assert (ids(first["events"]), ids(second["events"])) == (published[:100], published[100:])
    assert third == {"events": [], "cursor": second["cursor"]}
    assert (await sidecar.status())["backlog"] == 250


async def test_filters_agree_with_matching_every_event(sidecar):
    rng = random.Random(1)
    types = [".".join(rng.choices("abc", weights=[20, 3, 1], k=rng.randint(1, 3))) for _ in range(400)]
    batch = [{"type": type, "id": str(n), "run": rng.choice(["r1", "r2"])} for n, type in enumerate(types)]
    (await sidecar.post("/v1/events", batch)).ok()

    for patterns in (["a"], ["c.>"], ["*.c"], ["a", "a.b"], ["b.*.a", "c.a.*"], ["*"], ["c.c.c", "b.>"], ["none"]):
        expected = [event for event in batch if Patterns(patterns).match(event["type"])]
        assert ids(await sidecar.events(types=",".join(patterns))) == ids(expected), patterns
    assert ids(await sidecar.events(run="r1")) == ids(event for event in batch if event["run"] == "r1")


async def test_a_waiting_read_is_woken_by_a_matching_event_from_another_sidecar(sidecar, other):
    await sidecar.publish("b", id="old")
    cursor = (await sidecar.get("/v1/events", after="now")).ok()["cursor"]
    waiting = asyncio.create_task(sidecar.get("/v1/events", after=cursor, types="b", wait=50))

    await other.publish("a")
    await other.publish("b", id="new")

    assert ids((await asyncio.wait_for(waiting, 8)).ok()["events"]) == ["new"]


async def test_a_waiting_read_ends_empty(sidecar):
    assert (await sidecar.get("/v1/events", wait="100ms")).ok()["events"] == []


async def test_a_stream_follows_the_log_and_resumes_from_the_last_event_id(sidecar, other):
    await other.publish(id="before")
    async with sidecar.stream("/v1/events") as stream:
        first = await stream.next()
        (await other.post("/v1/events", b'{"type":"a","id":"live","data":{\r\n"line": "a\\nb"\n}}')).ok()
        second = await asyncio.wait_for(stream.next(), 8)
    await other.publish(id="meanwhile")

    async with other.stream("/v1/events", after="now", headers={"Last-Event-ID": second["id"]}) as stream:
        third = await stream.next()

    assert ids(it["data"] for it in (first, second, third)) == ["before", "live", "meanwhile"]
    assert second["data"]["data"] == {"line": "a\nb"}


async def test_a_follower_misses_nothing_among_concurrent_publishers(sidecar, other):
    async with sidecar.stream("/v1/events", after="now") as stream:
        await asyncio.gather(*(it.publish() for it in [sidecar, other] * 100))
        sequences = [int((await stream.next())["id"]) for _ in range(200)]

    assert sequences == list(range(1, 201))


async def test_a_page_of_large_events_is_cut_short_and_the_rest_follows(sidecar):
    for number in range(40):
        await sidecar.publish(id=str(number), data="x" * 500_000)

    assert len((await sidecar.get("/v1/events")).ok()["events"]) == 34
    assert ids(await sidecar.events()) == [str(number) for number in range(40)]
