import asyncio

import openai
import pytest
from aiohttp import web

from tests.harness import faults
from tests.harness.waiting import eventually
from tests.providers.proxy.rig import CHAT, HELLO
from tests.providers.proxy.standin import responses

JOB = {"Sidecar-Job": "true"}
BATCHES = "/v1/proxy/openai/v1/batches"
RESPONSES = "/v1/proxy/openai/v1/responses"


def create_batch(client):
    return client.batches.create(input_file_id="f", endpoint="/v1/responses", completion_window="24h")


async def test_each_providers_new_job_is_registered_before_the_reply(rig):
    sidecar = await rig.start(create_path="/v1/batches", succeeded=["done"], kind="generic")
    (await sidecar.post("/v1/proxy/generic/v1/batches", {}, headers=JOB)).ok()
    sidecar = await rig.start()
    gemini = rig.gemini(headers=JOB)
    request = {"custom_id": "1", "params": {"model": "m", "max_tokens": 1, "messages": HELLO}}

    await create_batch(rig.openai(default_headers=JOB))
    await rig.openai(default_headers=JOB).responses.create(model="m", input="hi", background=True)
    await rig.anthropic(default_headers=JOB).messages.batches.create(requests=[request])
    await gemini.batches.create(model="m", src="files/f")
    await gemini.interactions.create(model="m", input="hi", background=True)
    (await sidecar.post("/v1/proxy/mistral/v1/batch/jobs", {}, headers=JOB)).ok()
    (await sidecar.post("/v1/proxy/replicate/v1/predictions", {}, headers=JOB)).ok()

    assert {(job["provider"], job["kind"], job["id"]) for job in await rig.jobs()} == {
        ("generic", "job", "batch_1"),
        ("openai", "batch", "batch_1"),
        ("openai", "response", "resp_1"),
        ("anthropic", "batch", "msgbatch_1"),
        ("gemini", "batch", "batches/b1"),
        ("gemini", "interaction", "int_1"),
        ("mistral", "batch", "mistral-1"),
        ("replicate", "prediction", "p1"),
    }


async def test_headers_give_the_jobs_other_fields(rig):
    sidecar = await rig.start()
    fields = {"run": "r1", "type": "report.done", "sla": "1h", "deadline": "1h", "on-timeout": "fail"}

    reply = await sidecar.post(BATCHES, {}, headers=JOB | {f"sidecar-job-{name}": it for name, it in fields.items()})

    (job,) = await rig.jobs()
    assert reply.headers["Sidecar-Job-Id"] == "batch_1"
    assert (job["run"], job["type"], job["on_timeout"]) == ("r1", "report.done", "fail")
    assert job["sla_at"] == job["deadline_at"]


async def test_bad_job_headers_are_refused_before_anything_is_sent(rig):
    sidecar = await rig.start()

    for name, value in {"Sla": "soon", "Type": "sidecar.x", "On-Timeout": "panic", "Dedline": "1h"}.items():
        assert name in (await sidecar.post(BATCHES, {}, headers=JOB | {f"Sidecar-Job-{name}": value})).problem(400)
    assert "Sidecar-Job: true" in (await sidecar.post(BATCHES, {}, headers={"Sidecar-Job-Run": "r"})).problem(400)

    assert rig.upstream.seen == []


async def test_calls_that_create_no_job_or_do_not_ask_register_none(rig):
    sidecar = await rig.start({"requests": 100})

    replies = [
        await sidecar.post(CHAT, {}, headers=JOB),
        await sidecar.get(BATCHES, headers=JOB),
        await sidecar.post(RESPONSES, {}, headers=JOB),
        await sidecar.post(RESPONSES, {"stream": True, "background": False, "input": "x" * 2**21}, headers=JOB),
        await sidecar.post(RESPONSES, {"input": "x" * 2**21}, headers=JOB),
        await sidecar.post(BATCHES, {}),
    ]
    rig.upstream.answers(400, {"id": "batch_1"})
    replies.append(await sidecar.post(BATCHES, {}, headers=JOB))

    assert [reply.status for reply in replies] == [200] * 6 + [400]
    assert not any("Sidecar-Job-Id" in reply.headers or "x-should-retry" in reply.headers for reply in replies)
    assert await rig.jobs() == []


async def test_a_background_flag_is_seen_at_the_end_of_a_large_request(rig):
    sidecar = await rig.start()

    reply = await sidecar.post(RESPONSES, {"input": "x" * 3 * 2**20, "background": True}, headers=JOB)

    assert reply.headers["Sidecar-Job-Id"] == "resp_1"


async def test_a_streamed_background_response_is_registered_at_its_first_event(rig):
    await rig.start()
    rig.upstream.stalls(responses({"stream": True})[0])
    create = rig.openai(default_headers=JOB).responses.create

    async with await create(model="m", input="hi", background=True, stream=True) as stream:
        assert [job["id"] for job in await rig.jobs()] == ["resp_1"]
        assert (await anext(stream)).response.id == "resp_1"

    await eventually(rig.upstream.cancelled.is_set)


async def test_a_job_is_registered_although_its_caller_has_left(rig):
    sidecar = await rig.start()
    may_answer = asyncio.Event()

    async def slow(request):
        await may_answer.wait()
        return web.json_response({"id": "batch_1"})

    rig.upstream.handler = slow
    calling = asyncio.create_task(sidecar.post(BATCHES, {}, headers=JOB))
    await eventually(lambda: rig.upstream.seen)
    calling.cancel()
    for _ in range(3):  # round trips, in which the sidecar sees the hang-up
        assert await rig.jobs() == []
    may_answer.set()

    assert [job["id"] for job in await eventually(rig.jobs)] == ["batch_1"]
    assert [record.error for record in await eventually(lambda: rig.records)] == ["caller_left"]


CUT_SHORT = b'HTTP/1.1 200 OK\r\nContent-Length: 99\r\n\r\n{"object": "ba'
MISHAPS = {
    "a 500": lambda upstream: upstream.answers(500, {}, {"x-should-retry": "true"}),
    "a hang-up": lambda upstream: upstream.hangs_up(),
    "a broken body": lambda upstream: upstream.hangs_up(after=CUT_SHORT),
    "silence": lambda upstream: upstream.stalls(),
}


@pytest.mark.parametrize("mishap", MISHAPS)
async def test_an_sdk_does_not_repeat_a_call_that_may_have_created_a_job(rig, mishap):
    await rig.start(reply_timeout="500ms")
    MISHAPS[mishap](rig.upstream)

    for client in (rig.openai(), rig.openai(default_headers=JOB)):
        with pytest.raises(openai.InternalServerError):
            await create_batch(client)

    assert len(rig.upstream.seen) == 2


async def test_an_sdk_still_repeats_a_foreground_response(rig):
    await rig.start()
    rig.upstream.answers(500, {}, {"retry-after-ms": "1"})

    with pytest.raises(openai.InternalServerError):
        await rig.openai().responses.create(model="m", input="hi")

    assert len(rig.upstream.seen) == 3


async def test_a_reply_without_an_id_is_an_error_that_is_not_repeated(rig):
    sidecar = await rig.start()
    rig.upstream.answers(200, {"name": "batch_1"})

    reply = await sidecar.post(BATCHES, {}, headers=JOB)

    assert "'id'" in reply.problem(502, "job_not_registered")
    assert reply.headers["x-should-retry"] == "false"


async def test_a_job_that_cannot_be_registered_is_named_and_registered_later(own_rig):
    await own_rig.start()

    async def accept_as_redis_dies(request):
        own_rig.fleet.redis.kill()
        return web.json_response({"id": "batch_1"})

    own_rig.upstream.handler = accept_as_redis_dies
    with pytest.raises(openai.InternalServerError, match="batch_1") as failure:
        await create_batch(own_rig.openai(default_headers=JOB))

    assert failure.value.code == "job_not_registered"
    assert failure.value.response.json()["job"] == {"provider": "openai", "id": "batch_1", "kind": "batch"}
    await faults.start(own_rig.fleet.redis)
    await faults.back_in_service(own_rig.sidecar)
    assert [job["id"] for job in await eventually(own_rig.jobs)] == ["batch_1"]


CREATING = [
    ("openai", "/v1/videos/video_0/remix", "video"),
    ("openai", "/v1/videos/edits", "video"),
    ("openai", "/v1/videos/extensions", "video"),
    ("openai", "/openai/v1/batches", "batch"),
    ("anthropic", "/v1/sessions", "session"),
    ("anthropic", "/v1/deployments/d/run", "deployment_run"),
    ("anthropic", "/v1/dreams", "dream"),
    ("gemini", "/v1beta/fileSearchStores/s:importFile", "operation"),
    ("gemini", "/v1beta/tunedModels", "operation"),
    ("mistral", "/v1/workflows/w/execute", "workflow"),
    ("replicate", "/v1/models/o/m/versions/v/trainings", "training"),
    ("openai", "/v1/vector_stores/s/file_batches", None),
    ("openai", "/v1/threads/t/runs", None),
    ("openai", "/v1/agents/sessions", None),
]


async def test_every_call_that_starts_work_is_not_repeated_and_is_registered_if_it_can_be_watched(rig):
    sidecar = await rig.start()

    for provider, path, kind in CREATING:
        rig.upstream.answers(500, {})
        failed = await sidecar.post(f"/v1/proxy/{provider}{path}", {})
        rig.upstream.answers(200, dict.fromkeys(("id", "name", "execution_id"), path))
        (await sidecar.post(f"/v1/proxy/{provider}{path}", {}, headers=JOB)).ok()

        assert failed.headers.get("x-should-retry") == "false", path
        assert {job["id"]: job["kind"] for job in await rig.jobs()}.get(path) == kind, path


async def test_an_sdk_sends_a_video_remix_once(rig):
    await rig.start()
    rig.upstream.answers(500, {}, {"retry-after-ms": "1"})

    with pytest.raises(openai.InternalServerError):
        await rig.openai().post("/videos/video_0/remix", body={"prompt": "at night"}, cast_to=object)

    assert len(rig.upstream.seen) == 1
