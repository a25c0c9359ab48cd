"""Outside A2A agents as workers."""

import json

import pytest
from aiohttp import web

from sidecar.core import timing
from sidecar.work.a2a.remote import Trouble, check_endpoint
from tests.harness.waiting import eventually
from tests.work.a2a.callers import Caller, message, offer, serve, state
from tests.work.a2a.outside import TOKEN, Outside
from tests.work.archive.test_faults import has_no_keys
from tests.work.steps import calls as steps

PATH = "/v1/subscriptions/far"


@pytest.fixture
async def outside(monkeypatch):
    monkeypatch.setattr(timing, "A2A_POLL_SECONDS", (0.02, 0.05))
    async with Outside() as agent:
        yield agent


async def delegate(sidecar, outside, **settings):
    return await sidecar.subscribe("far", callback=outside.callback, backoff={"initial": 0.01}, **settings)


async def submit(sidecar, id="r", input=None, **task):
    (await sidecar.post("/v1/runs", {"id": id, "input": input, "tasks": {"a": {"to": "far", **task}}})).ok()


async def ended(sidecar, id="r"):
    run = (await sidecar.get(f"/v1/runs/{id}", wait=30)).ok()
    assert run["state"] != "running", run
    return run["tasks"]["a"]


async def until_recorded(sidecar, run="r"):
    async def has_step():
        return "a2a.task" in await steps.history(sidecar, run=run)

    await eventually(has_step)


async def test_a_token_is_kept_never_shown_and_not_moved_to_another_url(fleet, sidecar, outside):
    shown = {"url": outside.callback["url"], "concurrency": 1, "protocol": "a2a", "has_token": True}
    assert (await delegate(sidecar, outside))["callback"] == shown
    assert (await sidecar.get("/v1/namespace")).ok()["format"] == 2
    assert (await sidecar.patch(PATH, {"callback": {"concurrency": 2}})).ok()["callback"] == shown | {"concurrency": 2}
    for reply, cause in [
        (await sidecar.patch(PATH, {"callback": {"url": sidecar.url}}), "give a token too"),
        (await sidecar.patch(PATH, {"callback": {"protocol": "http"}}), "for the protocol 'a2a'"),
        (await sidecar.patch(PATH, {"callback": {"token": f"Bearer {TOKEN}"}}), "no space"),
        (await sidecar.put(PATH, {"callback": shown}), "has_token"),
    ]:
        assert cause in reply.problem(400)
        assert TOKEN not in reply.body.decode()

    outside.replies["SendMessage"] = lambda: web.Response(status=401, text=f"I do not know {TOKEN}.")
    await submit(sidecar, max_attempts=1)
    assert (await ended(sidecar))["error"].endswith("has the status 401. I do not know ***.")
    seen = [(await sidecar.get(path)).ok() for path in (PATH, "/v1/subscriptions", "/v1/dead", "/v1/runs/r")]
    assert TOKEN not in json.dumps([seen, await fleet.audit()])
    plain = await sidecar.patch(PATH, {"callback": {"url": sidecar.url, "protocol": None, "token": None}})
    assert plain.ok()["callback"] == {"url": sidecar.url, "concurrency": 2}


async def test_work_goes_out_as_parts_and_comes_back_as_a_value_however_long_it_takes(sidecar, outside):
    await delegate(sidecar, outside, ack_timeout=2)
    await submit(sidecar, "r0", {"topic": "tides"}, data="Check it.", subject="order-1")
    first = (await outside.task(0))["history"][0]
    assert first["parts"] == [{"text": "Check it."}, {"data": {"input": {"topic": "tides"}}}]
    await eventually(lambda: outside.calls.count("GetTask") > 70)
    await outside.move(0, "COMPLETED", [{"text": "Lo"}, {"text": "oks"}], [{"text": "fine."}])
    assert (await ended(sidecar, "r0")).items() >= {"result": "Looks\nfine.", "attempt": 1}.items()

    await submit(sidecar, "r1", data={"n": 2**70}, subject="order-1")
    await outside.move(1, "COMPLETED", [{"data": [2**70]}])
    assert (await ended(sidecar, "r1"))["result"] == [2**70]
    second = outside.tasks["t1"]["history"][0]
    assert (second["parts"], second["contextId"]) == ([{"data": {"n": 2**70}}], first["contextId"])

    outside.modes, mixed = ["text/plain"], [{"text": "See"}, {"url": f"{outside.origin}/file"}]
    await submit(sidecar, "r2", data=[1])
    await outside.move(2, "COMPLETED", mixed)
    assert (await ended(sidecar, "r2"))["result"] == {"text": "See", "parts": mixed}
    assert outside.tasks["t2"]["history"][0]["parts"] == [{"text": "[1]"}]

    await sidecar.publish(data={"text": "An event."})
    await outside.move(3, "COMPLETED")
    await sidecar.until_status("far", backlog=0, in_flight=0)
    assert outside.tasks["t3"]["history"][0]["parts"] == [{"text": "An event."}]

    outside.replies["SendMessage"] = lambda: web.json_response({"result": {"message": {"parts": [{"text": "Hi."}]}}})
    await submit(sidecar, "r3")
    assert (await ended(sidecar, "r3"))["result"] == "Hi."
    assert "CancelTask" not in outside.calls


async def test_only_a_task_that_failed_or_is_gone_is_begun_again(sidecar, outside):
    await delegate(sidecar, outside)
    await submit(sidecar)
    await outside.move(0, "FAILED")
    await outside.task(1)
    await until_recorded(sidecar)
    outside.calls.clear()
    outside.replies["GetTask"] = lambda: web.Response(status=502)
    await eventually(lambda: outside.calls.count("GetTask") > 3)
    outside.tasks["t1"], outside.replies = None, {}
    await outside.move(2, "REJECTED", says="Not my field.")

    task = await ended(sidecar)
    assert (task["attempt"], task["error"]) == (3, "The outside agent's task is REJECTED. Not my field.")
    assert len(outside.tasks) == 3
    assert outside.tasks["t0"]["history"][0]["messageId"] != outside.tasks["t2"]["history"][0]["messageId"]

    for number, (reply, cause) in enumerate(
        [
            (lambda: web.Response(text="<html>"), "is not JSON"),
            (lambda: web.json_response({"result": {"task": {"id": 1}}}), "is not A2A 1.0"),
            (lambda: web.json_response({"result": {}}), "neither a task nor a message"),
            (lambda: web.json_response({"error": {"code": -32005, "message": "No."}}), "with -32005. No."),
            (lambda: web.Response(status=307, headers={"Location": "/rpc"}), "status 307"),
        ]
    ):
        outside.replies["SendMessage"] = reply
        await submit(sidecar, f"r{number}", max_attempts=1)
        assert cause in (await ended(sidecar, f"r{number}"))["error"]


async def test_a_card_cannot_send_the_sidecar_to_a_host_that_is_not_listed(sidecar, outside):
    outside.endpoint = "http://unlisted.invalid/rpc"
    await delegate(sidecar, outside)
    await submit(sidecar, max_attempts=1)
    assert "'unlisted.invalid', which is not in SIDECAR_CALLBACK_HOSTS" in (await ended(sidecar))["error"]

    def is_listed(url):
        return "//listed.invalid/" in url

    check_endpoint("https://listed.invalid/rpc", "https://listed.invalid/", is_listed)
    for url, cause in [
        ("https://localhost/v1/events", "not in SIDECAR_CALLBACK_HOSTS"),
        ("http://listed.invalid/rpc", "came by https"),
        ("https://unlisted.invalid\\@listed.invalid/", "must be an http or https URL"),
        ("file:///rpc", "must be an http or https URL"),
    ]:
        with pytest.raises(Trouble, match=cause):
            check_endpoint(url, "https://listed.invalid/", is_listed)


async def test_kills_start_no_task_twice_and_lose_no_cancel(fleet, other, outside):
    sidecar = await fleet.spawn("first")

    async def come_back():
        await fleet.advance("1m")  # past the dead sidecar's hold
        sidecar.launch()
        await sidecar.until_ready()

    outside.callback["concurrency"] = 3
    await delegate(sidecar, outside)
    for id in ("recorded", "cancelled"):
        await submit(other, id)
        await until_recorded(other, id)
    outside.may_answer.clear()
    await submit(other, "unanswered")
    await outside.task(2)
    sidecar.kill()
    outside.may_answer.set()
    (await other.post("/v1/runs/cancelled/cancel")).ok()
    await come_back()

    await outside.until_cancelled(1)
    for number, id in ((0, "recorded"), (2, "unanswered")):
        await outside.move(number, "COMPLETED", [{"text": id}])
        assert (await ended(other, id))["result"] == id
    assert outside.calls.count("SendMessage") == 3


async def test_a_cancel_or_a_timeout_is_passed_on_also_amid_the_message_or_an_outage(fleet, outside):
    sidecar = await fleet.start(tick=3600)
    await delegate(sidecar, outside)
    outside.may_answer.clear()
    await submit(sidecar, "early")
    await outside.task(0)
    (await sidecar.post("/v1/runs/early/cancel")).ok()
    await outside.until_cancelled(0)
    outside.may_answer.set()

    await submit(sidecar, timeout="1m", max_attempts=2)
    await until_recorded(sidecar)
    outside.calls.clear()
    outside.replies["CancelTask"] = lambda: web.Response(status=503)
    await fleet.advance("61s")
    await eventually(lambda: "CancelTask" in outside.calls)
    outside.replies.clear()

    async def is_tried_again():
        await fleet.advance("10s")
        await sidecar.daemon.kernel.ticker.run_once()
        return outside.tasks["t1"]["status"]["state"] == "TASK_STATE_CANCELED"

    await eventually(is_tried_again)

    (await sidecar.post("/v1/runs/r/retry")).ok()
    await outside.move(2, "COMPLETED", [{"text": "In time."}])
    assert (await ended(sidecar)).items() >= {"result": "In time.", "attempt": 1}.items()
    await eventually(lambda: has_no_keys(fleet, "a2a*"))

    await submit(sidecar, "left")
    await until_recorded(sidecar, "left")
    await sidecar.daemon.drain()
    assert (await sidecar.get("/v1/runs/left")).ok()["tasks"]["a"]["state"] == "ready"
    assert outside.tasks["t3"]["status"]["state"] == "TASK_STATE_WORKING"


async def test_an_outside_agents_questions_reach_an_a2a_caller_or_a_person(fleet, outside):
    sidecar = await serve(fleet)
    await offer(sidecar, callback=outside.callback)
    ada = Caller(sidecar.public)

    async def asked(task):
        async def question():
            return (await ada.get(task))["status"].get("message")

        return (await eventually(question))["parts"]

    task = await ada.begin(message("Book it."))
    for turn, (question, answer) in enumerate([("When?", "Monday."), ("Where?", "Oslo.")], start=2):
        await outside.move(0, "INPUT_REQUIRED", says=question)
        assert await asked(task) == [{"text": question}]
        await sidecar.until_status(suspended=1, in_flight=0)
        await ada.begin(last := message(answer, taskId=task["id"]))
        await eventually(lambda turn=turn: len(outside.tasks["t0"]["history"]) == turn)
    await outside.move(0, "COMPLETED", says="Booked.")
    task = (await ada.call("SendMessage", message=last))["task"]
    assert (state(task), task["artifacts"][0]["parts"]) == ("COMPLETED", [{"text": "Booked."}])
    assert [it["parts"][0]["text"] for it in outside.tasks["t0"]["history"]] == ["Book it.", "Monday.", "Oslo."]

    for number in (1, 2):
        task = await ada.begin()
        await outside.move(number, "INPUT_REQUIRED", says="Sure?")
        await asked(task)
        await sidecar.until_status(suspended=1)
        if number == 1:
            (it,) = (await sidecar.get("/v1/approvals")).ok()["approvals"]
            (await sidecar.post(f"/v1/runs/{it['run']}/tasks/{it['task']}/resolve", {"outcome": "failed"})).ok()
        else:
            await ada.call("CancelTask", id=task["id"])
        await outside.until_cancelled(number)
