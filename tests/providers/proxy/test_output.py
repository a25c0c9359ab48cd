"""A model's text as its delivery's output."""

import asyncio
import gzip
import json
import random

from sidecar.providers.proxy.texts import TextReader
from tests.harness.waiting import eventually
from tests.providers.proxy.recorded import path
from tests.providers.proxy.standin import AWS_EVENTS, aws_frame, bedrock_stream, begin_stream, chat, content, sse
from tests.work.output.said import a_task, brief, read, shown, until_read
from tests.work.steps.calls import again, suspend

OUTPUT = {"Sidecar-Output": "true"}
SSE, JSON = {"Content-Type": "text/event-stream"}, {"Content-Type": "application/json"}
CALLS = [
    (rest, {"model": "m", "stream": is_stream})
    for is_stream in (False, True)
    for rest in (
        "openai/v1/chat/completions",
        "openai/v1/responses",
        "anthropic/v1/messages",
        f"gemini/v1beta/models/m:{'streamGenerateContent?alt=sse' if is_stream else 'generateContent'}",
        "mistral/v1/chat/completions",
        "generic/v1/chat/completions",
    )
]


async def call_all(sidecar, delivery, calls):
    for rest, body in calls:
        assert (await sidecar.post(path(delivery, f"proxy/{rest}"), body, headers=OUTPUT)).status == 200


async def test_a_replay_says_its_text_again_after_a_reset_and_not_after_a_suspension(rig):
    sidecar = await rig.start()
    delivery = await a_task(sidecar)
    await call_all(sidecar, delivery, CALLS[:6])
    await suspend(sidecar, delivery, "nap", sleep=0.01)
    delivery = await sidecar.take()
    for _ in range(2):
        await call_all(sidecar, delivery, CALLS)
        delivery = await again(sidecar, delivery, forget="none")
    await call_all(sidecar, delivery, CALLS)
    assert len(rig.upstream.seen) == len(CALLS)

    rest, body = CALLS[0]
    for where, headers in (("proxy", {}), ("output/proxy", {"Sidecar-Output": "false"})):
        (await sidecar.post(path(delivery, f"{where}/{rest}"), body, headers=headers)).ok()
    for where in ("output/proxy", "steps/s/output/proxy"):
        (await sidecar.post(path(delivery, f"{where}/{rest}"), body)).ok()
    await sidecar.ack(delivery)
    failed = ["a running", "hello" * 6, "a reset"]
    expected = ["a running", "hello" * 6, *failed, *failed, "a running", "hello" * 8, "a done", "end done"]
    assert brief(await read(sidecar)) == expected

    await sidecar.publish()
    without_a_run = await sidecar.take()
    assert "no 'run'" in (await sidecar.post(path(without_a_run), body, headers=OUTPUT)).problem(400)
    assert "under a delivery" in (await sidecar.post(f"/v1/proxy/{rest}", body, headers=OUTPUT)).problem(400)
    assert len(rig.upstream.seen) == len(CALLS) + 4


async def test_text_is_read_while_the_model_writes_and_stays_after_a_cancel(rig):
    sidecar, go_on = await rig.start(), asyncio.Event()
    first, second, _ = chat({"stream": True})

    async def handler(request):
        response = await begin_stream(request, first)
        await go_on.wait()
        await response.write(second * 5000)
        await asyncio.Event().wait()

    rig.upstream.handler = handler
    delivery = await a_task(sidecar)
    calling = asyncio.create_task(sidecar.post(path(delivery), {"model": "m", "stream": True}, headers=OUTPUT))
    await until_read(sidecar, ["a running", "hel"])
    go_on.set()

    async def has_all():
        return shown(await read(sidecar)) == {"a": "hel" + "lo" * 5000}

    await eventually(has_all)
    (await sidecar.post("/v1/runs/r/cancel")).ok()
    await asyncio.gather(calling, return_exceptions=True)
    items = await read(sidecar)
    assert brief(items) == ["a running", "hel" + "lo" * 5000, "a cancelled", "end cancelled"]
    assert len(items) < 500


def delta(**fields):
    return {"choices": [{"index": 0, "delta": fields}]}


THOUGHT = {"candidates": [{"content": {"parts": [{"text": "hm", "thought": True}, {"functionCall": {"name": "f"}}]}}]}
THINKING = {"type": "thinking", "thinking": "hm", "text": "hm"}
TOOL = {"type": "tool_use", "input": {"text": "hm"}}
# Each says "hé🌊".
REPLIES = [
    (
        SSE,
        *sse(delta(role="assistant", content=None), delta(reasoning_content="hm"), delta(content="hé")),
        *sse({"choices": [{"index": 1, "delta": {"content": "hm"}}]}, delta(tool_calls=[{"function": {"name": "hm"}}])),
        *sse(delta(content=[THINKING, {"type": "text", "text": "🌊"}]), {"choices": []}, "[DONE]"),
    ),
    (SSE, *sse({"choices": [{"text": "hé"}]}, {"choices": [{"text": "🌊"}]}, {"error": {"message": "hm"}})),
    (
        SSE,
        *sse({"type": "response.reasoning_summary_text.delta", "delta": "hm"}),
        *sse({"type": "response.function_call_arguments.delta", "delta": "hm"}),
        *sse(
            {"type": "response.output_text.delta", "delta": "hé🌊"}, {"type": "response.output_text.done", "text": "hm"}
        ),
        *sse({"type": "response.completed", "response": {"output": [{"type": "message", "content": "hm"}]}}),
    ),
    (
        SSE,
        *sse({"type": "content_block_start", "content_block": TOOL}),
        *sse({"type": "content_block_delta", "delta": {"type": "thinking_delta", "thinking": "hm"}}),
        *sse({"type": "content_block_delta", "delta": {"type": "input_json_delta", "partial_json": "hm"}}),
        *sse({"type": "content_block_delta", "delta": {"type": "text_delta", "text": "hé🌊"}}),
    ),
    (SSE, *sse(THOUGHT, content("hé", 1), content("🌊", 2))),
    (SSE, *sse({"event_type": "step.delta", "delta": {"type": "text", "text": "hé🌊"}})),
    (SSE, *sse({"type": "message.output.delta", "content": "hé🌊"}, {"type": "function.call.delta", "content": "hm"})),
    (JSON, [THOUGHT, content("hé", 1), content("🌊", 2)]),
    (JSON, {"type": "message", "content": [THINKING, TOOL, {"type": "text", "text": "hé🌊"}]}),
    (JSON, {"output": [{"type": "reasoning", "content": "hm"}, {"type": "message", "content": [{"text": "hé🌊"}]}]}),
    (JSON, {"outputs": [{"type": "tool.execution", "content": "hm"}, {"type": "message.output", "content": "hé🌊"}]}),
    (JSON, {"output": {"message": {"content": [{"reasoningContent": {"text": "hm"}}, {"text": "hé🌊"}]}}}),
    (JSON, {"urls": {}, "input": {"prompt": "hm"}, "output": ["hé", "🌊", "https://example.com/a.png"]}),
    (JSON | {"Content-Encoding": "gzip"}, gzip.compress(json.dumps(content("hé🌊", 1)).encode())),
    (AWS_EVENTS, aws_frame({"delta": {"toolUse": {"input": "hm"}}}), aws_frame({"delta": {"text": "hé🌊"}})),
    ({"Content-Type": "application/x-ndjson"}, {"message": {"content": "hé"}}, b"\r\n", {"response": "🌊"}),
]


def text_of(headers, body, chance):
    reader, cuts = TextReader(headers), sorted(chance.choices(range(len(body)), k=chance.choice((0, 3, len(body)))))
    pieces = [body[start:end] for start, end in zip([0, *cuts], [*cuts, None], strict=True)]
    return "".join(map(reader.feed, pieces)) + reader.feed(b"", True)


def test_only_the_answers_text_is_found_in_each_format_wherever_it_is_cut():
    chance = random.Random(1)
    for headers, *parts in REPLIES * 10:
        body = b"".join(it if isinstance(it, bytes) else json.dumps(it, ensure_ascii=False).encode() for it in parts)
        assert text_of(headers, body, chance) == "hé🌊", body
    assert text_of(AWS_EVENTS, bedrock_stream(), chance) == "hello"
    for body in (b"<html>", b'{"data": [{"embedding": [1]}]}', b'{"choices": 1, "type": [], "content": 2}', b"[[1]]"):
        assert text_of(JSON, body, chance) == text_of(JSON | {"Content-Encoding": "br"}, body, chance) == ""
