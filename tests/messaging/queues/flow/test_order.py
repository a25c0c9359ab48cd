import asyncio
import random
from collections import defaultdict

import pytest

from tests.messaging.queues.flow.steps import (
    append_unadmitted,
    expire,
    ids,
    publish,
    put_budget,
    waiting_take,
    work_off,
)


@pytest.mark.parametrize("order", ["subject", "strict"])
async def test_a_crowd_keeps_the_order_through_retries_expiries_and_dead_letters(crowd, order):
    chance, seen, running = random.Random(1), defaultdict(list), set()

    async def handle(delivery):
        event = delivery["event"]
        lane = event["subject"] if order == "subject" else None
        assert lane not in running
        running.add(lane)
        seen[lane].append(event["sequence"])
        await crowd.sidecar.status()
        running.remove(lane)
        verdict = chance.choice(["ack"] * 6 + ["retry", "retry", "dead", None])
        if verdict is None:
            await crowd.sidecar.settle("extend", delivery, {"ttl": 0.001})
        return verdict

    async def produce(sidecar):
        for _ in range(12):
            await sidecar.publish(subject=chance.choice("abcde"), priority=chance.randrange(10))

    await put_budget(crowd.sidecar, burst=3, rate=300, per=1)
    others = {"budget": "quota", "max_in_flight": 4, "breaker": {"failures": 2, "cooldown": 0.02}}
    async with crowd.working(handle, order=order, **others):
        await asyncio.gather(*map(produce, crowd.sidecars))
        await crowd.sidecar.until_status(backlog=0, in_flight=0, timeout=40)
    assert all(sequences == sorted(sequences) for sequences in seen.values())
    assert sum(len(set(sequences)) for sequences in seen.values()) == 36


async def test_subjects_run_in_parallel_and_events_without_one_are_unordered(sidecar):
    await sidecar.subscribe(order="subject")
    subjects = ["a", "a b", "a.b", "A", "a!", "é", "0000000000000001"]
    await publish(sidecar, *({"id": f"{it}{turn}", "subject": it} for turn in (1, 2) for it in subjects))
    await sidecar.publish_many(2)

    assert ids(await sidecar.next(max=100)) == [*(f"{subject}1" for subject in subjects), "e0", "e1"]


async def test_a_retry_holds_its_subject_and_a_dead_letter_frees_it(sidecar, other):
    await sidecar.subscribe(order="subject", max_attempts=2)
    await sidecar.publish_many(3, subject="a")
    await sidecar.nack(await sidecar.take(), delay=0.2)
    again = await other.take()
    assert ids([again]) == ["e0"]
    taking = await waiting_take(other)

    await sidecar.nack(again)
    await sidecar.ack(await taking)
    (await sidecar.post("/v1/dead/retry", {"subscription": "work"})).ok()
    assert await sidecar.work_off() == ["e2", "e0"]


async def test_a_late_ack_or_extend_keeps_the_order(sidecar):
    await sidecar.subscribe(order="strict")
    await sidecar.publish_many(2)
    late = await sidecar.take()
    await expire(sidecar, late)
    (await sidecar.settle("extend", late)).ok()
    assert await sidecar.next() == []

    await expire(sidecar, late)
    await sidecar.ack(late)
    assert await sidecar.work_off() == ["e1"]


async def test_nothing_overtakes_an_event_in_a_gap_of_the_log(fleet, sidecar):
    await sidecar.subscribe(order="subject")
    await append_unadmitted(fleet, id="missed", subject="a")
    taking = await waiting_take(sidecar)
    await sidecar.publish(id="seen", subject="a")

    assert ids([await taking]) == ["missed"]
    assert await sidecar.next() == []


async def test_a_live_event_does_not_overtake_the_back_fill(fleet, wires, sidecar):
    wired = await fleet.start(tick="1h", **wires.urls)
    old = await sidecar.publish_many(3, subject="a")
    trap = wires.trap("before backfill")
    subscribing = asyncio.create_task(wired.subscribe(order="subject"))
    await trap.sprung()
    await sidecar.publish(id="live", subject="a")
    early = await sidecar.next()
    trap.release()
    await subscribing

    assert ids(early) in ([], ["e0"])
    for delivery in early:
        await sidecar.ack(delivery)
    assert ids(early) + await work_off(sidecar, 4 - len(early)) == [*old, "live"]


async def test_a_back_fill_of_many_pages_is_in_order(sidecar):
    await publish_rounds(sidecar, 4)
    await sidecar.subscribe(order="subject")
    assert_rounds_in_order(await work_off(sidecar, 1200), 4)


async def publish_rounds(sidecar, rounds):
    """For 300 subjects, with later rounds at higher priorities."""
    for turn in range(rounds):
        await publish(sidecar, *({"id": f"{n} {turn}", "subject": str(n), "priority": turn} for n in range(300)))


def assert_rounds_in_order(done, rounds):
    turns = defaultdict(list)
    for subject, turn in map(str.split, done):
        turns[subject].append(int(turn))
    assert list(turns.values()) == [list(range(rounds))] * 300


@pytest.mark.usefixtures("patient")
async def test_a_long_backlog_takes_on_a_new_order(sidecar):
    await sidecar.subscribe()
    await publish_rounds(sidecar, 8)
    await sidecar.subscribe(order="strict")
    await sidecar.subscribe(order="subject")
    assert_rounds_in_order(await work_off(sidecar, 2400), 8)


@pytest.mark.usefixtures("patient")
async def test_dropping_the_order_frees_a_long_backlog(sidecar, other):
    await sidecar.subscribe(order="strict", max_in_flight=5000)
    published = await sidecar.publish_many(1200)
    first = await sidecar.take()
    taking = await waiting_take(other)

    await sidecar.subscribe(max_in_flight=5000)
    for delivery in (first, await taking):
        await sidecar.ack(delivery)
    assert await work_off(sidecar, 1198) == published[2:]


async def test_a_new_order_waits_for_the_deliveries_that_are_out(sidecar):
    await sidecar.subscribe()
    await sidecar.publish_many(4, subject="a")
    first, second, third = await sidecar.next(max=3)
    await sidecar.nack(first, delay=0)
    await sidecar.publish(id="apart", subject="b")

    await sidecar.subscribe(order="subject")
    assert await sidecar.work_off() == ["apart"]
    await sidecar.nack(third, delay=0)
    assert await sidecar.next() == []
    await sidecar.ack(second)
    assert await sidecar.work_off() == ["e0", "e2", "e3"]


async def test_an_expired_delivery_cannot_be_extended_out_of_turn(sidecar):
    await sidecar.subscribe()
    await sidecar.publish_many(2)
    _, second = await sidecar.next(max=2)
    await expire(sidecar, second)

    await sidecar.subscribe(order="strict")
    (await sidecar.settle("extend", second)).problem(409, "delivery_lost")
