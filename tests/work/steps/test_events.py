"""Steps that wait for an event."""

import asyncio
import json

import pytest

from sidecar.core.log.entries import Entry, Head
from tests.core.faults.test_trimming import until_trimmed_to
from tests.harness.faults import stream_state
from tests.messaging.offload.test_offload import trimming
from tests.work.runs.graphs import submit, task
from tests.work.steps.calls import again, call, one, start, states, step, suspend, suspended, until_nothing_is_kept

PAID = {"type": "order.paid"}


async def event_of(sidecar, delivery, name, **event):
    return (await step(sidecar, delivery, name, event=PAID | event))["result"]["id"]


async def test_an_event_wakes_the_work_and_is_its_result(fleet, sidecar, other):
    delivery = await one(sidecar)
    await suspend(sidecar, delivery, "paid", event=PAID | {"subject": "o1"})
    assert (await suspended(other))[0]["waiting_for"]["event"] == PAID | {"subject": "o1", "run": None}
    await other.publish("order.paid", subject="o2")
    await other.publish("order.paid")
    assert await sidecar.next(wait=0.2) == []
    await other.publish("order.paid", subject="o1", data={"cents": 5})
    delivery = await sidecar.take()
    assert delivery["steps"]["paid"]["result"] == (await sidecar.events(types="order.paid"))[-1]
    await sidecar.ack(delivery)
    await until_nothing_is_kept(fleet)


@pytest.mark.parametrize("is_task", [False, True])
async def test_early_events_go_to_one_step_each_in_order_but_none_from_before_the_work(sidecar, is_task):
    await sidecar.subscribe()
    await sidecar.publish("order.paid", id="too early")
    if is_task:
        await submit(sidecar, {"first": task(), "a": task("first")})
    else:
        await sidecar.publish()
    await sidecar.publish_many(3, "order.paid")
    if is_task:
        await sidecar.ack(await sidecar.take())
    delivery = await sidecar.take()
    assert [await event_of(sidecar, delivery, name) for name in "aab"] == ["e0", "e0", "e1"]
    assert await event_of(sidecar, delivery, "wide", type="order.>") == "e2"
    await suspend(sidecar, delivery, "more", event=PAID)


@pytest.mark.parametrize("is_early", [False, True])
@pytest.mark.parametrize(
    ("wanted", "found"),
    [
        ({"type": "a.b"}, "a.b"),
        ({"type": "a.*.c"}, "a.b.c"),
        ({"type": "*.b.>"}, "a.b.x.c"),
        ({"type": "*"}, "a"),
        ({"type": "a.>", "subject": "s"}, "a.s"),
        ({"type": ">", "run": "r"}, "a.r"),
        ({"type": "a.*", "subject": "s", "run": "r"}, "a.both"),
        ({"type": ">"}, "a.b.x.c"),
        ({"type": "sidecar.run.*"}, "sidecar.run.cancelled"),
    ],
    ids=json.dumps,
)
async def test_the_first_match_is_found(sidecar, is_early, wanted, found):
    delivery = await one(sidecar)
    if not is_early:
        await start(sidecar, delivery, "it", event=wanted)
    await submit(sidecar, {"a": task(to="nobody")}, "other")
    (await sidecar.post("/v1/runs/other/cancel")).ok()
    others = {"a.s": {"subject": "s"}, "a.r": {"run": "r"}, "a.both": {"subject": "s", "run": "r"}}
    for event_type in ("a.b.x.c", "a.b.c", "a", "a.b", *others):
        await sidecar.publish(event_type, **others.get(event_type, {}))
    reply = await step(sidecar, delivery, "it", event=wanted, wait=10)
    assert reply["result"]["type"] == found


async def test_the_first_by_sequence_wins_when_a_later_one_is_admitted_before_it(sidecar):
    delivery = await one(sidecar)
    await suspend(sidecar, delivery, "paid", event=PAID)
    body = b'{"specversion":"1.0","id":"first","type":"order.paid","agent":"a","source":"a"}'
    await sidecar.daemon.kernel.log.append([Entry("k", Head("first", "order.paid", "a"), body)])
    await sidecar.publish("order.paid", id="second")
    assert (await sidecar.take())["steps"]["paid"]["result"]["id"] == "first"


async def test_steps_that_wait_side_by_side_get_an_event_each(sidecar):
    delivery = await one(sidecar)
    for name in "cba":
        await start(sidecar, delivery, name, event=PAID)
    await suspend(sidecar, delivery, "all", all=["a", "b", "c"])
    await sidecar.publish_many(4, "order.paid")
    steps = (await sidecar.take())["steps"]
    assert sorted(steps[name]["result"]["id"] for name in "abc") == ["e0", "e1", "e2"]


async def test_a_forgotten_step_gives_its_event_back(sidecar):
    delivery = await one(sidecar)
    await sidecar.publish_many(3, "order.paid")
    assert [await event_of(sidecar, delivery, name) for name in "ab"] == ["e0", "e1"]
    delivery = await again(sidecar, delivery, forget_steps=["a"])
    assert [await event_of(sidecar, delivery, name) for name in "cd"] == ["e0", "e2"]
    delivery = await again(sidecar, delivery, forget="all")
    assert await event_of(sidecar, delivery, "d") == "e0"


async def test_a_timeout_ends_the_wait_but_spares_an_event_that_came_before(fleet, sidecar):
    delivery = await one(sidecar)
    await sidecar.publish("order.paid")
    assert (await step(sidecar, delivery, "early", event=PAID, timeout=0.001))["state"] == "done"
    await suspend(sidecar, delivery, "never", event=PAID, timeout="1d")
    await fleet.advance("1d")
    delivery = await sidecar.take()
    await sidecar.publish("order.paid", id="late")
    assert delivery["steps"]["never"] == {"state": "timed_out", "result": None, "error": "timeout"}
    assert await event_of(sidecar, delivery, "next") == "late"


@pytest.mark.parametrize("is_early", [False, True])
async def test_a_timeout_spares_an_event_that_is_logged_but_not_yet_admitted(fleet, is_early):
    """As one is that was accepted while Redis was away."""
    sidecar = await fleet.start("alone", tick="1h")
    delivery = await one(sidecar)
    await sidecar.publish("order.noted")  # so that the step begins with a look
    if not is_early:
        await suspend(sidecar, delivery, "paid", event=PAID, timeout="1m")
    body = b'{"specversion":"1.0","id":"in-time","type":"order.paid","agent":"a","source":"a"}'
    await sidecar.daemon.kernel.log.append([Entry("k", Head("in-time", "order.paid", "a"), body)])
    if is_early:
        ended = await step(sidecar, delivery, "paid", event=PAID, timeout=0.001, wait=10)
    else:
        await fleet.advance("1m")
        ended = (await sidecar.take())["steps"]["paid"]
    assert (ended["state"], ended["result"] and ended["result"]["id"]) == ("done", "in-time")


async def test_one_event_wakes_all_that_wait_for_it(fleet, sidecar):
    await sidecar.subscribe()
    ids = await sidecar.publish_many(450)
    await asyncio.gather(*(suspend(sidecar, it, "go", event=PAID) for it in await sidecar.next(max=500)))
    await sidecar.publish("order.paid")
    await sidecar.until_status(suspended=0, backlog=450)
    assert await sidecar.work_off() == ids
    await until_nothing_is_kept(fleet)


async def test_each_piece_of_a_backlog_finds_its_own_early_event(sidecar, patient):
    await sidecar.subscribe()
    await sidecar.publish_many(100)
    for first in range(0, 2500, 500):
        events = [PAID | {"id": f"p{n}", "subject": f"e{(2499 - n) / 25:g}"} for n in range(first, first + 500)]
        (await sidecar.post("/v1/events", events)).ok()
    deliveries = await sidecar.next(max=100)
    found = await asyncio.gather(*(event_of(sidecar, it, "paid", subject=it["event"]["id"]) for it in deliveries))
    assert found == [f"p{2499 - 25 * n}" for n in range(100)]
    await suspend(sidecar, deliveries[0], "more", event=PAID | {"subject": "e0"})


async def test_a_steps_event_outlives_the_log_and_so_does_the_suspended_works_own(fleet):
    sidecar = await trimming(fleet)
    first = await one(sidecar)
    await start(sidecar, first, "paid", event=PAID)
    await suspend(sidecar, first, "nap", sleep="30d")
    await sidecar.publish("order.paid", data="x" * 100_000)
    await sidecar.publish("other.filler")
    await until_trimmed_to(fleet, (await stream_state(fleet)).last_seq)
    await fleet.advance("30d")
    second = await (await fleet.start("without-a-cache")).take()
    assert (second["event"], states(second)) == (first["event"], {"paid": "done", "nap": "done"})
    assert second["steps"]["paid"]["result"]["data"] == "x" * 100_000


async def test_the_arrangements_of_wildcards_are_limited(sidecar):
    delivery = await one(sidecar)
    for count in range(1, 101):
        await start(sidecar, delivery, f"s{count}", event={"type": "a." * count + "*"})
    assert "100" in (await call(sidecar, delivery, "over", event={"type": "*"})).problem(413)
    await start(sidecar, delivery, "alike", event={"type": "b.*"})
