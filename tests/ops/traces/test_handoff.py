import asyncio

import pytest
from aiohttp import web

from tests.harness.waiting import eventually
from tests.ops.traces.receiver import CALLER, serving


async def test_an_event_starts_a_trace_that_follows_its_emits_across_sidecars(sidecar, other, receiver):
    await sidecar.subscribe()
    await sidecar.subscribe("review", ["draft.done"])
    await sidecar.publish(id="e", run="r", data="confidential")
    delivery = await other.take()
    for _ in range(2):
        await sidecar.ack(delivery, emit=[{"type": "draft.done", "data": "confidential"}], result="confidential")
    second = await sidecar.take("review")
    await sidecar.ack(second)

    assert await receiver.final_outline(sidecar, other) == [
        "publish job.ready",
        "publish job.ready > process work",
        "publish job.ready > process work > emit draft.done",
        "publish job.ready > process work > emit draft.done > process review",
    ]
    publish, process, emit = [await receiver.one(it) for it in ("publish job.ready", "process work", "emit draft.done")]
    assert (delivery["event"]["traceparent"], delivery["traceparent"]) == (publish.traceparent, process.traceparent)
    assert second["event"]["traceparent"] == emit.traceparent
    assert [(it.kind, it.service, it.attributes["messaging.operation.type"]) for it in (publish, process, emit)] == [
        ("producer", "first", "send"),
        ("consumer", "second", "process"),
        ("producer", "first", "send"),
    ]
    expected = {
        "messaging.system": "sidecar",
        "messaging.destination.name": "job.ready",
        "messaging.destination.subscription.name": "work",
        "messaging.message.id": "e",
        "messaging.message.conversation_id": "r",
        "sidecar.delivery.attempt": 1,
        "sidecar.delivery.outcome": "acked",
    }
    assert expected.items() <= process.attributes.items()
    assert not any(span.has_failed for span in receiver.spans)
    assert b"confidential" not in receiver.bytes
    assert delivery["id"].encode() not in receiver.bytes


async def test_duplicate_and_refused_publishes_are_marked_and_a_refused_ack_emits_nothing(sidecar, receiver):
    await sidecar.subscribe()
    (await sidecar.put("/v1/schemas/strict/1.0.0", {"type": "integer"})).ok()
    for _ in range(2):
        (await sidecar.post("/v1/events", {"type": "job.ready", "id": "e"}, headers={"traceparent": CALLER})).ok()
    (await sidecar.post("/v1/events", {"type": "strict", "data": "confidential"})).problem(422)
    delivery = await sidecar.take()
    await sidecar.nack(delivery, delay=60)
    (await sidecar.settle("ack", delivery, {"emit": [{"type": "never"}]})).problem(409)

    assert await receiver.final_outline(sidecar) == [
        "caller > publish job.ready",
        "caller > publish job.ready",
        "caller > publish job.ready > process work",
        "publish strict",
    ]
    assert [span.attributes["sidecar.duplicate"] for span in receiver.named("publish job.ready")] == [False, True]
    assert (await receiver.one("publish strict")).attributes["error.type"] == "schema_violation"
    assert b"confidential" not in receiver.bytes


@pytest.mark.transport("http")  # a socket's would be given back
async def test_an_attempt_that_expires_elsewhere_is_its_agents_and_a_late_ack_goes_beneath_it(fleet, other, receiver):
    leaving = await fleet.start("leaving", otel=receiver.variables())
    await other.subscribe(ack_timeout=0.5)
    await other.publish()
    delivery = await leaving.take()
    await leaving.stop()
    expired = await receiver.one("process work")
    await other.ack(delivery, emit=[{"type": "late"}])

    assert (expired.service, expired.attributes["error.type"], expired.has_failed) == ("leaving", "expired", True)
    assert await receiver.final_outline(other) == [
        "publish job.ready",
        "publish job.ready > process work",
        "publish job.ready > process work > ack work",
        "publish job.ready > process work > emit late",
    ]


async def test_a_dead_letter_and_its_retry_stay_in_the_trace_without_the_errors_text(sidecar, receiver):
    await sidecar.subscribe(max_attempts=2)
    await sidecar.publish()
    for _ in range(2):
        await sidecar.nack(await sidecar.take(), error="confidential", delay=0)
    (letter,) = await sidecar.dead()
    (await sidecar.post(f"/v1/dead/{letter['id']}/retry")).ok()
    await sidecar.ack(await sidecar.take())

    assert await receiver.final_outline(sidecar) == [
        "publish job.ready",
        *["publish job.ready > process work"] * 3,
        "publish job.ready > process work > dead_letter work",
    ]
    assert [span.attributes.get("error.type") for span in receiver.named("process work")] == ["nacked", "dead", None]
    assert b"confidential" not in receiver.bytes


async def test_something_in_the_log_that_is_no_event_has_a_dead_letters_span(fleet, sidecar, receiver):
    async with fleet.jetstream() as jetstream:
        await jetstream.publish(fleet.namespace.subject("log.junk"), b"junk")
    await sidecar.publish()

    (span,) = await eventually(lambda: [it for it in receiver.spans if it.name.startswith("dead_letter")])
    assert (span.parent, span.has_failed) == ("", True)


async def test_an_event_from_a_sidecar_without_traces_starts_one_at_its_delivery(fleet, sidecar, receiver):
    await sidecar.subscribe()
    await (await fleet.start("plain")).publish()
    await sidecar.ack(await sidecar.take(), emit=[{"type": "next"}])

    assert await receiver.final_outline(sidecar) == ["process work", "process work > emit next"]


async def test_a_callback_gets_the_attempts_span_as_a_header(sidecar, receiver):
    seen = asyncio.Queue()

    async def agent(request):
        seen.put_nowait((request.headers["traceparent"], (await request.json())["traceparent"]))
        return web.Response()

    async with serving("/", agent) as url:
        await sidecar.subscribe(callback={"url": url})
        await sidecar.publish()
        span = await receiver.one("process work")
    assert seen.get_nowait() == (span.traceparent, span.traceparent)


async def test_a_run_is_the_root_of_its_tasks_attempts_at_every_sidecar(sidecar, other, receiver):
    await sidecar.subscribe("writer", [])
    await other.subscribe("critic", [])
    tasks = {"draft": {"to": "writer", "data": "confidential"}, "check": {"to": "critic", "needs": ["draft"]}}
    for _ in range(2):
        run = (await sidecar.post("/v1/runs", {"id": "r", "input": "confidential", "tasks": tasks})).ok()
    await sidecar.nack(await sidecar.take("writer"), delay=0)
    await other.ack(await sidecar.take("writer"), result="confidential")
    await other.ack(await other.take("critic"))

    outline = await receiver.final_outline(sidecar, other)
    assert outline == ["run", "run > process critic", "run > process writer", "run > process writer"]
    root, check = await receiver.one("run"), await receiver.one("process critic")
    assert (root.trace, root.service, root.attributes["sidecar.run.state"]) == (run["trace_id"], "first", "done")
    assert (check.service, check.attributes["sidecar.task.name"]) == ("second", "check")
    assert b"confidential" not in receiver.bytes


async def test_a_run_goes_beneath_its_caller_and_a_retry_beneath_the_run(sidecar, receiver):
    await sidecar.subscribe(types=[])
    body = {"id": "r", "tasks": {"only": {"to": "work"}}}
    (await sidecar.post("/v1/runs", body, headers={"traceparent": CALLER})).ok()
    await sidecar.nack(await sidecar.take(), outcome="dead")
    (await sidecar.post("/v1/runs/r/retry")).ok()
    await sidecar.ack(await sidecar.take())

    assert await receiver.final_outline(sidecar) == [
        "caller > run",
        "caller > run > process work",
        "caller > run > process work > dead_letter work",
        "caller > run > run retry",
        "caller > run > run retry > process work",
    ]
    assert [(await receiver.one(name)).has_failed for name in ("run", "run retry")] == [True, False]


async def test_sidecars_keep_or_drop_a_trace_as_a_whole(fleet, receiver):
    otel = receiver.variables(traces_sampler="parentbased_traceidratio", traces_sampler_arg=0.5)
    sidecar, other = await fleet.start("first", otel=otel), await fleet.start("second", otel=otel)
    await sidecar.subscribe()
    await sidecar.publish_many(60)
    await sidecar.publish(traceparent=f"00-{'0' * 31}1-{'1' * 16}-00")
    deliveries = await other.next(max=100)
    (await other.post("/v1/acks", [{"id": it["id"]} for it in deliveries])).ok()

    sampled = {it["traceparent"][3:35] for it in deliveries if it["traceparent"].endswith("-01")}
    assert 0 < len(sampled) < 60
    assert deliveries[-1]["traceparent"].endswith("-00")
    outline = await receiver.final_outline(sidecar, other)
    assert outline == ["publish job.ready"] * len(sampled) + ["publish job.ready > process work"] * len(sampled)
    assert {span.trace for span in receiver.spans} == sampled
