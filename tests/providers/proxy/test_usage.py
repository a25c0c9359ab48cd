"""A reply is charged by the usage that it reports, whatever its path, and only once."""

import asyncio
import json

import pytest

from tests.harness.waiting import eventually
from tests.messaging.budgets.calls import until_waiting
from tests.providers.proxy.rig import CHAT, HELLO, cost
from tests.providers.proxy.standin import (
    AWS_EVENTS,
    CHAT_USAGE,
    aws_frame,
    bedrock_stream,
    chat,
    content,
    interactions,
    messages,
    responses,
    sse,
)

EVENTS = {"Content-Type": "text/event-stream"}
MESSAGES = "/v1/proxy/anthropic/v1/messages"
CONVERSE_USAGE = {"inputTokens": 5, "cacheReadInputTokens": 4, "cacheWriteInputTokens": 2, "outputTokens": 7}
REPLIES = [
    *((reply({}), None) for reply in (chat, responses, messages, interactions)),
    *((b"".join(reply({"stream": True})), EVENTS) for reply in (responses, messages, interactions)),
    (content("hello", 4), None),
    ({"usage": CHAT_USAGE | {"input_tokens": 0, "output_tokens": 0, "cache_read_input_tokens": 4}}, None),
    (b"".join(sse({"usage": CHAT_USAGE}, {"usage": dict.fromkeys(CHAT_USAGE, 0)})), EVENTS),
    (bedrock_stream(), AWS_EVENTS),
    (aws_frame({"delta": {"text": "hello"}}) + aws_frame({"usage": CONVERSE_USAGE}), AWS_EVENTS),
]


@pytest.mark.parametrize("kind", ["openai", "generic"])
async def test_any_vendors_usage_is_charged_at_any_path(rig, kind):
    sidecar = await rig.start()

    for count, (body, headers) in enumerate(REPLIES, 1):
        rig.upstream.answers(200, body, headers)
        await sidecar.post(f"/v1/proxy/{kind}/new/call{count}", {})
        assert await rig.spent(count) == cost(11 * count, 7 * count, count), body


async def test_a_base_url_may_end_in_the_version(rig):
    sidecar = await rig.start(base_url=f"{rig.upstream.url}/v1")
    rig.upstream.answers(200, {"id": "batch_1", "status": "completed"})
    job = {"Sidecar-Job": "true", "Sidecar-Job-Sla": "0"}

    (await sidecar.post("/v1/proxy/openai/chat/completions", b'{"max_tokens":9}')).ok()
    assert await rig.spent() == cost(4, 9)
    (await sidecar.post("/v1/proxy/openai/batches", {}, headers=job)).ok()

    assert (await sidecar.get("/v1/jobs/openai/batch_1", wait=10)).ok()["outcome"] == "succeeded"
    assert rig.upstream.seen[-1].target == "/v1/batches/batch_1"


async def test_a_stored_object_is_not_charged_again(rig):
    sidecar = await rig.start()
    rig.upstream.answers(200, {"id": "x_1", "usage": CHAT_USAGE})
    calls = [
        ("GET", "openai/v1/responses/x_1"),
        ("GET", "generic/status?job=x_1"),
        ("DELETE", "openai/v1/responses/x_1"),
        ("POST", "openai/v1/responses/x_1/cancel"),
        ("POST", "openai/v1/chat/completions/x_1"),
        ("POST", "openai/v1/batches/x_1/cancel"),
        ("POST", "anthropic/v1/sessions/x_1/archive"),
        ("POST", "gemini/v1beta/interactions/x_1/cancel"),
        ("POST", "generic/jobs/x%5F1/status"),
    ]

    for method, path in calls:
        (await sidecar.call(method, f"/v1/proxy/{path}")).ok()

    assert await rig.spent(len(calls)) == cost(0, 0, len(calls))


async def test_a_spent_budget_stops_calls_at_a_path_that_has_reported_usage(rig):
    sidecar = await rig.start({"tokens": 40})
    generate = rig.openai().images.generate

    await generate(prompt="a cat")
    assert await rig.spent() == {"tokens": 18}
    rig.upstream.answers(200, {"data": []})
    await generate(prompt="a cat, by a model that reports nothing")
    assert await rig.spent(2) == {"tokens": 18}
    rig.upstream.handler = None
    await generate(prompt="a cat")

    (await sidecar.post("/v1/proxy/openai/v1/images/generations", {})).problem(429, "budget_exhausted")
    (await sidecar.post("/v1/proxy/openai/v1/files", {})).ok()


def counts(used_in, used_out, **more):
    return {"input_tokens": used_in, "output_tokens": used_out, **more}


COMPACTION = counts(900, 50, type="compaction", cache_read_input_tokens=100)
# The usage of `message_start`, that of `message_delta` or of a whole reply, and the cost.
ANTHROPIC = [
    (counts(5000, 1), counts(0, 40), (5000, 40)),
    (counts(5, 1, cache_read_input_tokens=95), counts(5, 40, cache_read_input_tokens=0), (100, 40)),
    (counts(5000, 1), counts(100, 40, cache_read_input_tokens=4900), (5000, 40)),
    (None, counts(20, 7, iterations=[COMPACTION, counts(20, 7, type="message")]), (1020, 57)),
    (counts(20, 1), counts(20, 7, iterations=[COMPACTION]), (1020, 57)),
    (COMPACTION, counts(0, 0, cache_read_input_tokens=0, iterations=[COMPACTION]), (1000, 50)),
    (None, counts(20, 7, iterations=[counts(20, 7, type="message"), counts(9, 3, type="advisor_message")]), (29, 10)),
    (None, counts(20, 7, iterations=[counts(18, 2, type="message"), counts(20, 7, type="fallback_message")]), (38, 9)),
]


@pytest.mark.parametrize("padding", [0, 300_000], ids=["parsed", "scanned"])
async def test_anthropics_counts_are_added_up_across_events_and_iterations(rig, padding):
    sidecar = await rig.start()

    for count, (opening, usage, used) in enumerate(ANTHROPIC, 1):
        last = {"text": "x" * padding, "usage": usage}
        body = b"".join(sse({"message": {"usage": opening}}, last)) if opening else json.dumps(last).encode()
        rig.upstream.answers(200, body, EVENTS if opening else None)
        await sidecar.post(MESSAGES, {})
        await rig.spent(count)
        assert rig.records[-1].usage[:2] == used, usage

    assert await rig.spent() == cost(*map(sum, zip(*(used for *_, used in ANTHROPIC), strict=True)), len(ANTHROPIC))


@pytest.mark.parametrize("limits", [{"tokens": 18}, {"requests": 1}])
async def test_a_budget_that_is_spent_for_weeks_refuses_at_once_and_is_not_retried(rig, limits):
    import anthropic  # late, as in rig.py

    await rig.start(limits, budget_wait="5m")
    create = rig.anthropic().messages.create
    await create(model="m", max_tokens=5, messages=HELLO)

    with pytest.raises(anthropic.RateLimitError, match="budget 'llm'"):
        await asyncio.wait_for(create(model="m", max_tokens=5, messages=HELLO), 30)


async def test_a_call_waits_for_the_refund_of_one_that_is_under_way(rig):
    sidecar = await rig.start({"tokens": 130})
    rig.upstream.answers(200, {"usage": CHAT_USAGE})
    answer, may_answer = rig.upstream.handler, asyncio.Event()

    async def slow(request):
        await may_answer.wait()
        return await answer(request)

    rig.upstream.handler = slow
    calls = asyncio.gather(*(sidecar.post(CHAT, {"max_tokens": 100}) for _ in range(2)))
    await eventually(lambda: rig.upstream.seen)
    await until_waiting(sidecar, 1)
    may_answer.set()

    assert [reply.status for reply in await calls] == [200, 200]
