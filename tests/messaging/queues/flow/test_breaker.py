import asyncio
import time

from tests.harness.waiting import eventually
from tests.messaging.queues.flow.steps import announced, expire, ids, put_budget, waiting_take

SIGNALS = "sidecar.breaker.*"


async def set_breaker(sidecar, cooldown="1h", failures=2, **settings):
    await sidecar.subscribe(breaker={"failures": failures, "cooldown": cooldown}, **settings)


async def fail(sidecar, times=1, **body):
    for _ in range(times):
        await sidecar.nack(await sidecar.take(), delay=0, **body)


async def state(sidecar):
    return (await sidecar.status())["breaker_state"]


async def test_only_failures_in_a_row_open_it_and_busy_is_neither(sidecar):
    await set_breaker(sidecar)
    await sidecar.publish_many(3)
    await fail(sidecar)
    await sidecar.ack(await sidecar.take())
    await fail(sidecar)
    await fail(sidecar, 3, outcome="busy")
    assert await state(sidecar) == "closed"

    await expire(sidecar, await sidecar.take())
    await sidecar.until_status(breaker_state="open", held_by="breaker")
    assert await sidecar.next() == []
    assert await announced(sidecar, SIGNALS, 1) == ["opened"]
    (event,) = await sidecar.events(types=SIGNALS)
    assert event["data"] == {"subscription": "work", "failures": 2, "cooldown": 3600}


async def test_a_crowd_gets_one_trial_and_then_all_the_rest_at_no_cost_in_attempts(crowd):
    seen, go = [], asyncio.Event()

    async def handle(delivery):
        seen.append((delivery["event"]["id"], delivery["attempt"]))
        if len(seen) <= 2:
            return "retry"
        await go.wait()
        return "ack"

    async with crowd.working(handle, breaker={"failures": 1, "cooldown": 0.15}):
        await crowd.sidecar.publish(id="first")
        await eventually(lambda: len(seen) == 3)
        rest = await crowd.sidecar.publish_many(20)
        await crowd.sidecar.until_status(breaker_state="half_open", held_by="breaker", in_flight=1, backlog=20)
        go.set()
        await crowd.sidecar.until_status(breaker_state="closed", backlog=0, in_flight=0)
    assert sorted(seen) == sorted([("first", 1), ("first", 2), ("first", 3), *((id, 1) for id in rest)])
    assert await announced(crowd.sidecar, SIGNALS, 2) == ["opened", "closed"]


async def test_a_failed_trial_begins_a_whole_new_cooldown(sidecar, other):
    await set_breaker(sidecar, cooldown=0.3, failures=1)
    await sidecar.publish_many(3)
    delivery = await sidecar.take()
    for _ in range(2):
        began = time.time()
        await sidecar.nack(delivery, delay="1h")
        (delivery,) = await other.next(max=10, wait=10)
        assert time.time() - began > 0.299


async def test_a_busy_trial_is_followed_by_another_and_an_expired_one_reopens(sidecar):
    await set_breaker(sidecar, cooldown=0.01)
    await sidecar.publish_many(3)
    await fail(sidecar, 2)
    await fail(sidecar, outcome="busy")
    assert await state(sidecar) == "half_open"

    (trial,) = await sidecar.next(max=10)
    await set_breaker(sidecar)
    await expire(sidecar, trial)
    assert await state(sidecar) == "open"


async def test_deliveries_that_were_out_when_it_opened_have_no_say(sidecar):
    await set_breaker(sidecar, failures=1)
    await sidecar.publish_many(3)
    failing, succeeding, _ = await sidecar.next(max=3)
    await sidecar.nack(failing, delay=0)

    await sidecar.ack(succeeding)
    assert await state(sidecar) == "open"


async def test_a_shorter_cooldown_applies_to_an_open_breaker(sidecar, other):
    await set_breaker(sidecar)
    await sidecar.publish()
    await fail(sidecar, 2)
    taking = await waiting_take(other)

    await set_breaker(sidecar, cooldown=0.05)
    assert (await taking)["attempt"] == 3


async def test_dropping_the_setting_closes_it(sidecar):
    await set_breaker(sidecar)
    await sidecar.publish_many(2)
    await fail(sidecar, 2)

    await sidecar.subscribe()
    assert ids(await sidecar.next(max=10)) == ["e0", "e1"]
    assert await state(sidecar) is None
    assert await announced(sidecar, SIGNALS, 2) == ["opened", "closed"]


async def test_the_status_names_the_first_of_several_things_that_hold_dispatch(sidecar):
    await put_budget(sidecar, burst=2)
    settings = {"max_in_flight": 2, "breaker": {"failures": 1, "cooldown": "1h"}, "budget": "quota"}
    await sidecar.subscribe(**settings)
    await sidecar.publish_many(3)
    await sidecar.nack((await sidecar.next(max=3))[0], delay=0)
    settings["max_in_flight"] = 1
    assert (await sidecar.post("/v1/subscriptions/work/pause")).ok()["held_by"] == "paused"
    await sidecar.post("/v1/subscriptions/work/resume")

    for name in list(settings):
        await sidecar.subscribe(**settings)
        assert (await sidecar.status())["held_by"] == name
        del settings[name]
    await sidecar.subscribe()
    assert (await sidecar.status())["held_by"] is None
