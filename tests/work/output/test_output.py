"""What workers say, and what readers of a run get."""

import asyncio
import json

from tests.harness import faults
from tests.harness.waiting import eventually
from tests.work.archive.moves import QUICK, keys, until_archived
from tests.work.output.said import a_task, brief, page, post, read, say, shown, to_the_end, until_read
from tests.work.runs.graphs import submit, task
from tests.work.steps.calls import again, suspend


async def test_a_reader_elsewhere_gets_a_run_from_before_its_first_output_to_its_end(fleet):
    one, other = await fleet.start("one"), await fleet.start("other")
    await one.subscribe()
    await submit(one, {"quiet": task(), "a": task("quiet"), "b": task("a")})
    await one.ack(await one.take())
    async with other.stream("/v1/runs/r/output") as stream:
        delivery = await one.take()
        await say(one, delivery, *"Hello")
        body = b'[{"text": " \\ud83c\\udf0a\\n"}, {"data": {"n":\n 1.10}}, {"text": ""}, {"text": "!"}]'
        assert (await post(one, delivery, body)).ok(202) == {"accepted": 4}
        await other.ack(delivery)
        await one.ack(await one.take())
        events = await to_the_end(stream)
    items = [it["data"] for it in events]
    assert brief(items) == [
        *("quiet running", "quiet done", "a running", "Hello 🌊\n", {"n": 1.1}, "!", "a done"),
        *("b running", "b done", "end done"),
    ]
    assert items[3] == {"kind": "text", "run": "r", "task": "a", "attempt": 1, "text": "H"} | {
        "dispatch": str(delivery["fence"])
    }
    assert any("1.10" in it["raw"] for it in events)
    assert await read(one, limit=1) == items

    for count, event in enumerate(events[:-1], 1):
        async with one.stream("/v1/runs/r/output", {"Last-Event-ID": event["id"]}, after="0") as stream:
            assert await to_the_end(stream) == events[count:]
    at_the_end = {"Accept": "text/event-stream", "Last-Event-ID": events[-1]["id"]}
    assert (await one.get("/v1/runs/r/output", headers=at_the_end)).status == 204
    assert not [it for it in await fleet.audit() if "output" in it["action"]]


async def test_runs_without_output_store_nothing_for_it_and_a_read_upgrades_nothing(fleet):
    sidecar = await fleet.start()
    delivery = await a_task(sidecar)
    waiting = asyncio.create_task(page(sidecar, wait=30))
    assert await page(sidecar, wait=0.1) == {"output": [], "cursor": "0"}
    await sidecar.ack(delivery)
    assert (
        brief((await waiting)["output"]) == brief(await read(sidecar, limit=1)) == ["a running", "a done", "end done"]
    )
    assert "output" not in (await sidecar.get("/v1/namespace")).ok()["features"]
    (await sidecar.get("/v1/runs/none/output")).problem(404)

    delivery = await a_task(sidecar, "loud")
    await say(sidecar, delivery, "x")
    await sidecar.ack(delivery)
    await read(sidecar, "loud")
    before = (await faults.stream_state(fleet, "output")).messages
    await sidecar.ack(await again(sidecar, await a_task(sidecar, "quiet")))
    assert brief(await read(sidecar, "quiet")) == ["a running", "a done", "end done"]
    assert (await faults.stream_state(fleet, "output")).messages == before
    assert await keys(fleet, "*output*:quiet", "output_notes:*", "output_due") == []


async def test_a_reset_takes_back_what_was_said_since_the_last_suspension_and_frees_its_keys(fleet):
    sidecar = await fleet.start()
    first = await a_task(sidecar)
    assert await say(sidecar, first, "1", "again", key="one") == 1
    await suspend(sidecar, first, "nap", sleep=0.01)
    (await post(sidecar, first, {"text": "late"})).problem(409, "delivery_lost")
    delivery = await sidecar.take()
    for _ in range(2):
        body = [{"text": "1", "key": "one"}, {"text": "2", "key": "two"}, {"text": "3"}, {"text": "2", "key": "two"}]
        assert (await post(sidecar, delivery, body)).ok(202) == {"accepted": 2}
        await say(sidecar, delivery, "4", "5")
        old, delivery = delivery, await again(sidecar, delivery)
        (await post(sidecar, old, {"text": "late"})).problem(409, "delivery_lost")
    for _ in range(2):
        (await post(sidecar, delivery, {"text": "6"}, headers={"Idempotency-Key": "k"})).ok(202)
    await sidecar.ack(delivery)
    items = await read(sidecar)
    failed = ["a running", "2345", "a reset"]
    assert brief(items) == ["a running", "1", *failed, *failed, "a running", "6", "a done", "end done"]
    assert [it["attempt"] for it in items if it["kind"] == "reset"] == [1, 2]
    assert shown(items) == {"a": "16"}


async def test_an_expired_delivery_keeps_its_text_until_another_replaces_it(fleet):
    sidecar = await fleet.start()
    delivery = await a_task(sidecar)
    await say(sidecar, delivery, "slow")
    await fleet.advance("1h")
    await sidecar.until_status(in_flight=0)
    await say(sidecar, delivery, " but sure")
    await sidecar.ack(delivery)
    assert brief(await read(sidecar)) == ["a running", "slow but sure", "a done", "end done"]


async def test_descendants_are_included_and_what_was_said_before_a_cancel_stays(fleet):
    sidecar = await fleet.start()
    await suspend(sidecar, await a_task(sidecar), "ask", run={"id": "child", "tasks": {"c": task()}})
    await suspend(sidecar, await sidecar.take(), "ask", run={"id": "leaf", "tasks": {"l": task()}})
    leaf = await sidecar.take()
    await say(sidecar, leaf, *"deep")
    (await sidecar.post("/v1/runs/r/cancel")).ok()
    await until_read(sidecar, ["l running", "deep", "l cancelled", "end cancelled"], "leaf")
    (await post(sidecar, leaf, {"text": "late"})).problem(409, "delivery_lost")
    for run in ("r", "child"):
        items = await read(sidecar, run)
        assert shown(items) == {"l": "deep"}
        assert [(it["run"], it["state"]) for it in items if it["kind"] == "end"] == [(run, "cancelled")]
        assert items[-1]["kind"] == "end"
        assert {it["run"] for it in items if it["task"] == "l"} == {"leaf"}


async def test_output_follows_a_run_through_the_archive_and_a_retry_but_not_to_the_next_with_its_id(fleet):
    sidecar = await fleet.start(run_retention="1h", **QUICK)
    delivery = await a_task(sidecar)
    await say(sidecar, delivery, "kept", key="kept")
    await suspend(sidecar, delivery, "nap", sleep=0.01)
    delivery = await sidecar.take()
    await say(sidecar, delivery, "wrong", key="k")
    await sidecar.nack(delivery, outcome="dead")
    first = await page(sidecar)
    assert brief(first["output"]) == ["a running", "kept", "a running", "wrong", "a failed", "end failed"]
    await until_archived(fleet)
    assert await page(sidecar) == first
    await until_archived(fleet)

    (await sidecar.post("/v1/runs/r/retry")).ok()
    async with sidecar.stream("/v1/runs/r/output") as stream:
        delivery = await sidecar.take()
        assert [await say(sidecar, delivery, "right", key=key) for key in ("kept", "k")] == [0, 1]
        await sidecar.ack(delivery)
        items = [it["data"] for it in await to_the_end(stream)]
    assert brief(items[6:]) == ["a reset", "a running", "right", "a done", "end done"]
    assert await read(sidecar, after=first["cursor"]) == items[6:]
    assert shown(items) == {"a": "keptright"}

    last = (await page(sidecar))["cursor"]
    await fleet.advance("2h")
    await until_gone(fleet, sidecar)
    await say(sidecar, await a_task(sidecar), "new", key="kept")
    assert brief(await read(sidecar)) == brief(await read(sidecar, after=last)) == ["a running", "new"]


async def until_gone(fleet, sidecar):
    async def is_gone():
        await fleet.advance("1m")
        return (await sidecar.get("/v1/runs/r/output")).status == 404

    await eventually(is_gone)


async def test_an_event_speaks_under_its_run_whether_or_not_that_exists(fleet):
    sidecar = await fleet.start()
    await sidecar.subscribe()
    await sidecar.publish(run="thread")
    delivery = await sidecar.take()
    await say(sidecar, delivery, "a", key="k")
    await sidecar.nack(delivery, outcome="dead")
    (await sidecar.post(f"/v1/dead/{(await sidecar.dead())[0]['id']}/retry")).ok()
    for text in ("b", "c"):
        delivery = await sidecar.take()
        assert await say(sidecar, delivery, text, key="k") == 1
        await say(sidecar, delivery, "!", "!")
        await (sidecar.nack(delivery, delay=0) if text == "b" else sidecar.ack(delivery))
    await until_read(sidecar, ["a", "None reset", "b!!", "None reset", "c!!"], "thread")
    assert await keys(fleet, "work_output:*") == []

    own = await a_task(sidecar, tenant="acme")
    deliveries = {}
    for tenant in ("acme", "other"):
        await sidecar.publish(run="r", tenant=tenant)
        deliveries[tenant] = await sidecar.take()
    assert "another tenant's" in (await post(sidecar, deliveries["other"], {"text": "x"})).problem(409, "run_conflict")
    await say(sidecar, deliveries["acme"], *"aside")
    await sidecar.ack(own)
    assert shown(await read(sidecar)) == {None: "aside"}
    assert "has ended" in (await post(sidecar, deliveries["acme"], {"text": "x", "key": "k"})).problem(409)


async def test_bad_output_is_refused_with_its_cause(fleet):
    sidecar = await fleet.start()
    delivery = await a_task(sidecar)
    for body, status, cause in (
        ({}, 400, "either 'text' or 'data'"),
        ({"text": "a", "data": 1}, 400, "either"),
        ({"txt": "a"}, 400, "'text'"),
        ([{"text": "a"}, {"text": 1}], 400, "output[1]"),
        ({"text": "a", "key": ""}, 400, "key"),
        (b'{"text": "\\ud83c"}', 400, "surrogate"),
        ([{"text": "a"}] * 501, 413, "500"),
        ({"text": "a" * 2**19}, 413, "512 KiB"),
    ):
        assert cause in (await post(sidecar, delivery, body)).problem(status)
    (await post(sidecar, {"id": "0" * 32}, {"text": "a"})).problem(409, "delivery_lost")
    assert "cursor" in (await sidecar.get("/v1/runs/r/output", after="x")).problem(400)
    await sidecar.publish()
    assert "no 'run'" in (await post(sidecar, await sidecar.take(), {"text": "a"})).problem(400)
    large = "é" * (2**18 - 20)
    for key in (None, "k"):
        (await post(sidecar, delivery, f'{{"text": "{large}", "key": {json.dumps(key)}}}'.encode())).ok(202)
    assert brief(await read(sidecar)) == ["a running", large * 2]


async def test_a_wide_run_has_each_tasks_text_between_its_start_and_its_end(fleet):
    one, other = await fleet.start("one"), await fleet.start("other")
    await one.subscribe(max_in_flight=1000)
    await submit(one, {f"t{number}": task() for number in range(400)})
    await one.until_status(backlog=400)
    deliveries = await one.next(max=400)  # more than its first output has time to note

    async def work(delivery):
        await say(one, delivery, delivery["event"]["task"], "!")
        await other.ack(delivery)

    await asyncio.gather(*map(work, deliveries))
    *items, end = await read(other)
    by_task = {}
    for item in items:
        by_task.setdefault(item["task"], []).append(item)
    assert (len(by_task), end["state"]) == (400, "done")
    assert all(brief(own) == [f"{name} running", f"{name}!", f"{name} done"] for name, own in by_task.items())
