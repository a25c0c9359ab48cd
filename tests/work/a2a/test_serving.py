"""Subscriptions as A2A agents."""

import asyncio
import json

import pytest

from sidecar.cli.local.servers import free_port
from sidecar.core import timing
from sidecar.core.settings import SettingsError
from sidecar.messaging.queues.subscriptions import SubscriptionService
from tests.harness.client import Client
from tests.harness.waiting import eventually
from tests.work.a2a.callers import CLIENTS, Caller, message, offer, say, serve, state
from tests.work.steps import calls as steps

CARD = "/a2a/work/.well-known/agent-card.json"


async def test_a_card_is_public_and_a_call_needs_a_token_for_that_agent(fleet):
    sidecar = await serve(fleet, public_url="https://agents.example/fleet/", api_token="token-of-the-api")
    await offer(sidecar, "team.é/1")
    await sidecar.subscribe("team.quiet", description="Not offered.")
    public = sidecar.public

    reply = await public.get(CARD)
    assert reply.ok()["description"] == "Writes."
    assert reply.json["supportedInterfaces"][0]["url"] == "https://agents.example/fleet/a2a/work"
    assert (await public.get(CARD, headers={"If-None-Match": reply.headers["ETag"]})).status == 304
    (await public.get(CARD.replace("work", "team.quiet"))).problem(404)
    (await sidecar.get(CARD)).problem(404)
    copy = sidecar.daemon.services[SubscriptionService].definitions
    copy.version, copy.by_name = None, {}  # as in a sidecar that has started during an outage
    (await public.get(CARD)).ok()

    (await public.post("/a2a/work", {})).problem(401)
    for name, agent, status in [
        ("eve", "work", 401),
        ("eve", "absent", 401),
        ("the-api", "work", 401),
        ("bob", "team.é/1", 403),
        ("bob", "absent", 403),
        ("ada", "team.quiet", 404),
    ]:
        (await Caller(public, name, agent).reply("SendMessage", message=message())).problem(status)
    assert await Caller(public, "ada", "team.é/1").ids() == []
    assert (await sidecar.get("/v1/runs")).ok()["runs"] == []


async def test_a_message_is_one_task_of_one_run_and_its_call_is_kept_alive_until_the_result(fleet, monkeypatch):
    monkeypatch.setattr(timing, "A2A_KEEP_ALIVE_SECONDS", 0.02)
    sidecar, other = await serve(fleet, tick=3600), await serve(fleet, "second", tick=3600)
    ada = Caller(sidecar.public)
    parts = [{"text": "One"}, {"url": "http://127.0.0.1:9/a"}, {"raw": "_-8"}, {"data": 2**70}, {"text": "é"}]
    sent = message(parts=parts, contextId="chat")
    body = {"jsonrpc": "2.0", "id": 2**70, "method": "SendMessage", "params": {"message": sent}}

    async with sidecar.public.session.post(sidecar.public.url + ada.path, json=body, headers=ada.headers) as waiting:
        assert await waiting.content.readexactly(2) == b"  "
        repeats = await asyncio.gather(*(Caller(it.public).begin(sent) for it in (sidecar, other) * 3))
        event = (delivery := await other.take())["event"]
        assert (event["data"], event["tenant"]) == ({"text": "One\né", "parts": parts}, "acme")
        assert event["subject"].endswith(":chat")
        assert {it["id"] for it in repeats} == {event["run"]}
        assert (state(repeats[0]), state(await ada.get(repeats[0]))) == ("SUBMITTED", "WORKING")
        await say(other, delivery, text="Thinking.")
        await other.ack(delivery, result={"words": 2**70})
        reply = json.loads(await waiting.read())

    task = reply["result"]["task"]
    assert (reply["id"], state(task), task["contextId"]) == (2**70, "COMPLETED", "chat")
    assert task["artifacts"] == [{"artifactId": "result", "name": "result", "parts": [{"data": {"words": 2**70}}]}]
    assert task["history"] == [sent | {"taskId": task["id"]}]
    await fleet.advance("1m")  # into the archive
    assert await ada.begin(sent | {"parts": [{"text": "Other."}]}) == await ada.get(task) == task
    assert "history" not in await ada.get(task, historyLength=0)
    assert await other.next() == []


async def test_a_stream_has_each_word_once_through_a_failed_attempt_a_question_and_its_answer(fleet, monkeypatch):
    monkeypatch.setattr("sidecar.work.a2a.streaming._LAST_WORDS_SECONDS", 3)
    sidecar, other = await serve(fleet, tick=3600), await serve(fleet, "second", tick=3600)
    ada = Caller(sidecar.public)

    async with ada.stream("SendStreamingMessage", message=message()) as first:
        delivery = await other.take()
        await say(other, delivery, text="A false start")
        await first.until(lambda it: it.text == "A false start")
        delivery = await steps.again(other, delivery)
        for word in ("Looking", " around. "):
            await say(other, delivery, text=word)
        await steps.suspend(other, delivery, "which", approval="Which one?", caller=True)
        await first.until()
    assert (first.states, first.text) == (["SUBMITTED", "WORKING", "INPUT_REQUIRED"], "Looking around. ")
    task = first.task
    assert task["status"]["message"]["parts"] == [{"text": "Which one?"}]

    answer = message("The red one.", taskId=task["id"])
    async with ada.stream("SendStreamingMessage", message=answer) as second:
        delivery = await other.take()
        assert delivery["steps"]["which"]["result"] == {"text": "The red one.", "parts": answer["parts"]}
        await say(other, delivery, text="Blue")
        await second.until(lambda it: it.text == "Looking around. Blue")
        delivery = await steps.again(other, delivery)
        await say(other, delivery, text="Red")
        async with Caller(other.public).stream("SubscribeToTask", id=task["id"]) as late:
            await late.until(lambda it: it.text == "Looking around. Red")
            await say(other, delivery, data={"done": 1})
            await other.ack(delivery, result="Red it is.")
            await asyncio.gather(second.until(), late.until())
    for it in (second, late):
        assert (it.states, it.text) == (["WORKING", "COMPLETED"], "Looking around. Red")
        *_, last_output, result = it.artifacts.values()
        assert (last_output[-1], result) == ({"data": {"done": 1}}, [{"text": "Red it is."}])
    history = (await ada.get(task))["history"]
    assert [it["parts"][0]["text"] for it in history] == ["Hello.", "Which one?", "The red one."]
    assert (await ada.get(task, historyLength=1))["history"] == [answer | {"contextId": task["contextId"]}]
    assert (await ada.error("SubscribeToTask", id=task["id"]))["code"] == -32004


async def test_a_caller_answers_only_its_own_questions_and_each_with_another_message(fleet):
    sidecar = await serve(fleet, tick=3600)
    await sidecar.subscribe("helper", ())
    ada, first = Caller(sidecar.public), message()
    task = await ada.begin(first)
    delivery = await sidecar.take()
    assert "goes with 'approval'" in (await steps.call(sidecar, delivery, "x", sleep=1, caller=True)).problem(400)

    await steps.start(sidecar, delivery, "pay", approval={"caller": True})
    (await sidecar.post(f"/v1/runs/{task['id']}/fork", {"id": "fork"})).ok()
    await steps.suspend(sidecar, await sidecar.take(), "which", approval="The fork's question.", caller=True)
    assert state(await ada.get(task)) == "WORKING"
    assert (await ada.error("SendMessage", message=message(taskId=task["id"])))["code"] == -32004

    await steps.start(sidecar, delivery, "help", ask={"to": "helper"})
    helping = await sidecar.take("helper")
    waiting = asyncio.create_task(ada.call("SendMessage", message=first))
    await steps.start(sidecar, helping, "size", approval={"sizes": [1, 2]}, caller=True)
    assert (await waiting)["task"]["status"]["message"]["parts"] == [{"data": {"sizes": [1, 2]}}]
    await steps.start(sidecar, delivery, "colour", approval="Colour?", caller=True)
    assert await ada.ids(status="TASK_STATE_INPUT_REQUIRED") == [task["id"]]

    answer = message("2", taskId=task["id"])
    assert (await ada.error("SendMessage", message=answer | {"contextId": "other"}))["code"] == -32602
    await asyncio.gather(*(ada.begin(answer) for _ in range(4)))
    await ada.begin(first | {"taskId": task["id"]})
    assert (await ada.begin(answer))["status"]["message"]["parts"] == [{"text": "Colour?"}]
    assert (await steps.step(sidecar, helping, "size", wait=10))["result"]["text"] == "2"
    assert state(await ada.begin(message("Red", task_id=task["id"]))) == "WORKING"
    assert [it["task"] for it in (await sidecar.get("/v1/approvals")).ok()["approvals"]] == ["pay", "which"]
    assert await ada.ids() == [task["id"]]


async def test_one_caller_learns_nothing_of_anothers_tasks(fleet):
    sidecar = await serve(fleet)
    await offer(sidecar, "team.b")
    callers = [Caller(sidecar.public), Caller(sidecar.public, "bob"), Caller(sidecar.public, "ada", "team.b")]
    same = message(contextId="chat")
    tasks = [await it.begin(same) for it in callers]
    deliveries = [await sidecar.take(name) for name in ("work", "work", "team.b")]
    assert len({it["id"] for it in tasks}) == len({it["event"]["subject"] for it in deliveries}) == 3
    await steps.suspend(sidecar, deliveries[0], "which", approval="Which?", caller=True)
    (question,) = (await sidecar.get("/v1/approvals")).ok()["approvals"]
    (await sidecar.post("/v1/runs", {"id": "inside", "tasks": {"answer": {"manual": True}}})).ok()

    async def answers(caller, id):
        errors = [await caller.error(method, id=id) for method in ("GetTask", "CancelTask", "SubscribeToTask")]
        return json.dumps([*errors, await caller.error("SendMessage", message=message(taskId=id))]).replace(id, "ID")

    for caller, own in zip(callers, tasks, strict=True):
        for id in {*(it["id"] for it in tasks), question["run"], "inside"} - {own["id"]}:
            assert await answers(caller, id) == await answers(caller, "unused")
        listed = await caller.call("ListTasks", contextId="chat")
        assert ([it["id"] for it in listed["tasks"]], listed["totalSize"]) == ([own["id"]], 1)
    assert (await answers(callers[1], "unused")).count("-32001") == 4
    assert [state(await it.get(own)) for it, own in zip(callers, tasks, strict=True)] == [
        "INPUT_REQUIRED",
        "WORKING",
        "WORKING",
    ]


async def test_tasks_are_cancelled_fail_without_details_and_are_listed_in_pages(fleet):
    sidecar = await serve(fleet)
    ada = Caller(sidecar.public)
    async with ada.stream("SendStreamingMessage", message=message(contextId="chat")) as stream:
        delivery = await sidecar.take()
        await say(sidecar, delivery, text="So far.")
        cancelled = await ada.call("CancelTask", id=(await stream.until(lambda it: it.text)).task["id"])
        assert (await stream.until()).states[-1] == state(cancelled) == "CANCELED"
    assert cancelled["artifacts"][0]["parts"] == [{"text": "So far."}]
    assert await ada.call("CancelTask", id=cancelled["id"]) == cancelled
    (await sidecar.settle("ack", delivery)).problem(409, "delivery_lost")

    failed = await ada.begin()
    await sidecar.nack(await sidecar.take(), outcome="dead", error="Traceback with a password")
    failed = await ada.get(failed)
    assert state(failed) == "FAILED"
    assert "password" not in json.dumps(failed)
    assert (await ada.error("CancelTask", id=failed["id"]))["code"] == -32002

    await fleet.advance("1m")
    done = await ada.begin()
    await sidecar.ack(await sidecar.take(), result="Done.")
    waiting = [(await ada.begin())["id"] for _ in range(4)][::-1]
    seen, token = [], ""
    for _ in range(3):
        page = await ada.call("ListTasks", pageSize=3, pageToken=token)
        seen, token = seen + [it["id"] for it in page["tasks"]], page["nextPageToken"]
        assert page["totalSize"] == 7
    assert (seen, token) == ([*waiting, done["id"], failed["id"], cancelled["id"]], "")
    assert await ada.ids(status="TASK_STATE_SUBMITTED") == waiting
    assert await ada.ids(status="failed") == [failed["id"]]
    assert await ada.ids(contextId="chat") == [cancelled["id"]]
    assert await ada.ids(statusTimestampAfter=done["status"]["timestamp"]) == [*waiting, done["id"]]
    (listed,) = (await ada.call("ListTasks", status="TASK_STATE_COMPLETED", includeArtifacts=True))["tasks"]
    assert listed["artifacts"][0]["parts"] == [{"text": "Done."}]

    erasure = (await sidecar.post("/v1/erasures", {"tenant": "acme"})).ok()
    assert (await sidecar.get(f"/v1/erasures/{erasure['id']}", wait=30)).ok()["state"] == "done"
    assert (await ada.ids(), (await ada.error("GetTask", id=done["id"]))["code"]) == ([], -32001)


async def test_a_full_backlog_refuses_only_that_tenants_new_tasks(fleet):
    sidecar = await serve(fleet)
    await offer(sidecar, fair={"max_backlog": 1})
    ada, sent = Caller(sidecar.public), message()
    task = await ada.begin(sent)
    await sidecar.until_status(backlog=1)

    (await ada.reply("SendMessage", message=message())).problem(429, "backlog_full")
    assert await ada.begin(sent) == task
    assert state(await Caller(sidecar.public, "bob").begin()) == "SUBMITTED"


async def test_a_caller_is_not_told_of_the_backends_and_its_wait_outlasts_their_outage(own_fleet):
    sidecar = await serve(own_fleet)
    ada = Caller(sidecar.public)
    async with ada.stream("SendStreamingMessage", message=message()) as stream:
        delivery = await sidecar.take()
        await say(sidecar, delivery, text="Before. ")
        await stream.until(lambda it: it.text)
        own_fleet.nats.kill()
        await sidecar.until_closed()
        assert "NATS" not in (await ada.reply("GetTask", id=stream.task["id"])).problem(503)
        await asyncio.to_thread(own_fleet.nats.start)
        await sidecar.until_ready()
        await say(sidecar, delivery, text="After.")
        await sidecar.ack(delivery)
        assert ((await stream.until()).text, stream.states[-1]) == ("Before. After.", "COMPLETED")


async def test_long_output_is_cut_in_a_task_and_whole_in_its_stream(fleet):
    sidecar = await serve(fleet)
    ada = Caller(sidecar.public)
    task, delivery = await ada.begin(), await sidecar.take()
    pieces = [letter * 200_000 for letter in "abcdefgh"]
    for piece in pieces:
        await say(sidecar, delivery, text=piece)

    (artifact,) = (await ada.get(task))["artifacts"]
    assert artifact["metadata"] == {"truncated": True}
    assert 2**20 <= len(artifact["parts"][0]["text"]) < len("".join(pieces))
    async with ada.stream("SubscribeToTask", id=task["id"]) as stream:
        await sidecar.ack(delivery)
        assert (await stream.until()).text == "".join(pieces)


async def test_bad_requests_get_their_codes_and_begin_nothing(fleet):
    sidecar = await serve(fleet)
    ada = Caller(sidecar.public)
    listing = {"jsonrpc": "2.0", "id": 1, "method": "ListTasks"}
    for body, version, code in [
        (b"{", "1.0", -32700),
        (b'"\xff"', "1.0", -32700),
        (b"[" * 100_000, "1.0", -32700),
        ([listing], "1.0", -32600),
        (listing | {"id": {}}, "1.0", -32600),
        (listing | {"jsonrpc": "1.0"}, "1.0", -32600),
        (listing | {"method": "Dance"}, "1.0", -32601),
        (listing | {"params": []}, "1.0", -32602),
        (listing | {"method": "CreateTaskPushNotificationConfig"}, "1.0", -32003),
        (listing | {"method": "GetExtendedAgentCard"}, "1.0", -32004),
        (listing, "0.3", -32009),
        (listing | {"method": "message/send"}, "", -32009),
    ]:
        assert (await ada.post(body, **{"A2A-Version": version})).ok()["error"]["code"] == code, body
    for fields, cause in [
        ({"messageId": None}, "messageId"),
        ({"messageId": "m" * 201}, "200 bytes"),
        ({"contextId": "a\nb"}, "control characters"),
        ({"role": "ROLE_AGENT"}, "ROLE_USER"),
        ({"parts": []}, "'parts'"),
        ({"parts": [{"text": "a", "url": "b"}]}, "exactly one"),
        ({"parts": [{"text": "a"}, {"text": 1}]}, "'parts[1]': 'text' must be text"),
        ({"parts": [{"raw": "!"}]}, "base64"),
        ({"parts": [{"text": "a" * 300_000}]}, "size limit"),
    ]:
        error = await ada.error("SendStreamingMessage", message=message(**fields))
        assert (error["code"], cause in error["message"]) == (-32602, True), error
    for params in ({"pageSize": 0}, {"pageToken": "1"}, {"status": "ASLEEP"}, {"statusTimestampAfter": "soon"}):
        assert (await ada.error("ListTasks", **params))["code"] == -32602
    push = {"taskPushNotificationConfig": {"url": sidecar.url}}
    assert (await ada.error("SendMessage", message=message(), configuration=push))["code"] == -32003
    (await ada.post(b" " * (2**20 + 1))).problem(413)

    usual = await ada.post(b"\xef\xbb\xbf" + json.dumps(listing).encode() + b"\r\n", **{"A2A-Version": ""})
    assert usual.ok()["result"] == {"tasks": [], "nextPageToken": "", "pageSize": 50, "totalSize": 0}
    assert (await sidecar.get("/v1/runs")).ok()["runs"] == []


async def test_the_policy_binds_callers_too_and_a_token_file_is_read_again(fleet, tmp_path, monkeypatch):
    monkeypatch.setattr(timing, "SECRET_CHECK_SECONDS", 0.05)
    (token_file := tmp_path / "token").write_text("\ufefftoken-of-bob\r\n")
    clients = CLIENTS | {"bob": {"token_file": str(token_file), "subscriptions": ["*"], "tenant": "other"}}
    policy = {"*": {"subscriptions": ["*"], "tasks": ["work"], "tenants": ["acme"]}}
    sidecar = await serve(fleet, a2a_clients=json.dumps(clients), policies=json.dumps(policy))
    await offer(sidecar, "team.b")

    for caller in (Caller(sidecar.public, "ada", "team.b"), Caller(sidecar.public, "bob")):
        assert "first" not in (await caller.reply("SendMessage", message=message())).problem(403)
    ada = Caller(sidecar.public)
    assert state(await ada.call("CancelTask", id=(await ada.begin())["id"])) == "CANCELED"

    async def is_let_in():
        return (await Caller(sidecar.public, "new").reply("ListTasks")).status == 200

    (tmp_path / "new").write_text("token-of-new")
    (tmp_path / "new").replace(token_file)
    await eventually(is_let_in)
    (await Caller(sidecar.public, "bob").reply("ListTasks")).problem(401)

    for entry, cause in [
        (CLIENTS["ada"], "the same token as 'ada'"),
        ({"subscriptions": ["*"]}, "either 'token' or 'token_file'"),
        ({"token": "token-of-eve"}, "subscriptions"),
        ({"token": "Bearer token-of-eve", "subscriptions": ["*"]}, "no space"),
    ]:
        with pytest.raises(SettingsError, match=cause) as refusal:
            await fleet.start(a2a_clients=json.dumps(CLIENTS | {"eve": entry}))
        assert "token-of" not in str(refusal.value)


async def test_a_task_outlives_the_sidecar_that_took_it_and_a_stopping_one_says_how_to_go_on(fleet):
    sidecar, address = await serve(fleet), f"127.0.0.1:{free_port()}"
    doomed = await fleet.spawn("first", public_listen=address, a2a_clients=json.dumps(CLIENTS))
    public, sent = Client(f"http://{address}"), message()
    async with public.session, Caller(public).stream("SendStreamingMessage", message=sent) as stream:
        delivery = await sidecar.take()
        await say(sidecar, delivery, text="Before. ")
        await stream.until(lambda it: it.text)
        doomed.kill()
    await say(sidecar, delivery, text="After.")

    stopping = await serve(fleet, "second")
    async with Caller(stopping.public).stream("SendStreamingMessage", message=sent) as again:
        await again.until(lambda it: it.text == "Before. After.")
        await asyncio.gather(stopping.daemon.drain(), again.until())
    assert again.task["id"] == stream.task["id"]
    assert "SubscribeToTask" in again.error["message"]
    await sidecar.ack(delivery)
    assert (await Caller(sidecar.public).get(again.task))["artifacts"][0]["parts"] == [{"text": "Before. After."}]
