import json

import pytest
from aiohttp import web
from opentelemetry.semconv._incubating.attributes import gen_ai_attributes as gen_ai

from tests.harness.waiting import eventually
from tests.ops.traces.receiver import CALLER, serving
from tests.work.jobs.calls import KEY, all_read, ended, hook, job, register, start
from tests.work.jobs.provider import standing_in


@pytest.fixture
async def provider():
    async with standing_in() as provider:
        yield provider


@pytest.fixture
async def sidecar(provider, fleet, receiver):
    return await start(fleet, provider, otel=receiver.variables())


async def take_task(sidecar):
    await sidecar.subscribe(types=[])
    (await sidecar.post("/v1/runs", {"id": "r", "tasks": {"only": {"to": "work"}}})).ok()
    return await sidecar.take()


async def test_a_job_and_the_webhook_that_ends_it_are_in_the_runs_trace(sidecar, other, receiver):
    await sidecar.subscribe("after", ["sidecar.job.succeeded"])
    await sidecar.ack(await take_task(sidecar), job={"provider": "openai", "id": "j"})
    await hook(sidecar, ended("j") | {"note": "confidential"})
    await other.ack(await other.take("after"))

    assert await receiver.final_outline(sidecar, other) == [
        "run",
        "run > process work",
        "run > process work > job openai",
        "run > process work > job openai > process after",
        "run > process work > job openai > webhook openai",
    ]
    attributes = (await receiver.one("job openai")).attributes
    assert [attributes[f"sidecar.job.{it}"] for it in ("id", "outcome", "via")] == ["j", "succeeded", "webhook"]
    assert (await receiver.one("process work")).attributes["sidecar.delivery.outcome"] == "parked"
    assert b"confidential" not in receiver.bytes


async def test_a_webhook_that_comes_before_its_job_joins_the_jobs_trace(sidecar, receiver):
    await hook(sidecar, ended("j", "batch.failed"))
    await all_read(sidecar)
    (await sidecar.post("/v1/jobs", {"provider": "openai", "id": "j"}, headers={"traceparent": CALLER})).ok()

    assert await receiver.final_outline(sidecar) == ["caller > job openai", "caller > job openai > webhook openai"]
    assert (await receiver.one("job openai")).attributes["error.type"] == "failed"


async def test_polls_are_beneath_their_job_also_if_it_is_registered_again(sidecar, provider, receiver):
    provider.answer("/renders/j", {"error": f"confidential {KEY}"}, 500)
    await register(sidecar, provider="farm", sla=0.01)
    failed, *_ = await eventually(lambda: receiver.named("poll farm"))
    await register(sidecar, provider="farm", status=200)
    provider.answer("/renders/j", {"state": "Done", "note": "confidential"})
    assert (await job(sidecar, provider="farm", wait=10))["via"] == "poll"

    assert set(await receiver.final_outline(sidecar)) == {"job farm", "job farm > poll farm"}
    assert (failed.kind, failed.attributes["error.type"]) == ("client", "500")
    assert receiver.named("poll farm")[-1].attributes["sidecar.job.outcome"] == "succeeded"
    assert b"confidential" not in receiver.bytes
    assert KEY.encode() not in receiver.bytes


async def test_a_job_from_another_trace_goes_on_in_that_of_the_task_that_waits_for_it(sidecar, receiver):
    await register(sidecar)
    await sidecar.ack(await take_task(sidecar), job={"provider": "openai", "id": "j"})
    await hook(sidecar, ended("j"))
    await job(sidecar, wait=10)

    assert await receiver.final_outline(sidecar) == [
        "job openai",
        "run",
        "run > process work",
        "run > process work > job openai",
        "run > process work > job openai > webhook openai",
    ]


async def test_proxied_calls_follow_the_genai_conventions_beneath_the_attempt(fleet, receiver):
    async def model(request):
        if request.path != "/v1/chat/completions":
            return web.json_response({"error": "confidential"}, status=404)
        return web.json_response({"choices": ["confidential"], "usage": {"prompt_tokens": 7, "completion_tokens": 3}})

    async with serving("/{path:.*}", model) as url:
        providers = json.dumps({"le": {"kind": "mistral", "base_url": url, "api_key": KEY}})
        sidecar = await fleet.start(providers=providers, otel=receiver.variables())
        delivery = await take_task(sidecar)
        body, headers = {"model": "large", "messages": ["confidential"]}, {"traceparent": delivery["traceparent"]}
        (await sidecar.post("/v1/proxy/le/v1/chat/completions", body, headers=headers)).ok()
        assert (await sidecar.post("/v1/proxy/le/v1/confidential", body, key="confidential")).status == 404
        await sidecar.ack(delivery)
        outline = await receiver.final_outline(sidecar)

    assert outline == ["proxy le", "run", "run > process work", "run > process work > chat large"]
    chat, refused = await receiver.one("chat large"), await receiver.one("proxy le")
    assert {name: value for name, value in chat.attributes.items() if name.startswith("gen_ai.")} == {
        gen_ai.GEN_AI_OPERATION_NAME: gen_ai.GenAiOperationNameValues.CHAT.value,
        gen_ai.GEN_AI_PROVIDER_NAME: gen_ai.GenAiProviderNameValues.MISTRAL_AI.value,
        gen_ai.GEN_AI_REQUEST_MODEL: "large",
        gen_ai.GEN_AI_USAGE_INPUT_TOKENS: 7,
        gen_ai.GEN_AI_USAGE_OUTPUT_TOKENS: 3,
    }
    assert (chat.kind, chat.attributes["server.address"], chat.has_failed) == ("client", "127.0.0.1", False)
    assert (refused.attributes["error.type"], refused.has_failed) == ("404", True)
    assert b"confidential" not in receiver.bytes
    assert KEY.encode() not in receiver.bytes


async def test_a_call_under_a_delivery_is_beneath_its_attempt_unasked_and_a_replay_says_so(fleet, receiver):
    async def model(request):
        return web.json_response({"usage": {"prompt_tokens": 7, "completion_tokens": 3}})

    async with serving("/{path:.*}", model) as url:
        providers = json.dumps({"le": {"kind": "mistral", "base_url": url}})
        sidecar = await fleet.start(providers=providers, otel=receiver.variables())
        first = await take_task(sidecar)
        (await sidecar.settle("proxy/le/v1/chat/completions", first, {"model": "large"})).ok()
        await sidecar.nack(first, delay=0, forget="none")
        second = await sidecar.take()
        (await sidecar.settle("proxy/le/v1/chat/completions", second, {"model": "large"})).ok()
        await sidecar.ack(second)
        await receiver.final_outline(sidecar)

    shown = ("sidecar.proxy.replayed", "gen_ai.usage.input_tokens")
    assert {it.parent: tuple(map(it.attributes.get, shown)) for it in receiver.named("chat large")} == {
        first["traceparent"].split("-")[2]: (None, 7),
        second["traceparent"].split("-")[2]: (True, None),
    }
    assert first["id"].encode() not in receiver.bytes
