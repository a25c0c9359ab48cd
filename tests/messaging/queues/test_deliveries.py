import asyncio
from datetime import datetime

import pytest

from tests.harness.faults import until_audited
from tests.harness.monitor import batches_of
from tests.harness.waiting import eventually

TRACE = "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"


@pytest.fixture
async def delivery(sidecar):
    await sidecar.subscribe()
    await sidecar.publish(id="e", run="r1", traceparent=TRACE)
    return await sidecar.take()


async def lapsed_delivery(sidecar):
    await sidecar.subscribe(ack_timeout=0.2)
    await sidecar.publish(id="e")
    delivery = await sidecar.take()
    await sidecar.until_status(in_flight=0, backlog=1)
    await sidecar.subscribe()
    return delivery


async def test_a_claimed_or_acked_event_is_not_dispatched_again(sidecar, other, delivery):
    assert delivery.keys() == {"id", "subscription", "attempt", "fence", "expires_at", "event"}
    assert (delivery["attempt"], delivery["event"]["id"]) == (1, "e")
    assert 0 < delivery["fence"] < 2**53

    await sidecar.publish(id="e")
    assert await other.next() == []
    assert await other.ack(delivery) == {"duplicate": False, "emitted": []}
    await sidecar.publish(id="e")
    assert await other.next(wait=0.1) == []


async def test_callers_at_several_sidecars_share_the_work(fleet, sidecar, other):
    await sidecar.subscribe()
    done = []

    async def work(through):
        deliveries = []
        while True:
            deliveries = deliveries or await through.next(wait=30)
            done.append(deliveries[0]["event"]["id"])
            deliveries = (await through.settle("ack", deliveries[0], next=30)).ok()["deliveries"]

    workers = [asyncio.create_task(work(through)) for through in [sidecar, other] * 8]
    await asyncio.gather(*(it.publish(id=str(n)) for n, it in enumerate([sidecar, other] * 200)))
    await sidecar.until_status(timeout=10, backlog=0, in_flight=0)
    for worker in workers:
        worker.cancel()

    assert sorted(done, key=int) == [str(number) for number in range(400)]


async def test_one_event_wakes_one_waiter_not_the_herd(fleet):
    sidecars = [await fleet.start(tick="1h") for _ in range(3)]
    await sidecars[0].subscribe()
    claims = []
    for it in sidecars:
        submit = it.daemon.kernel.scripts.submit
        it.daemon.kernel.scripts.submit = lambda script, *args, submit=submit: (
            claims.append(script.name) or submit(script, *args)
        )
    waiting = [asyncio.create_task(it.next(wait=50)) for it in sidecars * 10]
    await eventually(
        lambda: sum(len(group.waiters) for it in sidecars for group in it.daemon.kernel.waiters._groups.values()) == 30
    )
    await asyncio.gather(*(it.next(wait=0.2) for it in sidecars))
    claims.clear()

    await sidecars[0].publish()
    done, pending = await asyncio.wait(waiting, return_when=asyncio.FIRST_COMPLETED)
    await sidecars[0].ack(done.pop().result()[0])

    assert claims.count("claim") <= 1  # over a socket, the admit makes it
    for task in pending:
        task.cancel()


async def test_a_wake_that_meets_nobody_is_passed_on(fleet):
    sidecars = [await fleet.start(tick="1h") for _ in range(4)]
    await sidecars[0].subscribe()
    for round in range(8):
        # These leave their sidecars listening, with nobody waiting.
        await asyncio.gather(*(it.next(wait=0.01) for it in sidecars[1:]))
        waiting = asyncio.create_task(sidecars[0].take(wait=8))
        await sidecars[0].next(wait=0.02)

        await sidecars[1].publish(id=str(round))

        assert (await waiting)["event"]["id"] == str(round)


async def test_a_caller_that_leaves_is_left_holding_nothing(sidecar, other):
    await sidecar.subscribe()
    leaving = asyncio.create_task(sidecar.next(wait=50))
    await eventually(sidecar.daemon.kernel.waiters.topics)
    leaving.cancel()
    await eventually(lambda: not sidecar.daemon.kernel.waiters.topics())

    await sidecar.publish()

    assert (await other.take())["attempt"] == 1


async def test_emitted_events_inherit_the_run_and_the_trace_and_name_their_cause(other, delivery):
    await other.subscribe("next", ["out.>"])

    reply = await other.ack(
        delivery, result={"n": 1}, emit=[{"type": "out.a"}, {"type": "out.a", "id": "own", "run": "r2"}]
    )

    first, second = (it["event"] for it in await other.next("next", max=5))
    assert reply == {"duplicate": False, "emitted": [first["id"], "own"]}
    assert (first["run"], first["cause"], first["traceparent"], first["agent"]) == ("r1", "e", TRACE, "second")
    assert (second["run"], second["cause"]) == ("r2", "e")


async def test_concurrent_acks_of_one_delivery_take_effect_once(sidecar, other, delivery):
    replies = await asyncio.gather(
        *(it.ack(delivery, emit=[{"type": "out", "id": str(n)}]) for n, it in enumerate([sidecar, other] * 5))
    )

    (event,) = await sidecar.events(types="out")
    assert sorted(reply["duplicate"] for reply in replies) == [False] + [True] * 9
    assert {tuple(reply["emitted"]) for reply in replies} == {(event["id"],)}


async def test_two_subscriptions_emits_from_one_event_are_distinct(sidecar, delivery):
    await sidecar.subscribe("twin")

    for it in (delivery, await sidecar.take("twin")):
        await sidecar.ack(it, emit=[{"type": "out"}])

    assert len(await sidecar.events(types="out")) == 2


@pytest.mark.parametrize(
    ("second", "status"),
    [
        ({"type": "sidecar.x"}, 400),
        ({}, 400),
        ({"type": "a", "priority": 10}, 400),
        ({"type": "a", "data": "x" * 600_000}, 413),
    ],
    ids=["system-type", "no-type", "priority", "too-large"],
)
async def test_an_ack_with_one_bad_emit_changes_nothing(sidecar, delivery, second, status):
    reply = await sidecar.settle("ack", delivery, {"emit": [{"type": "out"}, second]})

    assert "emit[1]" in reply.problem(status)
    assert await sidecar.events(types="out") == []
    assert (await sidecar.ack(delivery))["duplicate"] is False


async def test_an_ack_can_take_the_next_deliveries(sidecar, delivery):
    reply = await sidecar.settle("ack", delivery, {"emit": [{"type": "job.more"}] * 3}, next=5, max=2)

    assert [it["event"]["id"] for it in reply.ok()["deliveries"]] == reply.json["emitted"][:2]
    assert len((await sidecar.settle("ack", delivery, next=0)).ok()["deliveries"]) == 1
    assert (await sidecar.settle("ack", delivery, next="50ms")).ok()["deliveries"] == []


@pytest.mark.parametrize("body", [None, {"result": "A draft."}])
async def test_a_plain_ack_shares_its_batch_with_the_next_claim_which_a_refusal_stops(fleet, sidecar, body):
    await sidecar.subscribe(max_in_flight=1)
    ids = await sidecar.publish_many(3)
    first, key = await sidecar.take(), {"Idempotency-Key": "k"}

    async with batches_of(fleet) as batches:
        (second,) = (await sidecar.settle("ack", first, body, next=0, headers=key)).ok()["deliveries"]

    assert second["event"]["id"] == ids[1]
    assert any("delivery.acked" in it.text and "delivery.dispatched" in it.text for it in batches)
    assert (await sidecar.settle("ack", first, body, next=0, headers=key)).ok()["deliveries"] == [second]

    await sidecar.subscribe(max_in_flight=2)
    await fleet.write("DEL", fleet.key(f"delivery:{second['id']}"))  # lost, and its sidecar has not heard
    (await sidecar.settle("ack", second, body, next=0)).problem(409, "delivery_lost")
    third = await sidecar.take()
    assert (third["event"]["id"], third["attempt"]) == (ids[2], 1)
    records = await until_audited(fleet, "delivery.dispatched", 3)
    assert [it["event"] for it in records] == ids


async def test_a_batch_of_acks_answers_for_each(sidecar, other):
    await sidecar.subscribe()
    await sidecar.publish_many(4)
    good, lost, bad = await sidecar.next(max=3)
    await sidecar.nack(lost, delay="1h")
    acks = [
        {"id": good["id"], "emit": [{"type": "out", "id": "o"}]},
        {"id": lost["id"]},
        {"id": bad["id"], "emit": [{}]},
    ]

    reply = (await other.post("/v1/acks", acks, next=1, subscription="work")).ok()

    assert reply["acks"][0] == {"id": good["id"], "status": 200, "duplicate": False, "emitted": ["o"]}
    assert [(it["status"], it["code"]) for it in reply["acks"][1:]] == [
        (409, "delivery_lost"),
        (400, "invalid_request"),
    ]
    assert [it["event"]["id"] for it in reply["deliveries"]] == ["e3"]


async def test_an_expired_claim_is_dispatched_again_and_the_old_attempt_is_lost(sidecar, other):
    await sidecar.subscribe(ack_timeout=0.2)
    await sidecar.publish()
    first = await sidecar.take()
    await sidecar.subscribe()

    second = await other.take(wait=8)

    assert (second["attempt"], second["fence"] > first["fence"], second["id"] != first["id"]) == (2, True, True)
    for verb, body in (("ack", {"emit": [{"type": "out"}]}), ("nack", {"outcome": "dead"}), ("extend", {})):
        (await sidecar.settle(verb, first, body)).problem(409, "delivery_lost")
    assert await sidecar.events(types="out") == []
    assert (await sidecar.ack(second))["duplicate"] is False


async def test_a_late_ack_counts_if_nothing_has_replaced_it(sidecar):
    delivery = await lapsed_delivery(sidecar)

    assert len((await sidecar.ack(delivery, emit=[{"type": "out"}]))["emitted"]) == 1

    assert (await sidecar.next(), (await sidecar.status())["backlog"]) == ([], 0)


async def test_a_late_extend_takes_the_claim_up_again(sidecar):
    delivery = await lapsed_delivery(sidecar)

    (await sidecar.settle("extend", delivery)).ok()

    assert (await sidecar.next(), (await sidecar.status())["in_flight"]) == ([], 1)


async def test_a_late_nack_does_not_cost_a_second_attempt(sidecar):
    await sidecar.nack(await lapsed_delivery(sidecar), delay=0)

    assert (await sidecar.take())["attempt"] == 2


async def test_an_extend_moves_the_expiry_either_way(sidecar, other, delivery):
    longer = (await other.settle("extend", delivery, {"ttl": "2h", "progress": {"pages": 3}})).ok()

    assert datetime.fromisoformat(longer["expires_at"]) > datetime.fromisoformat(delivery["expires_at"])
    (held,) = (await other.get("/v1/deliveries")).ok()["deliveries"]
    assert (held["progress"], held["expires_at"]) == ({"pages": 3}, longer["expires_at"])
    (await other.settle("extend", delivery, {"ttl": "50ms"})).ok()
    assert (await sidecar.take(wait=8))["attempt"] == 2


async def test_a_nacked_event_waits_without_holding_up_the_others(sidecar, delivery):
    await sidecar.publish(id="behind")

    assert await sidecar.nack(delivery, delay="1h") == {"duplicate": False, "dead": False}

    assert (await sidecar.nack(delivery, delay=0))["duplicate"] is True
    (await sidecar.settle("ack", delivery)).problem(409, "delivery_lost")
    assert await sidecar.work_off() == ["behind"]


async def test_the_backoff_doubles_with_jitter_up_to_its_maximum(fleet, sidecar):
    await sidecar.subscribe(backoff={"initial": 1000, "max": 5000})
    delays = []
    async with fleet.redis_client() as redis:
        for earlier_tries in range(5):
            sequence = int((await sidecar.publish())["sequence"])
            for _ in range(earlier_tries):
                await sidecar.nack(await sidecar.take(), delay=0)
            await sidecar.nack(await sidecar.take())
            delays.append(await redis.zscore(fleet.key("delayed:work"), sequence) / 1000 - (await redis.time())[0])

    for delay, full in zip(delays, [1000, 2000, 4000, 5000, 5000], strict=True):
        assert full * 0.74 <= delay <= full + 1
    assert len({round(delay / full, 2) for delay, full in zip(delays, [1000, 2000, 4000, 5000, 5000], strict=True)}) > 1


async def test_busy_costs_no_attempt(sidecar):
    await sidecar.subscribe(max_attempts=1, backoff={"initial": 0.01, "max": 0.02})
    await sidecar.publish()
    seen = []
    for _ in range(4):
        seen.append(await sidecar.take())
        await sidecar.nack(seen[-1], outcome=" Busy")

    assert [it["attempt"] for it in seen] == [1] * 4
    assert [it["fence"] for it in seen] == sorted({it["fence"] for it in seen})


async def test_who_holds_what_can_be_filtered_and_paged(sidecar, other):
    for name in ("a", "b"):
        await sidecar.subscribe(name)
    await sidecar.publish_many(3, run="r1")
    await sidecar.publish(id="x", run="r2")
    await sidecar.next("a", max=4)
    await other.next("b", max=4)

    async def held(**query):
        page = (await sidecar.get("/v1/deliveries", **query)).ok()
        return [(it["agent"], it["subscription"], it["event"]["id"]) for it in page["deliveries"]], page["cursor"]

    assert await held(run="r2") == ([("first", "a", "x"), ("second", "b", "x")], None)
    first_page, cursor = await held(subscription="b", limit=3)
    assert [id for *_, id in first_page] == ["e0", "e1", "e2"]
    assert await held(subscription="b", cursor=cursor) == ([("second", "b", "x")], None)


async def test_an_event_id_in_place_of_a_delivery_id_is_explained(sidecar, delivery):
    assert "not its event's" in (await sidecar.settle("ack", delivery["event"])).problem(404, "not_found")


async def test_a_caller_may_ask_for_a_shorter_claim(sidecar):
    await sidecar.subscribe()
    await sidecar.publish_many(2)
    (first,) = await sidecar.next(ttl="50ms")
    await sidecar.until_status(in_flight=0)

    (second,) = (await sidecar.settle("ack", first, next=0, ttl="50ms")).ok()["deliveries"]

    again = await sidecar.take()
    assert (again["event"], again["attempt"]) == (second["event"], 2)


async def test_publishing_an_emitted_event_again_is_a_duplicate_but_reusing_its_id_is_not(sidecar, delivery):
    await sidecar.ack(delivery, emit=[{"type": "out"}])
    (emitted,) = await sidecar.events(types="out")

    assert (await sidecar.post("/v1/events", emitted)).ok()["duplicate"] is True
    assert (await sidecar.publish("later", id=emitted["id"]))["duplicate"] is False


async def test_busy_answers_do_not_lengthen_the_wait_after_a_failure(sidecar):
    await sidecar.subscribe(backoff={"initial": 0.1})
    await sidecar.publish()
    for _ in range(12):
        await sidecar.nack(await sidecar.take(), outcome="busy", delay=0)

    await sidecar.nack(await sidecar.take())

    assert (await sidecar.take())["attempt"] == 2


async def test_a_long_first_backoff_raises_the_default_maximum(sidecar):
    assert (await sidecar.subscribe(backoff={"initial": "10m"}))["backoff"] == {"initial": 600, "max": 600}


async def test_a_delivery_that_was_given_back_cannot_be_made_a_dead_letter(sidecar, delivery):
    await sidecar.nack(delivery)

    (await sidecar.settle("nack", delivery, {"outcome": "dead"})).problem(409, "delivery_lost")


async def test_a_listing_finds_what_lies_behind_more_than_one_script_looks_at(sidecar):
    await sidecar.subscribe(max_in_flight=2000)
    await sidecar.subscribe("rare", ["other.>"])
    await sidecar.publish_many(1001)
    while await sidecar.next(max=500):
        pass
    await sidecar.publish_many(2, "other.thing", prefix="r")
    await sidecar.next("rare", max=2)

    first = (await sidecar.get("/v1/deliveries", subscription="rare", limit=1)).ok()
    second = (await sidecar.get("/v1/deliveries", subscription="rare", limit=1, cursor=first["cursor"])).ok()

    assert [it["event"]["id"] for it in first["deliveries"] + second["deliveries"]] == ["r0", "r1"]
    assert second["cursor"] is None
