import asyncio
from datetime import UTC, datetime

import pytest

from tests.harness.client import segment
from tests.harness.waiting import eventually

DEFAULTS = {
    "types": [],
    "start": 600,
    "ack_timeout": 900,
    "max_attempts": 10,
    "backoff": {"initial": 1, "max": 300},
    "callback": None,
    "status_url": None,
    "max_in_flight": 1000,
    "budget": None,
    "max_backlog": None,
    "breaker": None,
    "order": "none",
    "debounce": None,
}


async def test_a_put_answers_with_the_settings_in_force(sidecar, other):
    assert (await sidecar.put("/v1/subscriptions/w")).ok(201) == {"name": "w", **DEFAULTS}
    assert (await other.put("/v1/subscriptions/w", dict.fromkeys(DEFAULTS))).ok(200) == {"name": "w", **DEFAULTS}

    changed = {"start": " NEW ", "ack_timeout": "1h30m", "backoff": {"initial": "500ms", "max": None}}
    in_force = DEFAULTS | {"start": "new", "ack_timeout": 5400, "backoff": {"initial": 0.5, "max": 300}}
    assert (await other.put("/v1/subscriptions/w", changed)).ok(200) == {"name": "w", **in_force}
    assert (await other.put("/v1/subscriptions/w", in_force)).ok(200) == {"name": "w", **in_force}


async def test_each_subscription_gets_its_own_copy_of_what_matches(sidecar, other):
    patterns = {"one": ["a.*"], "rest": ["a.>"], "both": ["a.b", "*.b"], "all": [">"], "none": []}
    for name, types in patterns.items():
        await sidecar.subscribe(name, types)

    for type in ("a", "a.b", "a.b.c", "x.b"):
        await other.publish(type, id=type)

    assert {name: await sidecar.work_off(name) for name in patterns} == {
        "one": ["a.b"],
        "rest": ["a.b", "a.b.c"],
        "both": ["a.b", "x.b"],
        "all": ["a", "a.b", "a.b.c", "x.b"],
        "none": [],
    }


async def test_names_that_look_alike_are_different_subscriptions(sidecar):
    names = [
        "a.b",
        "a_b",
        "a b",
        "a/b",
        "A.b",
        "a%2Fb",
        "a:b",
        "{a}",
        "*",
        ">",
        "é😀",
        '"\\',
        "next",
        "x" * 256,
        "a+b?#",
    ]
    for number, name in enumerate(names):
        assert (await sidecar.subscribe(name, [f"t{number}"]))["name"] == name
        await sidecar.publish(f"t{number}", id=name)

    for name in names:
        delivery = await sidecar.take(name)
        assert (delivery["subscription"], delivery["event"]["id"]) == (name, name)
        await sidecar.nack(delivery, outcome="dead")
        assert [letter["subscription"] for letter in await sidecar.dead(subscription=name)] == [name]
        (await sidecar.post("/v1/dead/retry", {"subscription": name})).ok()
        assert await sidecar.work_off(name) == [name]
        (await sidecar.delete(f"/v1/subscriptions/{segment(name)}")).ok()


async def test_the_figures_count_waiting_claimed_and_dead_events(sidecar):
    await sidecar.subscribe()
    await sidecar.publish_many(5)
    _, delayed, dead = await sidecar.next(max=3)
    await sidecar.nack(delayed, delay="1h")
    await sidecar.nack(dead, outcome="dead")

    status = await sidecar.status()

    assert (status["backlog"], status["in_flight"], status["dead"], status["paused"]) == (3, 1, 1, False)
    assert 0 < status["oldest_age"] < 60


async def test_the_list_is_paged(sidecar):
    for name in "cabed":
        await sidecar.subscribe(name)

    pages, cursor = [], None
    while not pages or cursor:
        page = (await sidecar.get("/v1/subscriptions", limit=2, cursor=cursor)).ok()
        pages.append([it["name"] for it in page["subscriptions"]])
        cursor = page["cursor"]

    assert pages == [["a", "b"], ["c", "d"], ["e"]]


async def test_changing_the_types_keeps_the_queue_and_takes_nothing_from_the_past(sidecar, other):
    await sidecar.subscribe(types=["a"])
    await other.publish("a", id="kept")
    await other.publish("b", id="too early")

    await sidecar.subscribe(types=["b"])
    await other.publish("a", id="too late")
    await other.publish("b", id="new")

    assert await other.work_off() == ["kept", "new"]


async def test_a_change_of_types_first_admits_the_log_under_the_old_ones(fleet, sidecar):
    await sidecar.subscribe(types=["a"])
    async with fleet.jetstream() as jetstream:
        await jetstream.publish(fleet.namespace.subject("log.a"), b'{"id":"unadmitted","type":"a","agent":"gone"}')

    await sidecar.subscribe(types=["b"])

    assert await sidecar.work_off() == ["unadmitted"]


async def test_a_pause_outlasts_a_put_and_a_resume_wakes_the_waiting(sidecar, other):
    await sidecar.subscribe()
    assert (await sidecar.post("/v1/subscriptions/work/pause")).ok()["paused"] is True
    await sidecar.subscribe(max_attempts=3)
    await sidecar.publish(id="held")
    assert await other.next(wait=0.1) == []
    waiting = asyncio.create_task(other.take(wait=8))

    assert (await sidecar.post("/v1/subscriptions/work/resume")).ok()["paused"] is False

    assert (await waiting)["event"]["id"] == "held"


@pytest.mark.usefixtures("patient")
async def test_a_delete_ends_deliveries_and_waits_and_leaves_nothing_behind(fleet, sidecar, other):
    await sidecar.subscribe()
    await sidecar.publish_many(451)
    await sidecar.get("/v1/signals")  # samples the backlog, here and after the delete
    held, *doomed = await sidecar.next(max=500)
    await asyncio.gather(*(sidecar.nack(delivery, outcome="dead") for delivery in doomed))
    waiting = asyncio.create_task(other.post("/v1/subscriptions/work/next", wait=50))
    await other.next(wait=0.1)

    (await sidecar.delete("/v1/subscriptions/work")).ok()

    (await asyncio.wait_for(waiting, 8)).problem(404, "not_found")
    (await sidecar.settle("ack", held)).problem(409, "delivery_lost")
    (await sidecar.delete("/v1/subscriptions/work")).problem(404, "not_found")
    await eventually(lambda: _is_empty(sidecar.dead()))
    await sidecar.get("/v1/signals")
    async with fleet.redis_client() as redis:
        assert await redis.keys(fleet.key("*:work")) == []
    await sidecar.subscribe(start="new")
    assert await sidecar.next() == []


async def _is_empty(listing):
    return await listing == []


@pytest.mark.parametrize(
    ("start", "expected"), [(None, ["old", "new"]), ("all", ["old", "new"]), ("new", ["new"]), (0, ["new"])]
)
async def test_start_says_what_a_new_subscription_takes_from_the_log(sidecar, start, expected):
    await sidecar.publish(id="old")
    await sidecar.publish("other.type")

    await sidecar.subscribe(start=start)
    await sidecar.publish(id="new")

    assert await sidecar.work_off() == expected


async def test_start_may_be_a_time(sidecar):
    await sidecar.publish_many(7, prefix="before")
    moment = datetime.now(UTC).isoformat()
    after = await sidecar.publish_many(5, prefix="after")

    await sidecar.subscribe(start=moment)

    assert await sidecar.work_off() == after


async def test_a_back_fill_beside_live_publishing_delivers_each_event_once(sidecar, other):
    old = await sidecar.publish_many(1700, prefix="old")

    async def publish_live():
        return [(await other.publish(id=f"live{number}"))["id"] for number in range(150)]

    live, *_ = await asyncio.gather(publish_live(), sidecar.subscribe(start="all"), other.subscribe(start="all"))
    await sidecar.until_status(backfilling=False)

    assert sorted(await sidecar.work_off()) == sorted(old + live)


@pytest.mark.usefixtures("patient")
async def test_another_sidecar_resumes_a_back_fill_with_the_types_it_began_with(fleet):
    survivor, doomed = await fleet.start(tick=0.2), await fleet.spawn()
    published = await survivor.publish_many(12_000)
    await survivor.publish("other.type")
    putting = asyncio.create_task(doomed.subscribe(start="all"))
    await survivor.until_status(backfilling=True)

    doomed.kill()
    await asyncio.gather(putting, return_exceptions=True)
    assert (await survivor.status())["backlog"] < len(published)
    await survivor.subscribe(types=["other.type"], start="all")
    await fleet.advance("4s")  # the silence after which a back-fill is resumed

    await survivor.until_status(timeout=60, backfilling=False)
    assert await survivor.work_off() == published
