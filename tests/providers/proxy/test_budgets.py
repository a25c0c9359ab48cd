import asyncio
import gzip
import json
import socket
import time
from datetime import datetime

import openai
import pytest

from tests.harness.faults import until_audited
from tests.harness.waiting import eventually
from tests.messaging.budgets.calls import define
from tests.providers.proxy.rig import CHAT, HELLO, cost
from tests.providers.proxy.standin import CHAT_USAGE, content, messages, sse

ASK = b'{"max_tokens": 40, "pad": "..."}'  # 32 bytes, and so 8 tokens
GENERATE = "/v1/proxy/gemini/v1beta/models/m:streamGenerateContent"


async def until_waiting(rig, count):
    async def are_waiting():
        return (await rig.budget())["waiting"] == count

    await eventually(are_waiting)


async def test_the_estimate_stands_where_no_usage_is_reported(rig):
    sidecar = await rig.start(default_output_tokens=500)
    rig.upstream.answers(200, {"usage": None})
    image = b'{"max_tokens": 0, "url": "data:image/png;base64,%b"}' % (b"A" * 3_000_000)
    asks = [
        (CHAT, ASK, 8, 40),
        (CHAT, b'{"max_tokens":9,"max_completion_tokens":3}', 11, 3),
        (CHAT, b"not JSON", 2, 500),
        (CHAT, b'{"max_tokens": -100}', 5, 500),
        (CHAT, image, 1510, 0),
        ("/v1/proxy/openai//v1/chat/%63ompletions/", ASK, 8, 40),
        ("/v1/proxy/openai/v1/embeddings", b"{  }", 1, 0),
        ("/v1/proxy/openai/v1/responses", b'{"max_output_tokens": 6}', 6, 6),
        (GENERATE, b'{"generationConfig":{"maxOutputTokens":"5"}}', 11, 5),
        ("/v1/proxy/gemini/v1beta/interactions", b'{"generation_config":{"max_output_tokens":4}}', 12, 4),
    ]

    total_in = total_out = 0
    for count, (path, body, used_in, used_out) in enumerate(asks, 1):
        (await sidecar.post(path, body)).ok()
        total_in, total_out = total_in + used_in, total_out + used_out
        assert await rig.spent(count) == cost(total_in, total_out, count), body[:60]


async def test_status_reads_and_batches_cost_a_request_and_no_tokens(rig):
    await rig.start()
    client = rig.openai()

    assert (await client.responses.retrieve("resp_1")).usage.total_tokens == 18
    await client.batches.create(input_file_id="f", endpoint="/v1/responses", completion_window="24h")

    assert await rig.spent(2) == cost(0, 0, requests=2)


@pytest.mark.parametrize(
    ("limits", "spent"),
    [({"requests": 5}, [1]), ({"tokens": 30}, [18]), ({"output_tokens": 5}, [7]), ({"dollars": 5}, [0])],
)
async def test_a_call_is_fitted_to_the_budgets_dimensions_and_burst(rig, limits, spent):
    sidecar = await rig.start(limits)

    (await sidecar.post(CHAT, {"max_tokens": 10**30})).ok()

    assert list((await rig.spent()).values()) == spent


@pytest.mark.parametrize("coding", ["identity", "gzip"])
@pytest.mark.parametrize("is_stream", [False, True])
async def test_usage_is_found_in_a_large_reply(rig, coding, is_stream):
    sidecar = await rig.start()
    decoy = {"text": '"usage": {"total_tokens": 5}' * 40, "usage": {"total_tokens": 5}}
    reply = {"before": [decoy] * 2000, "usage": CHAT_USAGE, "after": [decoy] * 500}
    body = sse(reply)[0] if is_stream else json.dumps(reply).encode()
    headers = {"Content-Encoding": coding, "Content-Type": "text/event-stream" if is_stream else "application/json"}
    rig.upstream.answers(200, gzip.compress(body) if coding == "gzip" else body, headers)

    assert (await sidecar.post(CHAT, ASK)).body == body
    assert await rig.spent() == cost(11, 7)


async def test_usage_is_found_in_geminis_stream_as_a_json_list(rig):
    sidecar = await rig.start()
    rig.upstream.answers(200, [content("hel", 1), content("lo", 4)])

    (await sidecar.post(GENERATE, {})).ok()

    assert await rig.spent() == cost(11, 7)


@pytest.mark.parametrize(
    ("path", "piece", "spent"),
    [
        ("/v1/proxy/anthropic/v1/messages", messages({"stream": True})[0], cost(9, 40)),
        (GENERATE, sse(content("hel", 1))[0], cost(11, 40)),
    ],
    ids=["anthropic", "gemini"],
)
async def test_a_stream_that_is_left_keeps_its_estimate_of_the_output(rig, path, piece, spent):
    sidecar = await rig.start(default_output_tokens=40)
    rig.upstream.stalls(piece)

    async with sidecar.session.post(sidecar.url + path, data=b"{}") as reply:
        await reply.content.readexactly(len(piece))

    assert await rig.spent() == spent


async def test_metering_can_be_configured(rig):
    inference = {"paths": ["/run/*"], "usage_field": "meta.used", "input_field": "in", "output_field": "out"}
    sidecar = await rig.start(inference=inference, count_cache_reads=False)

    (await sidecar.post("/v1/proxy/anthropic/v1/messages", {})).ok()
    assert await rig.spent() == cost(7, 7)
    rig.upstream.answers(200, {"meta": {"used": {"in": 100, "out": 200}}})
    (await sidecar.post("/v1/proxy/generic/run/m", {})).ok()
    assert await rig.spent(2) == cost(107, 207, requests=2)


@pytest.mark.parametrize(("status", "spent"), [(400, cost(0, 0)), (529, cost(0, 0)), (504, cost(8, 40))])
async def test_a_refused_call_gets_its_tokens_back(rig, status, spent):
    sidecar = await rig.start()
    rig.upstream.answers(status, {"error": "no"})

    assert (await sidecar.post(CHAT, ASK)).ok(status) == {"error": "no"}
    assert await rig.spent() == spent


async def test_a_call_that_was_never_sent_costs_nothing_and_may_be_repeated(rig):
    with socket.socket() as not_listening:
        not_listening.bind(("127.0.0.1", 0))
        sidecar = await rig.start(base_url=f"http://127.0.0.1:{not_listening.getsockname()[1]}")

        reply = await sidecar.post("/v1/proxy/openai/v1/responses", {"background": True})

    assert "not sent" in reply.problem(502, "provider_unreachable")
    assert "x-should-retry" not in reply.headers
    assert await rig.spent() == cost(0, 0, requests=0)


async def test_calls_wait_by_priority_and_one_that_leaves_is_never_sent(rig):
    sidecar = await rig.start()
    (await sidecar.post("/v1/budgets/llm/pause", {"for": "1h"})).ok()
    calls = {
        priority: asyncio.create_task(sidecar.post(f"{CHAT}?p={priority}", {}, headers={"Sidecar-Priority": priority}))
        for priority in "159"
    }
    await until_waiting(rig, 3)
    calls["5"].cancel()
    await until_waiting(rig, 2)

    await define(sidecar, requests=1)
    (await sidecar.post("/v1/budgets/llm/resume")).ok()

    (await calls["9"]).ok()
    assert [seen.target[-3:] for seen in rig.upstream.seen] == ["p=9"]
    calls["1"].cancel()


async def test_a_wait_that_runs_out_is_a_429_and_another_budget_can_be_named(rig):
    sidecar = await rig.start({"requests": 1}, budget_wait="50ms")
    await define(sidecar, "spare", requests=1)
    create = rig.openai(max_retries=0).chat.completions.create
    await create(model="m", messages=HELLO)

    with pytest.raises(openai.RateLimitError, match="budget 'llm'") as refusal:
        await create(model="m", messages=HELLO)
    await create(model="m", messages=HELLO, extra_headers={"Sidecar-Budget": "spare", "Sidecar-Wait": "0"})

    assert refusal.value.code == "budget_exhausted"
    assert int(refusal.value.response.headers["Retry-After"]) > 3600
    assert len(rig.upstream.seen) == 2


async def test_a_configured_budget_that_is_missing_stops_calls(rig):
    sidecar = await rig.start(limits=None)

    assert "no budget" in (await sidecar.post(CHAT, {})).problem(503)
    assert rig.upstream.seen == []


async def test_without_redis_only_calls_that_need_nothing_of_it_pass(own_rig):
    sidecar = await own_rig.start(budget=None)
    own_rig.fleet.redis.kill()
    await sidecar.until_closed()

    (await sidecar.post(CHAT, {}, headers={"Sidecar-Budget": "llm"})).problem(503, "backend_unavailable")
    (await sidecar.post("/v1/proxy/openai/v1/batches", {}, headers={"Sidecar-Job": "true"})).problem(503)
    (await sidecar.post(CHAT, {}, headers={"Sidecar-Tenant": "acme"})).problem(503)
    assert own_rig.upstream.seen == []
    (await sidecar.post(CHAT, {"model": "gpt-5"})).ok()


def google_error(quota):
    details = [{"violations": [{"quotaId": quota}]}, {"@type": "google.rpc.RetryInfo", "retryDelay": "112.5s"}]
    return {"error": {"code": 429, "status": "RESOURCE_EXHAUSTED", "details": details}}


def said(message):
    return {"error": {"message": message}}


def resets(prefix, **values):
    return {f"{prefix}-{name.replace('_', '-')}": value for name, value in values.items()}


LATER = {"Retry-After": "100"}
OPENAI_RESETS = resets(
    "x-ratelimit", remaining_requests="7", reset_requests="4m0s", remaining_tokens="0", reset_tokens="1m30.5s"
)
ANTHROPIC_RESETS = resets("anthropic-ratelimit", tokens_remaining="0", tokens_reset="2999-01-01T00:00:00Z")
REFUSALS = [
    ("openai", {}, LATER, 100),
    ("openai", {}, {"retry-after-ms": "70000", **LATER}, 70),
    ("openai", {}, OPENAI_RESETS, 90.5),
    ("openai", {"error": {"message": "Limit reached in org-1. Please try again in 1m20s."}}, {}, 80),
    ("openai", {}, {"Retry-After": "1e9"}, 300),
    ("openai", b"<html>", {"Retry-After": "soon"}, 30),
    ("openai", {"error": {"type": "insufficient_quota"}}, LATER, None),
    ("openai", {"error": {"code": "project_spend_limit_exceeded"}}, LATER, None),
    ("openai", said("Request too large for m in organization o on tokens per min (TPM): Limit 5"), LATER, None),
    ("openai", said("Rate limit reached for m on requests per day (RPD): Limit 200"), LATER, None),
    ("openai", said("Rate limit reached for m on tokens per min (TPM): Limit 5"), LATER, 100),
    ("openai", said("Please retry after 86400 seconds."), {"Retry-After": "86400"}, None),
    ("generic", said("Rate limit exceeded: free-models-per-day"), LATER, None),
    ("anthropic", {"message": "Too many tokens per day, please wait before trying again."}, {}, None),
    ("anthropic", said("Number of request tokens has exceeded your daily rate limit"), LATER, None),
    ("anthropic", said("Extra usage is required for long context requests."), {}, None),
    ("gemini", said("Quota exceeded for metric: requests, limit: 0, model: m"), LATER, None),
    ("gemini", said("Quota exceeded for metric: requests, limit: 10, model: m"), LATER, 100),
    ("anthropic", {}, ANTHROPIC_RESETS, 300),
    ("anthropic", {"error": {"details": {"error_code": "ramp_limit_exceeded"}}}, LATER, 100),
    ("anthropic", {"error": {"details": {"error_code": "enforced_spend_limit_reached"}}}, LATER, None),
    ("gemini", google_error("RequestsPerMinute"), {}, 112.5),
    ("gemini", gzip.compress(json.dumps([google_error("PerMinute")]).encode()), {"Content-Encoding": "gzip"}, 112.5),
    ("gemini", google_error("RequestsPerDayPerProject"), {}, None),
    ("mistral", {}, {}, 30),
    ("mistral", {"message": "wallet is empty"}, LATER, None),
    ("replicate", {"detail": "Request was throttled. Expected available in 45 seconds."}, {}, 45),
    ("replicate", {"detail": "Your rate limit resets in ~50s."}, {}, 50),
]


async def test_a_429_pauses_the_budget_for_the_stated_time_unless_no_pause_would_help(rig):
    sidecar = await rig.start(default_pause=30, no_pause_on=["wallet is empty"])

    for provider, body, headers, seconds in REFUSALS:
        rig.upstream.answers(429, body, headers)
        before = time.time()
        reply = await sidecar.get(f"/v1/proxy/{provider}/x")
        after, until = time.time(), (await rig.budget())["paused_until"]

        assert (reply.status, bool(until)) == (429, bool(seconds)), (body, headers)
        if seconds:
            assert before - 0.01 <= datetime.fromisoformat(until).timestamp() - seconds <= after + 0.01, (body, headers)
        (await sidecar.post("/v1/budgets/llm/resume")).ok()


async def test_the_audit_trail_says_whose_429_paused_the_budget(fleet, rig):
    sidecar = await rig.start()
    rig.upstream.answers(429, {}, {"Retry-After": "7"})

    (await sidecar.post(CHAT, {})).ok(429)

    (record,) = await until_audited(fleet, "budget.paused")
    assert (record["reason"], record["provider"], record["for"]) == ("rate_limited", "openai", 7)


async def test_a_budget_tells_a_429s_pause_from_a_persons_and_neither_hides_the_other(fleet, rig):
    async def causes():
        return [(it["reason"], it["provider"]) for it in (await rig.budget())["paused_by"]]

    sidecar = await rig.start()
    rig.upstream.answers(429, {}, {"Retry-After": "50"})
    (await sidecar.post(CHAT, {})).ok(429)
    assert await causes() == [("rate_limited", "openai")]

    (await sidecar.post("/v1/budgets/llm/pause", {"for": 20})).ok()
    assert await causes() == [("requested", None), ("rate_limited", "openai")]
    await fleet.advance("21s")
    assert await causes() == [("rate_limited", "openai")]


async def test_a_pause_holds_the_fleet_and_never_shortens_another(rig):
    first = await rig.start()
    second = await rig.start()
    rig.upstream.answers(429, {}, {"Retry-After": "1"})
    refuse, longer = rig.upstream.handler, []

    async def refuse_during_a_pause(request):
        longer.append((await second.post("/v1/budgets/llm/pause", {"for": "1h"})).ok()["paused_until"])
        return await refuse(request)

    rig.upstream.handler = refuse_during_a_pause
    (await first.post(CHAT, {})).ok(429)

    assert [(await rig.budget())["paused_until"]] == longer
    (await second.post(CHAT, {}, headers={"Sidecar-Wait": "0"})).problem(429, "budget_exhausted")
