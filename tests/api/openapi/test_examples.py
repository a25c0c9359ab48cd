"""Every example is sent to a real sidecar."""

import json

import pytest

from tests.api.openapi.contract import BY_ID, CALLS, DOCUMENT, check_reply, misfits
from tests.api.openapi.stage import Stage
from tests.work.jobs.calls import ended, hook, start


def is_answered_as(call, media_type):
    return media_type in call.spec["responses"].get("200", {}).get("content", ())


STREAMS = [call for call in CALLS if is_answered_as(call, "text/event-stream")]
PLAIN = [call for call in CALLS if call not in STREAMS or is_answered_as(call, "application/json")]


@pytest.mark.parametrize("tag", [tag["name"] for tag in DOCUMENT["tags"]])
async def test_examples_succeed_and_replies_are_as_described(fleet, sidecar, tag):
    if tag == "regions":
        await fleet.start(region="fra", regions__sin__nats_url=fleet.nats.url)
    examples = [(call, example) for call in PLAIN if call.spec["tags"] == [tag] for example in call.bodies()]
    assert examples
    for call, example in examples:
        stage = await Stage(sidecar).set_for(call)

        reply = await stage.send(call, example)

        assert reply.status < 300, (str(call), example, reply.body)
        check_reply(call, reply.status, reply.headers, reply.body)


async def test_what_is_answered_about_things_that_do_not_exist_is_described(fleet):
    sidecar, statuses = await fleet.start(), set()
    # Deletions and reads come first, before anything has been made.
    for call in sorted(PLAIN, key=lambda call: ["DELETE", "GET", "POST", "PATCH", "PUT"].index(call.method)):
        if "servers" not in call.spec:
            path = call.path.format(**call.examples("path"))
            reply = await sidecar.call(call.method, path, call.bodies()["usual"])
            check_reply(call, reply.status, reply.headers, reply.body)
            statuses.add(reply.status)
    assert 404 in statuses


async def test_the_query_parameters_that_are_described_are_the_ones_that_are_taken(sidecar):
    everyones = {name for call in CALLS for name in call.parameters("query")}
    for call in CALLS:
        if call.path.startswith("/v1/") and call.spec["tags"] != ["proxy"]:
            path, own = call.path.format(**call.examples("path")), call.parameters("query")
            # Each is given twice, which is refused in other words than an unknown one, and before anything is done.
            for name in everyones - {"types"}:
                detail = (await sidecar.call(call.method, f"{path}?{name}=1&{name}=1")).problem(400)
                assert detail.startswith("Unknown query parameter") == (name not in own), (str(call), detail)


@pytest.mark.parametrize("call", STREAMS, ids=str)
async def test_a_streams_events_are_as_described(sidecar, call):
    stage = await Stage(sidecar).set_for(call)
    path, _, _, query = stage.request(call)
    events = call.response(200)["content"]["text/event-stream"]["x-events"]

    async with sidecar.stream(path, **query) as stream:
        event = await stream.next()

    assert event.get("event") != "error"
    assert misfits(event["data"], events[event.get("event", "message")]) == []


async def test_a_snapshot_and_a_lost_lease_are_as_described(sidecar):
    (await sidecar.put("/v1/state/plans/outline", {"value": 1})).ok()
    async with sidecar.stream("/v1/watch/plans") as watch, sidecar.stream("/v1/leases/report/hold") as hold:
        await hold.next()
        (await sidecar.delete("/v1/leases/report")).ok()
        seen = {"watch": await watch.next(), "holdLease": await hold.next()}

    assert [event["event"] for event in seen.values()] == ["snapshot", "lost"]
    for operation_id, event in seen.items():
        events = BY_ID[operation_id].response(200)["content"]["text/event-stream"]["x-events"]
        assert misfits(event["data"], events[event["event"]]) == []


async def test_the_acks_of_a_batch_example_succeed(sidecar):
    stage = await Stage(sidecar).set_for(BY_ID["ackMany"])

    assert [ack["status"] for ack in (await stage.do("ackMany"))["acks"]] == [200]


async def test_replies_about_work_that_has_ended_are_as_described(sidecar):
    stage = await Stage(sidecar).set_for(BY_ID["ack"])
    (await stage.send(BY_ID["ack"], "park on a job")).ok()
    (await hook(sidecar, ended(stage.live["batch_42"]))).ok()
    job = await sidecar.get(f"/v1/jobs/openai/{stage.live['batch_42']}", wait=10)
    run = await stage.send(BY_ID["cancelRun"])
    log = await sidecar.get("/v1/events", types="sidecar.>")

    assert (job.json["outcome"], run.json["state"], bool(log.json["events"])) == ("succeeded", "cancelled", True)
    for operation_id, reply in {"getJob": job, "cancelRun": run, "readEvents": log}.items():
        check_reply(BY_ID[operation_id], reply.status, reply.headers, reply.body)


async def test_the_token_is_needed_exactly_where_the_bearer_scheme_is_named(fleet, provider):
    sidecar = await start(fleet, provider, api_token="a-long-enough-token")
    stage = Stage(sidecar)
    for call in CALLS:
        if "servers" not in call.spec:
            path, body, _, query = stage.request(call)
            reply = await sidecar.call(call.method, path, body, {"Authorization": "Bearer wrong"}, **query)

            assert (reply.status == 401) == ({"bearer": []} in call.spec["security"]), str(call)
            check_reply(call, reply.status, reply.headers, reply.body)


async def test_the_document_is_served(sidecar):
    assert json.loads((await sidecar.get("/openapi.json")).body) == DOCUMENT
