"""Sleeps, groups, and what it means for work to be suspended."""

import asyncio

import pytest

from sidecar.core.formats.times import format_time
from tests.harness.faults import until_audited
from tests.harness.waiting import eventually
from tests.work.runs.graphs import show, submit, task
from tests.work.steps.calls import (
    STARTED,
    SUSPENDED,
    call,
    done,
    history,
    one,
    start,
    states,
    step,
    suspend,
    suspended,
    until_nothing_is_kept,
)


async def test_a_sleep_ends_the_delivery_and_costs_no_attempt(fleet, sidecar, other):
    first = await one(sidecar, max_attempts=1, max_in_flight=1)
    await suspend(sidecar, first, "nap", sleep="3d")
    assert await step(other, first, "nap", sleep="3d") == SUSPENDED
    (await call(other, first, "else", result=1)).problem(409, "delivery_lost")
    for verb in ("ack", "nack", "extend"):
        (await sidecar.settle(verb, first)).problem(409, "delivery_lost")
    status = await sidecar.status()
    assert {"suspended": 1, "backlog": 0, "in_flight": 0, "parked": 0, "oldest_age": 0}.items() <= status.items()
    (listed,) = await suspended(other)
    assert (listed["event"]["id"], listed["waiting_for"]["step"]) == (first["event"]["id"], "nap")

    await sidecar.publish(id="next")
    assert await sidecar.work_off() == ["next"]
    await fleet.advance("71h")
    assert await sidecar.next(wait=0.2) == []
    await fleet.advance("1h")
    second = await other.take()
    assert (second["attempt"], second["event"], states(second)) == (1, first["event"], {"nap": "done"})
    assert await step(other, second, "nap", sleep="3d") == done(replayed=True)
    await other.ack(second)
    await until_nothing_is_kept(fleet)
    await until_audited(fleet, "delivery.acked", 2)
    actions = [it["action"] for it in await fleet.audit() if it.get("event") == first["event"]["id"]]
    wanted = ["delivery.dispatched", "step.started", "delivery.suspended", "step.done", "event.woken"]
    assert actions[1:6] == wanted


async def test_a_sleep_may_name_its_end(fleet, sidecar):
    delivery = await one(sidecar)
    assert await step(sidecar, delivery, "past", sleep="2001-01-01T00:00:00Z") == done()
    assert await step(sidecar, delivery, "none", sleep=0) == done()
    until = format_time(int(await fleet.now() + 3600) * 1000)
    await suspend(sidecar, delivery, "until", sleep=until)
    assert (await suspended(sidecar))[0]["waiting_for"]["until"] == until


async def test_a_wait_keeps_the_claim_past_its_timeout(fleet, sidecar):
    delivery = await one(sidecar, ack_timeout="1m", max_attempts=1)
    waiting = asyncio.create_task(step(sidecar, delivery, "nap", sleep="2m", wait="4m"))

    async def is_held():
        (claim,) = (await sidecar.get("/v1/deliveries")).ok()["deliveries"]
        return claim["expires_at"] > format_time(int(await fleet.now() + 180) * 1000)

    await eventually(is_held)
    await fleet.advance("2m")
    assert await waiting == done()
    assert await step(sidecar, delivery, "long", sleep="1h", wait=0.1, suspend=False) == STARTED
    await fleet.advance("1m")
    await sidecar.until_status(dead=1)


async def test_a_wait_that_runs_out_suspends(sidecar):
    await suspend(sidecar, await one(sidecar), "nap", sleep="1h", wait=0.1)


async def test_a_wait_ends_when_the_delivery_is_lost(sidecar, other):
    delivery = await one(sidecar)
    await start(sidecar, delivery, "nap", sleep="1h")
    waiting = asyncio.create_task(call(other, delivery, "nap", wait=50))
    await eventually(other.daemon.kernel.waiters.topics)
    await sidecar.nack(delivery)
    (await asyncio.wait_for(waiting, 10)).problem(409, "delivery_lost")


async def test_all_and_any_end_with_their_steps(fleet, sidecar):
    delivery = await one(sidecar)
    assert await step(sidecar, delivery, "nothing", all=[]) == done()
    await start(sidecar, delivery, "slow", sleep="2h")
    await start(sidecar, delivery, "cut", sleep="9h", timeout="1h")
    await start(sidecar, delivery, "both", all=["slow", "cut", "slow", "nothing"])
    await start(sidecar, delivery, "impatient", all=["slow"], timeout="90m")
    await suspend(sidecar, delivery, "first", any=["both", "slow", "cut"])
    await fleet.advance("1h")
    delivery = await sidecar.take()
    assert (delivery["steps"]["first"]["result"], delivery["steps"]["cut"]["state"]) == ("cut", "timed_out")
    await suspend(sidecar, delivery, "both")
    await fleet.advance("1h")
    delivery = await sidecar.take()
    assert (states(delivery)["both"], states(delivery)["impatient"]) == ("done", "timed_out")
    assert await step(sidecar, delivery, "later", any=["slow", "cut"]) == done("cut")
    await sidecar.ack(delivery)
    await until_nothing_is_kept(fleet)


async def test_only_the_step_that_it_is_suspended_on_wakes_work(fleet, sidecar):
    delivery = await one(sidecar)
    await start(sidecar, delivery, "short", sleep="1m")
    await suspend(sidecar, delivery, "long", sleep="1h")
    await fleet.advance("2m")
    assert await sidecar.next(wait=0.3) == []


async def test_a_suspended_task_is_running_and_never_stalled(fleet, sidecar):
    await sidecar.subscribe()
    await submit(sidecar, {"a": task()})
    delivery = await sidecar.take()
    await step(sidecar, delivery, "paid", result=5)
    await start(sidecar, delivery, "open", sleep="9d")
    await suspend(sidecar, delivery, "nap", sleep="3d")
    await fleet.advance("2d")
    assert await sidecar.next(wait=0.3) == []
    run = await show(sidecar)
    waiting = run["tasks"]["a"]
    assert (run["stalled"], waiting["state"], waiting["waiting_for"]["kind"]) == (None, "running", "sleep")
    assert [it["task"] for it in await suspended(sidecar, run="r", subscription="work")] == ["a"]
    assert await suspended(sidecar, run="other") == await suspended(sidecar, subscription="other") == []

    await fleet.advance("1d")
    delivery = await sidecar.take()
    assert "waiting_for" not in (await show(sidecar))["tasks"]["a"]
    await step(sidecar, delivery, "paid", result=6)
    await sidecar.ack(delivery)
    steps = await history(sidecar)
    assert [(name, it["state"], it["replays"]) for name, it in steps.items()] == [
        ("paid", "done", 1),
        ("open", "cancelled", 0),
        ("nap", "done", 0),
    ]
    assert steps["nap"]["started_at"] < steps["nap"]["until"] <= steps["nap"]["ended_at"]
    await fleet.advance("31d")
    await until_nothing_is_kept(fleet)


@pytest.mark.parametrize("of_run", [None, "r"])
async def test_suspended_work_is_listed_in_pages(sidecar, of_run):
    await sidecar.subscribe("idle", types=["none"])
    for name in ("a", "z"):
        await sidecar.subscribe(name)
    ids = await sidecar.publish_many(3, run="r")
    for name in ("a", "z"):
        for delivery in await sidecar.next(name, max=3):
            await suspend(sidecar, delivery, "nap", sleep="1h")
    found, cursor = [], None
    for _ in range(3):
        page = (await sidecar.get("/v1/suspended", limit=2, cursor=cursor, run=of_run)).ok()
        found, cursor = found + [(it["subscription"], it["event"]["id"]) for it in page["suspended"]], page["cursor"]
    assert (sorted(found), cursor) == ([(name, id) for name in "az" for id in ids], None)


async def test_a_task_keeps_its_steps_when_its_subscription_is_made_anew(sidecar):
    await sidecar.subscribe()
    await submit(sidecar, {"a": task()})
    delivery = await sidecar.take()
    await step(sidecar, delivery, "paid", result=5)
    await suspend(sidecar, delivery, "nap", sleep="3d")
    (await sidecar.delete("/v1/subscriptions/work")).ok()
    assert (await show(sidecar))["tasks"]["a"]["no_subscriber"]
    assert await suspended(sidecar, run="r") == []
    await sidecar.subscribe()
    assert states(await sidecar.take()) == {"paid": "done", "nap": "waiting"}


async def test_suspending_releases_leases_and_closes_a_breaker(fleet, sidecar):
    delivery = await one(sidecar, breaker={"failures": 1, "cooldown": 60})
    await sidecar.nack(delivery, delay=0)
    await fleet.advance(60)
    trial = await sidecar.take()
    (await sidecar.post("/v1/leases/printer", {"delivery": trial["id"]})).ok()
    await suspend(sidecar, trial, "nap", sleep="1h")
    (await sidecar.post("/v1/leases/printer", {})).ok()
    await sidecar.publish_many(2)
    assert len(await sidecar.next(max=2)) == 2


async def test_suspended_work_is_no_backlog_and_is_not_debounced(fleet, sidecar):
    await sidecar.subscribe(max_backlog=1, debounce=0.05)
    await sidecar.publish(id="first", subject="s")
    await suspend(sidecar, await sidecar.take(), "nap", sleep="1h")
    await sidecar.publish(id="second", subject="s")
    await sidecar.ack(await sidecar.take())
    await fleet.advance("1h")
    assert (await sidecar.take())["event"]["id"] == "first"


async def test_suspensions_do_not_lengthen_a_backoff(sidecar):
    delivery = await one(sidecar, backoff={"initial": 0.05})
    for number in range(10):
        await suspend(sidecar, delivery, f"nap {number}", sleep=0.005)
        delivery = await sidecar.take()
    await sidecar.nack(delivery, outcome="busy")
    assert (await sidecar.take())["attempt"] == 1


@pytest.mark.parametrize("is_changed_meanwhile", [False, True])
async def test_suspended_work_keeps_its_place_in_an_order(fleet, sidecar, is_changed_meanwhile):
    delivery = await one(sidecar, subject="s", order="none" if is_changed_meanwhile else "subject")
    await suspend(sidecar, delivery, "nap", sleep="1h")
    await sidecar.subscribe(order="subject")
    await sidecar.publish(id="behind", subject="s")
    await sidecar.publish(id="beside", subject="t")
    assert await sidecar.work_off() == ["beside"]
    await fleet.advance("1h")
    await sidecar.until_status(suspended=0)
    assert await sidecar.work_off() == [delivery["event"]["id"], "behind"]
