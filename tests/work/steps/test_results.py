"""Steps that end at once, and what acks, nacks and dead letters do to them."""

import asyncio

import pytest

from tests.work.runs.graphs import submit, task
from tests.work.steps.calls import again, call, done, history, one, path, start, states, step, until_nothing_is_kept

MIB = 1024 * 1024


@pytest.mark.parametrize("value", [None, 0, "", {"a": [1, "é"]}, "x" * 20_000], ids=lambda it: str(it)[:10])
async def test_the_first_result_stands_in_every_attempt(fleet, sidecar, other, value):
    first = await one(sidecar)
    assert "steps" not in first
    assert await step(sidecar, first, "a/b ü", result=value) == done(value)
    assert await step(other, first, "a/b ü", result="later") == done(value, replayed=True)

    second = await again(other, first)
    assert second["steps"] == {"a/b ü": {"state": "done", "result": value, "error": None}}
    assert await step(other, second, "a/b ü", sleep="3d", ask=7) == done(value, replayed=True)
    assert await step(other, second, "a/b ü") == done(value, replayed=True)
    (await call(sidecar, first, "late", result=1)).problem(409, "delivery_lost")
    (await sidecar.get(path(second, "late"))).problem(404)
    await sidecar.ack(second)
    await until_nothing_is_kept(fleet)


async def test_a_result_keeps_its_bytes(sidecar):
    delivery = await one(sidecar)
    text = b'{"n": 1.10000000000000000001, "big": 123456789012345678901234567890}'
    assert text in (await sidecar.post(path(delivery, "a"), b'{"result": %b}' % text)).body
    assert text in (await sidecar.get(path(delivery, "a"))).body


async def test_of_concurrent_calls_one_records_its_result(sidecar, other):
    delivery = await one(sidecar)
    replies = await asyncio.gather(*(step([sidecar, other][n % 2], delivery, "a", result=n) for n in range(20)))
    assert len({it["result"] for it in replies}) == 1
    assert [it["replayed"] for it in replies].count(False) == 1


async def test_a_repeat_with_the_same_key_gets_the_first_answer(sidecar):
    delivery = await one(sidecar)
    for name, first in (("small", 1), ("large", "x" * 10_000)):
        for result in (first, first, "another"):
            reply = await sidecar.post(path(delivery, name), {"result": result}, headers={"Idempotency-Key": "k"})
            assert reply.ok() == done(first)


async def test_a_result_of_16_mib_is_kept_outside_redis_and_omitted_from_the_delivery(fleet, sidecar, patient):
    delivery, largest = await one(sidecar), "x" * (16 * MIB - 2)
    assert "16 MiB" in (await call(sidecar, delivery, "over", result=largest + "x")).problem(413)
    results = {"half": "h" * (MIB // 2), "largest": largest, "small": 1, "more": "m" * (MIB // 2)}
    for name, result in results.items():
        assert await step(sidecar, delivery, name, result=result) == done(result)
    async with fleet.redis_client() as redis:
        assert sum([await redis.memory_usage(key) for key in await redis.keys(fleet.key("work*"))]) < 4096

    delivery = await again(sidecar, delivery)
    assert [name for name, it in delivery["steps"].items() if it.get("result_omitted")] == ["largest", "more"]
    assert delivery["steps"]["half"]["result"] == results["half"]
    assert (await sidecar.get(path(delivery, "largest"))).ok()["result"] == largest
    await sidecar.ack(delivery)
    await until_nothing_is_kept(fleet)


async def test_work_may_have_ten_thousand_steps_and_no_more(fleet, sidecar, patient):
    delivery, names = await one(sidecar), [f"s{n}" for n in range(9_999)]
    for first in range(0, len(names), 100):
        await asyncio.gather(*(step(sidecar, delivery, name, result=name) for name in names[first : first + 100]))
    assert await step(sidecar, delivery, "all", all=names) == done()
    assert "10,000" in (await call(sidecar, delivery, "over", result=1)).problem(413, "too_large")
    delivery = await again(sidecar, delivery)
    assert {name: it["result"] for name, it in delivery["steps"].items()} == {it: it for it in names} | {"all": None}
    delivery = await again(sidecar, delivery, forget="all")
    assert "steps" not in delivery
    assert await step(sidecar, delivery, "s9000", result="anew") == done("anew")
    await sidecar.ack(delivery)
    await until_nothing_is_kept(fleet)


async def test_bad_input_names_its_cause_and_leaves_the_delivery_claimed(sidecar):
    delivery = await one(sidecar)
    await step(sidecar, delivery, "known", result=1)
    for body, cause in [
        ({}, "needs a kind"),
        ({"wait": 1, "sleep": None}, "needs a kind"),
        ({"result": None, "sleep": 1}, "'result' and 'sleep'"),
        ({"slep": 1}, "'sleep'"),
        ({"sleep": "soon"}, "'sleep'"),
        ({"sleep": -1}, "'sleep'"),
        ({"sleep": 1, "timeout": 0}, "'timeout'"),
        ({"sleep": 1, "wait": "6m"}, "'wait'"),
        ({"sleep": 1, "suspend": "no"}, "'suspend'"),
        ({"event": {}}, "'type'"),
        ({"event": "a.b"}, "'event'"),
        ({"event": {"type": "a.>.b"}}, "'event.type'"),
        ({"event": {"type": "a", "subject": ""}}, "'event.subject'"),
        ({"ask": {"data": 1}}, "'ask.to'"),
        ({"ask": {"to": "work", "needs": ["x"]}}, "x"),
        ({"run": {}}, "'tasks'"),
        ({"run": []}, "'run'"),
        ({"run": {"tasks": {}}}, "at least one task"),
        ({"run": {"tasks": {"a": task("b"), "b": task("a")}}}, "cycle"),
        ({"job": {"provider": "openai"}}, "'id'"),
        ({"all": ["known", "unknown"]}, 'no step "unknown"'),
        ({"any": ["known", "bad"]}, "cycle"),
        ({"any": []}, "'any'"),
        ({"all": "known"}, "'all'"),
        ([], "JSON object"),
    ]:
        assert cause in (await sidecar.post(path(delivery, "bad"), body)).problem(400, "invalid_request")
        assert (await sidecar.get(f"/v1/deliveries/{delivery['id']}")).ok() == {"state": "claimed"}
    assert states(await again(sidecar, delivery)) == {"known": "done"}


async def test_nothing_but_a_good_step_moves_the_format(sidecar):
    await sidecar.subscribe()
    await submit(sidecar, {"a": task()})
    delivery = await sidecar.take()
    (await call(sidecar, delivery, "a")).problem(400)
    (await sidecar.get(path(delivery, "a"))).problem(404)
    assert (await sidecar.get("/v1/suspended")).ok() == {"suspended": [], "cursor": None}
    assert await history(sidecar) == {}
    (await sidecar.get("/v1/runs/r/tasks/b/steps")).problem(404)
    delivery = await again(sidecar, delivery, forget="all", forget_steps=["a"])
    assert not sidecar.daemon.kernel.formats.is_in_use("steps")
    await step(sidecar, delivery, "a", result=1)
    assert (await sidecar.get("/v1/namespace")).ok()["format"] == 2


async def test_a_nack_forgets_only_what_it_is_told_to(sidecar):
    delivery = await one(sidecar)
    for name in "abc":
        await step(sidecar, delivery, name, result=name)
    await start(sidecar, delivery, "nap", sleep="1h")
    await start(sidecar, delivery, "both", all=["a", "nap"])
    delivery = await again(sidecar, delivery, forget="calls")
    assert len(delivery["steps"]) == 5
    delivery = await again(sidecar, delivery, outcome="busy", forget_steps=["a", "never reached"])
    assert states(delivery) == {"b": "done", "c": "done", "nap": "waiting"}
    assert await step(sidecar, delivery, "a", result="anew") == done("anew")
    assert "steps" not in await again(sidecar, delivery, forget=" ALL")


@pytest.mark.parametrize("is_task", [False, True])
@pytest.mark.parametrize(("body", "kept"), [(None, {"paid": "done"}), ({"forget": "all"}, {})])
async def test_a_retried_dead_letter_keeps_the_steps_that_are_done(sidecar, is_task, body, kept):
    await sidecar.subscribe()
    await (submit(sidecar, {"a": task()}) if is_task else sidecar.publish())
    delivery = await sidecar.take()
    await step(sidecar, delivery, "paid", result=1)
    await start(sidecar, delivery, "nap", sleep="1h")
    assert (await step(sidecar, delivery, "late", sleep="1h", timeout=0.01, wait=5))["state"] == "timed_out"
    await sidecar.nack(delivery, outcome="dead")
    (letter,) = await sidecar.dead()
    (await sidecar.post(f"/v1/dead/{letter['id']}/retry", body)).ok()
    assert states(await sidecar.take()) == kept


@pytest.mark.parametrize("ending", ["drop the letter", "delete with a letter", "delete while claimed"])
async def test_steps_go_with_their_letter_or_subscription(fleet, sidecar, ending):
    delivery = await one(sidecar)
    await step(sidecar, delivery, "large", result="x" * 10_000)
    await start(sidecar, delivery, "paid", event={"type": "paid"}, timeout="1h")
    if "letter" in ending:
        await sidecar.nack(delivery, outcome="dead")
    if "drop" in ending:
        (await sidecar.delete(f"/v1/dead/{(await sidecar.dead())[0]['id']}")).ok()
    else:
        (await sidecar.delete("/v1/subscriptions/work")).ok()
    await until_nothing_is_kept(fleet)


async def test_each_subscription_has_its_own_steps_for_an_event(sidecar):
    await sidecar.subscribe("second")
    first, second = await one(sidecar), await sidecar.take("second")
    assert [await step(sidecar, it, "a", result=it["id"]) for it in (first, second)] == [
        done(first["id"]),
        done(second["id"]),
    ]


async def test_an_expired_delivery_records_until_it_is_replaced(fleet, sidecar):
    first = await one(sidecar, ack_timeout=60)
    await fleet.advance(61)
    await sidecar.until_status(in_flight=0)
    assert await step(sidecar, first, "a", result=1) == done(1)
    assert states(await sidecar.take()) == {"a": "done"}
    (await call(sidecar, first, "b", result=1)).problem(409, "delivery_lost")
