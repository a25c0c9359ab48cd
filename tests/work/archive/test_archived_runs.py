"""An archived run answers as it did from Redis."""

import asyncio
import random

import pytest

from tests.harness.waiting import eventually
from tests.work.archive.moves import QUICK, finish, keys, listed, until_archived, until_messages
from tests.work.runs.graphs import complete, show, states, submit, take_all, task
from tests.work.steps.calls import history, start, step, suspend, until_nothing_is_kept


@pytest.fixture
async def sidecar(fleet):
    sidecar = await fleet.start("first", durability="journal", **QUICK)
    await sidecar.subscribe(max_attempts=1, ack_timeout="1h")
    return sidecar


async def fail(sidecar, id="r"):
    await submit(sidecar, {"a": task(), "b": task("a")}, id)
    await sidecar.nack(await sidecar.take(), error="broken")


async def test_it_is_shown_with_its_tasks_results_and_steps_and_reading_makes_no_second_copy(fleet, sidecar):
    await submit(sidecar, {"a": task(data={"n": 1})}, input={"text": "é\u0000"}, labels={"team": "x"})
    delivery = await sidecar.take()
    await step(sidecar, delivery, "small", result=1)
    await step(sidecar, delivery, "large", result="x" * 200_000)
    await sidecar.ack(delivery, result={"big": 2**63})

    async def everything():
        return await show(sidecar, wait=5), (await sidecar.get("/v1/runs/r/tasks/a")).ok(), await history(sidecar)

    before = await everything()
    for _ in range(2):
        await until_archived(fleet)
        assert await keys(fleet, "work*", "archive_queue", "runs:*") == []
        assert await everything() == before
    await until_archived(fleet)
    await until_messages(fleet, 1)


async def test_lists_and_searches_are_the_same_with_runs_in_both_places_and_bring_none_back(fleet, sidecar):
    pick = random.Random(1)
    for number in range(150):
        labels = {"team": pick.choice("xy"), "tier": pick.choice("123")}
        await submit(sidecar, {"a": {"manual": True}}, f"r{number}", labels=labels)

    async def end(numbers):
        for number in numbers:
            if outcome := pick.choice(["done", "failed", None]):
                (await sidecar.post(f"/v1/runs/r{number}/tasks/a/resolve", {"outcome": outcome})).ok()
            else:
                (await sidecar.post(f"/v1/runs/r{number}/cancel")).ok()

    await end(range(140))
    everything = await listed(sidecar, limit=500)
    since, until = everything[100]["created_at"], everything[30]["created_at"]
    await until_archived(fleet, *(f"r{number}" for number in range(140)))
    for number in range(0, 140, 9):
        await show(sidecar, f"r{number}")
    for query, fits in [
        ({}, lambda it: True),
        ({"state": "running"}, lambda it: it["state"] == "running"),
        ({"state": "failed"}, lambda it: it["state"] == "failed"),
        ({"state": "done", "contains": "1"}, lambda it: it["state"] == "done" and "1" in it["id"]),
        ({"label": "team:x"}, lambda it: it["labels"]["team"] == "x"),
        ({"label": "tier:2", "state": "done"}, lambda it: it["labels"]["tier"] == "2" and it["state"] == "done"),
        ({"since": since, "until": until}, lambda it: since <= it["created_at"] < until),
    ]:
        assert await listed(sidecar, limit=7, **query) == list(filter(fits, everything)), query
    assert await keys(fleet, "run:r1") == []


async def test_a_repeated_submit_gets_the_same_answers(fleet, sidecar):
    body = {"id": "r", "tasks": {"a": task()}}
    (await sidecar.post("/v1/runs", body)).ok(201)
    await complete(sidecar, "a")
    before = (await sidecar.post("/v1/runs", body)).ok(200)
    await until_archived(fleet)
    (await sidecar.post("/v1/runs", body | {"input": 1})).problem(409, "run_conflict")
    assert (await sidecar.post("/v1/runs", body)).ok(200) == before


@pytest.mark.parametrize("how", ["run", "task", "letter"])
async def test_it_is_retried_with_its_steps_and_archived_again(fleet, sidecar, how):
    await submit(sidecar, {"a": task(), "b": task("a")})
    delivery = await sidecar.take()
    await step(sidecar, delivery, "paid", result=7)
    await sidecar.nack(delivery, error="broken")
    await until_archived(fleet)
    (letter,) = await sidecar.dead()
    paths = {"run": "runs/r", "task": "runs/r/tasks/a", "letter": f"dead/{letter['id']}"}
    (await sidecar.post(f"/v1/{paths[how]}/retry")).ok(200, 202)
    assert (await complete(sidecar, "a"))["a"]["steps"]["paid"]["result"] == 7
    await complete(sidecar, "b")
    await until_archived(fleet)
    assert [it["id"] for it in await listed(sidecar, state="done")] == ["r"]
    assert (await listed(sidecar, state="failed"), await sidecar.dead()) == ([], [])
    assert await states(sidecar) == {"a": "done", "b": "done"}
    await until_messages(fleet, 1)


async def test_it_is_forked_and_awaited_by_a_step_and_no_child_takes_its_id(fleet, sidecar):
    await finish(sidecar)
    await until_archived(fleet)
    (await sidecar.post("/v1/runs/r/fork", {"id": "fork", "from": ["b"]})).ok(201)
    await complete(sidecar, "b")
    assert (await show(sidecar, "fork"))["tasks"]["a"]["result"] == "a"
    await until_archived(fleet)
    await sidecar.publish()
    delivery = await sidecar.take()
    taken = await sidecar.post(f"/v1/deliveries/{delivery['id']}/steps/c", {"run": {"id": "r", "tasks": {"z": task()}}})
    taken.problem(409, "run_conflict")
    assert (await step(sidecar, delivery, "await", run={"id": "r"}))["result"]["results"] == {"b": "b"}


async def test_a_cancel_reaches_a_retried_run_beneath_an_archived_one(fleet, sidecar):
    await submit(sidecar, {"top": task(), "open": {"manual": True}}, "top")
    top = await sidecar.take()
    await start(sidecar, top, "child", run={"id": "middle", "tasks": {"middle": task()}})
    middle = await sidecar.take()
    await suspend(sidecar, middle, "child", run={"id": "low", "tasks": {"low": task()}})
    await sidecar.nack(await sidecar.take(), error="broken")
    await complete(sidecar, "middle")
    await until_archived(fleet, "middle", "low")
    assert [it["id"] for it in await listed(sidecar, parent="middle")] == ["low"]

    (await sidecar.post("/v1/runs/low/retry")).ok()
    await finish_another_and_see_it_archived(fleet, sidecar)
    (await sidecar.post("/v1/runs/top/cancel")).ok()
    assert (await show(sidecar, "low", wait=10))["state"] == "cancelled"
    await until_archived(fleet, "top", "middle", "low")


async def finish_another_and_see_it_archived(fleet, sidecar):
    await fleet.advance("20s")
    await submit(sidecar, {"a": {"manual": True}}, "other")
    (await sidecar.post("/v1/runs/other/cancel")).ok()
    await until_archived(fleet, "other")


async def test_a_run_stays_while_a_step_of_its_dead_letter_is_open(fleet, sidecar):
    await submit(sidecar, {"a": task()})
    delivery = await sidecar.take()
    await start(sidecar, delivery, "nap", sleep="1h")
    await sidecar.nack(delivery, error="broken")
    await finish_another_and_see_it_archived(fleet, sidecar)
    assert await keys(fleet, "run:r") == ["run:r"]
    await fleet.advance("1h")
    await eventually(lambda: is_empty(fleet, "steps_due"))
    await fleet.advance("2h")
    await until_archived(fleet)
    assert (await history(sidecar))["nap"]["state"] == "done"


async def is_empty(fleet, *patterns):
    return not await keys(fleet, *patterns)


async def test_all_of_it_goes_with_its_retention_but_not_while_it_has_a_dead_letter(fleet, sidecar):
    await submit(sidecar, {"a": task()}, labels={"team": "x"})
    delivery = await sidecar.take()
    await step(sidecar, delivery, "large", result="x" * 200_000)
    await sidecar.ack(delivery)
    await fail(sidecar, "failed")
    await until_archived(fleet, "r", "failed")
    await fleet.advance("29d")
    assert len(await listed(sidecar)) == 2

    await fleet.advance("1d")
    await until_messages(fleet, 1)
    await until_archived(fleet, "failed")
    (await sidecar.get("/v1/runs/r")).problem(404, "not_found")
    assert [it["id"] for it in await listed(sidecar)] == ["failed"]
    (letter,) = await sidecar.dead()
    (await sidecar.delete(f"/v1/dead/{letter['id']}")).ok(200, 204)
    await fleet.advance("1d")
    await until_messages(fleet, 0)
    await eventually(lambda: is_empty(fleet, "run*", "archive_*"))
    await until_nothing_is_kept(fleet)
    await finish(sidecar)


async def test_a_run_of_many_pages_comes_back_whole_for_readers_at_two_sidecars(fleet, sidecar):
    other, noise = await fleet.start("second", durability="journal"), random.Random(2)
    await submit(sidecar, {f"t{number}": task() for number in range(250)})
    for number, delivery in enumerate((await take_all(sidecar, 250)).values()):
        await step(sidecar, delivery, "one", result=number)
        await sidecar.ack(delivery, result=noise.randbytes(250_000 if number < 5 else 10).hex())
    before, everything = await show(sidecar), await keys(fleet, "run_*", "work*")
    await until_archived(fleet)
    await eventually(lambda: is_empty(fleet, "work*"))
    assert await asyncio.gather(show(sidecar), show(other), show(other)) == [before] * 3
    assert await keys(fleet, "run_*", "work*") == everything
