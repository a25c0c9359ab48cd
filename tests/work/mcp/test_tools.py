import asyncio
import json

import jsonschema_rs
import pytest

from sidecar.core.formats.models import members
from sidecar.messaging.queues.extensions import AckPart
from sidecar.messaging.queues.models import Nack
from sidecar.work.leases.models import Acquire
from sidecar.work.mcp import server
from sidecar.work.mcp.catalog import TOOLS
from sidecar.work.runs.models import RunRequest, TaskRequest
from sidecar.work.state.writes import Put
from tests.harness.client import Stream
from tests.harness.faults import until_audited
from tests.harness.waiting import eventually
from tests.work.mcp.calls import SCHEMA, call, follow, listed, outcome, refused, tool_call, tool_names

TRACE = "4bf92f3577b34da6a3ce929d0e0e4736"


@pytest.fixture(autouse=True)
def time_for_the_last_output(monkeypatch):
    monkeypatch.setattr("sidecar.work.mcp.tools._LAST_OUTPUT_SECONDS", 20)


async def test_described_subscriptions_are_tools(sidecar, other, monkeypatch):
    await other.subscribe("writer", description="Writes.", input_schema=SCHEMA)
    for name in ("critic", "agent", "a.b", "x" * 61):
        await other.subscribe(name, description="Judges.")
    await other.subscribe("plain")

    tools = {it["name"]: it for it in (await listed(sidecar))["tools"]}
    assert list(tools) == [*TOOLS, "ask_critic", "ask_writer"]
    assert tools["ask_writer"]["inputSchema"] == SCHEMA
    assert tools["ask_writer"]["description"].startswith("Writes.\n")
    assert tools["ask_critic"]["inputSchema"]["required"] == ["text"]
    assert all(jsonschema_rs.meta.is_valid(it["inputSchema"]) and len(it["annotations"]) == 4 for it in tools.values())
    agents = (await call(sidecar, "list_agents"))["agents"]
    assert [it["name"] for it in agents] == ["a.b", "agent", "critic", "writer", "x" * 61]
    assert agents[2:4] == [
        {"name": "critic", "description": "Judges."},
        {"name": "writer", "description": "Writes.", "input_schema": SCHEMA},
    ]
    assert "no tool" in (await sidecar.post("/mcp", tool_call("ask_plain", {}))).json["error"]["message"]

    monkeypatch.setattr(server, "AGENTS_IN_A_PAGE", 1)
    last = await listed(sidecar, cursor=(await listed(sidecar))["nextCursor"])
    assert last == {"tools": [tools["ask_writer"]]}


async def test_a_model_is_told_when_its_tenants_cap_holds_its_work(fleet, sidecar):
    await sidecar.subscribe(description="Works.")
    (await sidecar.put("/v1/tenants/acme", {"max_cost": {"usd": 1, "per": "month"}})).ok()
    bound = await fleet.start(policies=json.dumps({"*": {"tasks": ["*"], "tenants": ["acme"]}}))
    assert "tenant_capped" not in await call(bound, "ask_agent", to="work", wait=0)
    (await sidecar.post(f"/v1/deliveries/{(await sidecar.take())['id']}/usage", {"usd": 2})).ok()

    held = await call(bound, "ask_agent", to="work", wait=0.01)
    assert (held["state"], held["tenant_capped"]) == ("running", True)
    assert (await call(bound, "get_run", id=held["run"]))["tenant_capped"]


async def test_a_tool_takes_all_that_its_operation_does(sidecar):
    for tool, model in (("start_run", RunRequest), ("fail_work", Nack), ("put_state", Put), ("acquire_lease", Acquire)):
        assert members(model, []).keys() <= TOOLS[tool].arguments.keys()
    assert {"id", *(it.field for it in sidecar.daemon.services.all(AckPart))} == TOOLS["finish_work"].arguments.keys()
    task = TOOLS["start_run"].arguments["tasks"]["additionalProperties"]
    assert task["properties"].keys() <= members(TaskRequest, []).keys()


async def test_an_agent_is_asked_and_its_output_is_progress(sidecar, other):
    await other.subscribe("writer", description="Writes.", input_schema=SCHEMA, backoff={"initial": 0})
    body = tool_call("ask_writer", {"topic": "tides"}, progressToken=0, traceparent=f"00-{TRACE}-00f067aa0ba902b7-01")
    body = json.dumps(body, indent=1).replace('"tides"', '"tides", "n": [\n1.10]')
    async with sidecar.session.post(f"{sidecar.url}/mcp", data=body, headers={"Accept": "text/event-stream"}) as reply:
        events = (json.loads(line[6:]) async for line in reply.content if line.startswith(b"data: "))
        notices = []

        async def say(text):
            (await other.settle("output", delivery, {"text": text})).ok()
            while not notices or notices[-1]["message"] != text:
                notices.append((await anext(events))["params"])

        taken = await other.post("/v1/subscriptions/writer/next", wait=10)
        assert b"1.10]" in taken.body
        (delivery,) = taken.json["deliveries"]
        assert TRACE in delivery["event"]["traceparent"]
        await say("The tide\n")
        await other.nack(delivery)
        delivery = await other.take("writer")
        await say("The moon")
        (await other.settle("output", delivery, [{"text": " pulls"}, {"text": "."}])).ok()
        await other.ack(delivery, result="The moon pulls.")
        *rest, last = [it async for it in events]

    notices += [it["params"] for it in rest]
    assert [(it["progressToken"], it["progress"]) for it in notices] == [(0, n + 1) for n in range(len(notices))]
    said = [it["message"] for it in notices if it["message"] != "[ask: running]"]
    assert said == ["The tide\n", "[ask: starts over]", "The moon", " pulls.", "[ask: done]"]
    assert outcome(last) == {"run": delivery["event"]["run"], "state": "done", "result": "The moon pulls."}


async def test_work_outlasts_the_wait_and_a_repeat_does_not_start_it_again(sidecar, other):
    await sidecar.subscribe("writer", description="Writes.")
    asking = {"to": "writer", "data": [1], "idempotency_key": "1"}
    first = await call(sidecar, "ask_agent", **asking, wait="1h", headers={"Sidecar-Wait": "50ms"})
    assert (first["state"], first["result"]) == ("running", None)
    assert await call(sidecar, "ask_agent", **asking, wait=0) == first
    assert "new key" in (await refused(sidecar, "ask_agent", **asking | {"data": [2]}))["advice"]

    waiting = asyncio.create_task(follow(other, first["next"]))
    await sidecar.nack(await sidecar.take("writer"), outcome="dead", error="Out of ink.")
    assert (await waiting)["tasks"]["ask"]["error"] == "Out of ink."
    failed = await refused(sidecar, "ask_agent", **asking)
    assert failed == {"run": first["run"], "state": "failed", "result": None, "error": "Out of ink."}

    another = await call(other, "ask_agent", **asking, wait=0)
    assert another["run"] != first["run"]
    assert (await call(other, "cancel_run", id=another["run"]))["state"] == "cancelled"


async def test_no_wait_is_longer_than_the_limit(sidecar, monkeypatch):
    monkeypatch.setattr(server, "LONGEST_WAIT", 0.05)
    await sidecar.subscribe("writer", description="Writes.")
    await sidecar.subscribe("idle")
    await call(sidecar, "acquire_lease", name="l", ttl="1h")
    run = await call(sidecar, "start_run", tasks={"a": {"manual": True}}, wait=3600)
    assert (await call(sidecar, "get_run", id=run["id"], wait=3600))["state"] == "running"
    assert (await call(sidecar, "ask_writer", text="Tides"))["state"] == "running"
    assert await call(sidecar, "take_work", subscription="idle", wait=3600) == {"deliveries": []}
    assert (await refused(sidecar, "acquire_lease", name="l", wait=3600))["code"] == "lease_held"


async def test_a_model_can_be_a_worker_and_share_state(sidecar):
    await sidecar.subscribe(backoff={"initial": 0})
    event = {"type": "job.a", "id": "e", "data": {"n": 1}, "priority": 9}
    assert [(await call(sidecar, "publish_event", **event))["duplicate"] for _ in "12"] == [False, True]
    (first,) = (await call(sidecar, "take_work", subscription="work", ttl="1m", wait=5, cursor=None))["deliveries"]
    assert await call(sidecar, "fail_work", id=first["id"], outcome=" Retry") == {"duplicate": False, "dead": False}
    (second,) = (await call(sidecar, "take_work", subscription="work", wait=5))["deliveries"]
    assert (second["attempt"], second["event"]["data"]) == (2, {"n": 1})
    assert "take_work" in (await refused(sidecar, "finish_work", id=first["id"]))["advice"]

    key = {"space": "a/b ?", "key": "%2F#é"}
    await call(sidecar, "finish_work", id=second["id"], state=[key | {"value": 1}])
    item = await call(sidecar, "get_state", **key)
    assert (item["key"], item["value"]) == (key["key"], 1)
    grant = await call(sidecar, "acquire_lease", name="l", ttl="1m")
    write = key | {"value": None, "if_revision": item["revision"], "lease": {"name": "l", "token": grant["token"]}}
    await call(sidecar, "put_state", **write)
    assert "get_state" in (await refused(sidecar, "put_state", **write))["advice"]
    assert (await call(sidecar, "get_state", **key, at=item["revision"]))["value"] == 1
    assert await call(sidecar, "release_lease", name="l", token=grant["token"]) == {"released": True}


async def test_a_caller_that_hangs_up_waits_no_longer(sidecar):
    await sidecar.subscribe()
    await call(sidecar, "acquire_lease", name="l", ttl="1h")

    async def waiters():
        return (await sidecar.get("/v1/leases/l")).ok()["waiting"]

    waiting = asyncio.create_task(call(sidecar, "acquire_lease", name="l", wait=40))
    await eventually(waiters)
    waiting.cancel()

    async def nobody_waits():
        return not await waiters()

    await eventually(nobody_waits)


async def test_an_error_says_how_to_mend_the_call_and_starts_nothing(sidecar):
    await sidecar.subscribe("writer", description="Writes.", input_schema=SCHEMA)
    await sidecar.subscribe("critic", description="Judges.")
    for tool, arguments, cause in [
        ("ask_writer", {}, '"topic" is a required property'),
        ("ask_writer", {"topic": "a", "words": 1001}, "at '/words'"),
        ("ask_critic", {}, "'text' is missing"),
        ("ask_critic", {"text": 1}, "'text': must be text"),
        ("ask_critic", {"text": "a", "wait": 1}, "the known ones are 'text'"),
        ("ask_critic", {"text": "x" * 2**19}, "512 KiB"),
        ("ask_agent", {"to": "writr"}, "nearest known one is 'writer'"),
        ("ask_agent", {"to": "sidecar.ingress"}, "no agent"),
        ("ask_agent", {"to": "critic", "wait": "soon"}, "'wait': 'soon' is not a duration"),
        ("start_run", {"tasks": {"a": {"to": "critic", "need": ["b"]}}}, "needs"),
        ("start_run", {"tasks": {"a": {"to": "critic"}}, "wiat": 1}, "nearest known one is 'wait'"),
        ("get_run", {"id": None}, "'id': must be text"),
        ("get_run", {"id": "r"}, "exactly as it was given"),
        ("take_work", {"subscription": "critic", "cursor": "0.00000000/a"}, "'id'"),
        ("finish_work", {"id": "e1"}, "from take_work"),
    ]:
        problem = await refused(sidecar, tool, **arguments)
        assert cause in f"{problem['detail']} {problem.get('advice')}", problem
    assert (await refused(sidecar, "ask_agent", to="writer", data="Tides"))["input_schema"] == SCHEMA
    assert (await sidecar.get("/v1/runs")).ok()["runs"] == []


async def test_a_model_sees_and_does_only_what_the_policy_allows(fleet, sidecar):
    for name in ("mine", "theirs"):
        await sidecar.subscribe(name, description="Works.")
    policies = {"asker": {"tasks": ["mine", "new"], "read_spaces": ["s"], "tenants": ["acme"]}, "nobody": {}}
    asker, nobody = [await fleet.start(name, policies=json.dumps(policies)) for name in policies]
    assert await tool_names(nobody) == ["get_run"]
    assert await tool_names(asker) == ["list_agents", "ask_agent", "start_run", "get_run", "get_state", "ask_mine"]
    assert [it["name"] for it in (await call(asker, "list_agents"))["agents"]] == ["mine"]
    assert "theirs" not in (await refused(asker, "ask_agent", to="new"))["detail"]
    assert b"theirs" not in (await asker.post("/mcp", tool_call("ask.theirs", {}))).body.replace(b"ask.theirs", b"")

    run = (await call(asker, "ask_agent", to="mine", wait=0))["run"]
    assert (await call(asker, "get_run", id=run))["tenant"] == "acme"
    held = await sidecar.take("mine")
    denied = [
        ("tasks", "ask_theirs", {"text": "a"}),
        ("tasks", "ask_absent", {"text": "a"}),
        ("tasks", "ask_agent", {"to": "theirs"}),
        ("tasks", "start_run", {"tasks": {"a": {"to": "theirs"}}}),
        ("operator", "cancel_run", {"id": run}),
        ("subscriptions", "take_work", {"subscription": "mine"}),
        ("subscriptions", "take_work", {"subscription": "mine", "id": held["id"]}),
        ("subscriptions", "finish_work", {"id": held["id"]}),
        ("subscriptions", "fail_work", {"id": held["id"]}),
        ("publish", "publish_event", {"type": "job.a"}),
        ("read_spaces", "get_state", {"space": "t", "key": "k"}),
        ("spaces", "put_state", {"space": "s", "key": "k", "value": 1}),
        ("leases", "acquire_lease", {"name": "l"}),
        ("leases", "release_lease", {"name": "l", "token": "t"}),
    ]
    for right, tool, arguments in denied:
        assert (await refused(asker, tool, **arguments)).items() >= {"code": "forbidden", "right": right}.items()
    records = await until_audited(fleet, "access.denied", len(denied))
    assert [(it["agent"], it["right"]) for it in records] == [("asker", right) for right, *_ in denied]


async def test_during_an_outage_the_tools_are_listed_and_a_waiting_call_keeps_its_run(own_fleet):
    sidecar = await own_fleet.start()
    await sidecar.subscribe("writer", description="Writes.")
    names = await tool_names(sidecar)
    asking = asyncio.create_task(call(sidecar, "ask_agent", to="writer", wait=2))
    run = (await sidecar.take("writer"))["event"]["run"]
    own_fleet.redis.kill()
    assert (await asking)["next"]["arguments"]["id"] == run
    assert await tool_names(sidecar) == names
    problem = await refused(sidecar, "ask_writer", text="Tides")
    assert (problem["code"], "Repeat" in problem["advice"]) == ("backend_unavailable", True)


async def test_following_a_run_repeats_only_the_last_of_what_it_has_said(fleet):
    sidecar = await fleet.start(subscriptions__writer__input_schema=json.dumps(SCHEMA))
    assert (await sidecar.status("writer"))["input_schema"] == SCHEMA
    run = (await call(sidecar, "ask_agent", to="writer", data={"topic": "tides"}, wait=0))["run"]
    delivery = await sidecar.take("writer")
    (await sidecar.settle("output", delivery, [{"text": "Early."}, {"data": [1]}, {"text": "x" * 3000 + "."}])).ok()

    async def is_stored():
        return b"x." in (await sidecar.get(f"/v1/runs/{run}/output")).body

    await eventually(is_stored)
    body = tool_call("get_run", {"id": run, "wait": 40}, progressToken="p")
    async with sidecar.session.post(f"{sidecar.url}/mcp", json=body, headers={"Accept": "text/event-stream"}) as reply:
        events = Stream(reply)
        assert (await events.next())["data"]["params"]["message"] == "…" + "x" * 1998 + "."
        await sidecar.ack(delivery)
        assert (await events.next())["data"]["params"]["message"] == "[ask: done]"
        assert outcome((await events.next())["data"])["state"] == "done"
