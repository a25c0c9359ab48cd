"""Calls are priced from what they report, and held to caps and to budgets in dollars."""

import asyncio
import json
import subprocess
import sys

import anthropic
import openai
import pytest
from aiohttp import web

from tests.harness.waiting import eventually
from tests.messaging.budgets.calls import define, remaining
from tests.providers.proxy import test_sdks as sdks
from tests.providers.proxy.recorded import path
from tests.providers.proxy.rig import CHAT, HELLO
from tests.providers.proxy.standin import chat, sse
from tests.work.runs.graphs import show, submit, task

# A token in costs a tenth of a cent and a token out a cent, so the stand-in's usual call costs $0.081.
PRICES = {"m": {"input": 1000, "output": 10_000}}
ASK = {"model": "m", "messages": HELLO, "max_tokens": 10}
OF_RUN = {"Sidecar-Run": "r"}


async def start(rig, **settings):
    return await rig.start(**{"limits": None, "budget": None, "prices": PRICES, **settings})


async def a_run(sidecar, **fields):
    await sidecar.subscribe()
    await submit(sidecar, {"a": task()}, **fields)


async def usage_of_run(sidecar, calls, field="calls"):
    async def settled():
        usage = (await show(sidecar))["usage"]
        return usage[field] == calls and usage

    return await eventually(settled)


async def rows(sidecar, calls, by):
    async def settled():
        found = (await sidecar.get("/v1/usage", by=by)).ok()["usage"]
        return sum(it["calls"] for it in found) == calls and {it[by]: it for it in found}

    return await eventually(settled)


def under(rig, delivery):
    rig.base_url = lambda provider: f"{rig.sidecar.url}/v1/deliveries/{delivery['id']}/proxy/{provider}"


async def test_every_kind_of_call_is_priced_with_its_cached_tokens(rig):
    own = {"input": 1000, "output": 10_000, "cached_input": 100, "cache_write": 2000}
    sidecar = await start(rig, prices={"m": own, "mistral": own, "meta/m": own}, count_cache_reads=False)
    calls = [
        *(sdks.openai_chat, sdks.openai_chat_stream, sdks.openai_response, sdks.openai_response_stream),
        *(sdks.anthropic_message, sdks.anthropic_stream, sdks.mistral_chat, sdks.mistral_stream),
        *(sdks.gemini_content, sdks.gemini_stream, sdks.gemini_interaction, sdks.gemini_interaction_stream),
        sdks.replicate_prediction,
    ]
    for call in calls:
        await call(rig)

    found = await rows(sidecar, len(calls), "provider")
    spent = {"openai": 0.324, "anthropic": 0.1588, "mistral": 0.162, "gemini": 0.324, "replicate": 0.081}
    assert {name: it["usd"] for name, it in found.items()} == spent
    assert (found["anthropic"]["input_tokens"], found["anthropic"]["output_tokens"]) == (22, 14)


async def test_list_prices_follow_the_replys_details_as_the_library_reads_them(rig):
    from genai_prices import extract_usage

    sidecar = await start(rig)
    cached = {"cached_tokens": 600}
    in_chat = {"prompt_tokens": 1000, "completion_tokens": 50, "prompt_tokens_details": cached}
    in_response = {"input_tokens": 1000, "output_tokens": 50, "input_tokens_details": cached}
    in_message = {"input_tokens": 9, "output_tokens": 50, "cache_read_input_tokens": 600}
    in_message |= {"cache_creation_input_tokens": 300, "cache_creation": {"ephemeral_1h_input_tokens": 100}}
    in_message |= {"server_tool_use": {"web_search_requests": 2}}
    in_content = {"promptTokenCount": 1000, "cachedContentTokenCount": 600, "candidatesTokenCount": 1300}
    in_content |= {"candidatesTokensDetails": [{"modality": "IMAGE", "tokenCount": 1290}]}
    image = "gemini-2.5-flash-image"
    cases = [
        ("openai/v1/chat/completions", "chat", {"model": "gpt-4o", "usage": in_chat}),
        ("openai/v1/responses", "responses", {"model": "gpt-5", "service_tier": "flex", "usage": in_response}),
        ("openai/v1/embeddings", "embeddings", {"model": "text-embedding-3-small", "usage": {"prompt_tokens": 900}}),
        ("anthropic/v1/messages", "default", {"model": "claude-sonnet-4-5", "usage": in_message}),
        (f"gemini/v1/models/{image}:generateContent", "default", {"modelVersion": image, "usageMetadata": in_content}),
    ]
    wanted = {}
    for rest, flavor, reply in cases:
        model, host = reply.get("model", image), rest.partition("/")[0].replace("gemini", "google")
        rig.upstream.answers(200, reply)
        (await sidecar.post(f"/v1/proxy/{rest}", {"model": model})).ok()
        listed = extract_usage(reply, provider_id=host, api_flavor=flavor)
        price = listed.calc_price(price_context={"service_tier": reply.get("service_tier", "")})
        wanted[model] = pytest.approx(float(price.total_price), abs=1e-9)
    rig.upstream.answers(200, cases[0][2])
    (await sidecar.post(CHAT, {"model": "my-deployment"})).ok()
    rig.upstream.answers(200, {"usage": in_chat})
    (await sidecar.post(CHAT, {"model": "made-up"})).ok()

    found = await rows(sidecar, len(cases) + 2, "model")
    unlisted = {"my-deployment": wanted["gpt-4o"], "made-up": 0}
    assert {name: it["usd"] for name, it in found.items()} == wanted | unlisted
    assert [name for name, it in found.items() if it["unpriced_calls"]] == ["made-up"]


async def test_a_stream_is_asked_for_its_usage_only_where_that_is_needed(rig):
    sidecar = await start(rig)
    await a_run(sidecar, max_cost=10_000)
    silent, delivery = b'{"model": "m",  "stream": true, "max_tokens": 10}\n', await sidecar.take()
    without_usage = b"".join(chat(json.loads(silent)))

    assert (await sidecar.post(CHAT, silent)).body == without_usage
    await sidecar.post(path(delivery, "proxy/mistral/v1/chat/completions"), silent.replace(b'"m"', b'"m" '))
    assert [it.body for it in rig.upstream.seen] == [silent, silent.replace(b'"m"', b'"m" ')]
    before = (await usage_of_run(sidecar, 1))["usd"]

    assert (await sidecar.post(CHAT, silent, headers=OF_RUN)).body == without_usage
    under(rig, delivery)
    # The SDK writes the model after these messages, and so past what is held in memory.
    long = [{"role": "user", "content": "x" * 3 * 2**20}]
    for messages, options in ((long, {}), (HELLO, {"stream_options": {"include_usage": False}})):
        stream = await rig.openai().chat.completions.create(**ASK | {"messages": messages}, stream=True, **options)
        assert [it.choices[0].delta.content async for it in stream] == ["hel", "lo"]
        sent = json.loads(rig.upstream.seen[-1].body)
        assert sent == ASK | {"messages": messages, "stream": True, "stream_options": {"include_usage": True}}
    assert (await usage_of_run(sidecar, 4))["usd"] == pytest.approx(before + 3 * 0.081)


@pytest.mark.parametrize("ask_usage", [True, False])
async def test_a_provider_can_have_every_stream_asked_for_usage_or_none(rig, ask_usage):
    sidecar = await start(rig, ask_usage=ask_usage)
    await a_run(sidecar, max_cost=1)

    reply = await sidecar.post(CHAT, ASK | {"stream": True}, headers={} if ask_usage else OF_RUN)

    assert (b"include_usage" in rig.upstream.seen[0].body) is ask_usage
    assert b"prompt_tokens" not in reply.body


async def test_concurrent_calls_do_not_pass_a_cap(rig):
    sidecar = await rig.start({"requests": 100}, prices=PRICES)
    await a_run(sidecar, max_cost=1)
    gate = asyncio.Event()

    async def held(request):
        await gate.wait()
        return web.json_response(chat(ASK))

    rig.upstream.handler = held
    create = rig.openai(default_headers=OF_RUN).chat.completions.create
    calls = asyncio.gather(*(create(**ASK) for _ in range(30)), return_exceptions=True)

    async def only_those_that_fit_hold_the_budget():  # each reserves $0.118
        return len(rig.upstream.seen) == 8 and await remaining(sidecar) == {"requests": 92}

    await eventually(only_those_that_fit_hold_the_budget)
    busy = await sidecar.post(CHAT, ASK, headers=OF_RUN | {"Sidecar-Wait": "50ms"})
    busy.problem(429, "cost_cap_busy")
    gate.set()
    refusals = [it for it in await calls if isinstance(it, Exception)]

    assert len(rig.upstream.seen) == 30 - len(refusals) == 11
    assert {(it.status_code, it.code, it.response.headers["x-should-retry"]) for it in refusals} == {
        (402, "cost_cap_reached", "false")
    }
    assert (await usage_of_run(sidecar, 11))["usd"] == 0.891
    assert await rig.spent(31) == {"requests": 11}


async def test_a_capped_run_goes_on_when_its_cap_is_raised_and_pays_for_no_call_twice(rig):
    sidecar = await rig.start({"requests": 100}, prices=PRICES)
    await a_run(sidecar, max_cost=0.3, tenant="acme")

    async def agent(delivery):
        under(rig, delivery)
        for turn in range(5):
            asked = {**ASK, "messages": [{"role": "user", "content": str(turn)}]}
            async with rig.anthropic().messages.stream(**asked) as stream:
                assert await stream.get_final_text() == "hello"

    first = await sidecar.take()
    with pytest.raises(anthropic.APIStatusError, match="max_cost") as refusal:
        await agent(first)
    await sidecar.nack(first, delay=0)
    assert (refusal.value.status_code, len(rig.upstream.seen)) == (402, 3)
    assert (await show(sidecar))["capped"] is True
    assert await sidecar.next() == []

    (await sidecar.call("PATCH", "/v1/runs/r", {"max_cost": 0.5})).ok()
    await agent(second := await sidecar.take())
    await usage_of_run(sidecar, 5)
    # Too little is left for any of these calls, and yet their replays pass.
    await sidecar.nack(second, delay=0, forget="none")
    await agent(await sidecar.take())

    usage = await usage_of_run(sidecar, 8, "replayed_calls")
    assert (usage["calls"], usage["usd"], usage["saved_usd"]) == (5, 0.405, 0.648)
    assert (await show(sidecar))["capped"] is False
    assert len(rig.upstream.seen) == 5
    assert await rig.spent(14) == {"requests": 5}


async def test_under_a_cap_nothing_is_silently_free(rig):
    sidecar = await start(rig, path_prices={"*/images/*": 0.04}, max_output_tokens=20)
    await a_run(sidecar, max_cost=1)

    async def post(rest, body, **headers):
        return await sidecar.post(f"/v1/proxy/openai/v1/{rest}", body, headers=OF_RUN | headers)

    assert "'made-up'" in (detail := (await post("responses", {"model": "made-up"})).problem(400, "unpriced_model"))
    assert "'prices'" in detail
    for rest in ("batches", "audio/speech", "responses"):
        assert "'path_prices'" in (await post(rest, {})).problem(400, "unpriced_model")
    (await post("responses", {"model": "m"}, **{"Sidecar-Run": "other"})).problem(404)
    assert rig.upstream.seen == []

    (await post("files", b"free")).ok()
    (await post("images/generations", {"model": "m"})).ok()
    assert (await usage_of_run(sidecar, 1))["usd"] == 0.04
    rig.upstream.answers(500, {})
    await post("chat/completions", ASK)
    rig.upstream.answers(504, {})
    await post("chat/completions", b'{"model":"m","n":2}')
    assert (await usage_of_run(sidecar, 2))["usd"] == 0.445  # 5 tokens in, and twice 20 out
    rig.upstream.stalls(*sse({"choices": [{"delta": {}}]}))
    async with await rig.openai(default_headers=OF_RUN).chat.completions.create(**ASK, stream=True) as stream:
        await anext(stream)
    assert 0.1 < (await usage_of_run(sidecar, 3))["usd"] - 0.445 < 0.13


async def test_an_agent_spends_only_for_its_own_tenant_and_its_jobs_get_that(rig):
    policy = {"bound": {"providers": ["*"], "tenants": ["acme"]}}
    free = await start(rig, require_delivery=True)
    await a_run(free, tenant="other")
    assert "require_delivery" in (await free.post(CHAT, ASK, headers=OF_RUN)).problem(403)
    (await free.post(path(await free.take()), ASK, headers={"Sidecar-Tenant": "acme"})).problem(400)
    bound = await start(rig, sidecar={"agent": "bound", "policies": json.dumps(policy)})

    for headers in (OF_RUN, {"Sidecar-Tenant": "other"}):
        (await bound.post(CHAT, ASK, headers=headers)).problem(403)
    assert rig.upstream.seen == []
    (await bound.post(CHAT, ASK)).ok()
    (await bound.post("/v1/proxy/openai/v1/batches", {}, headers={"Sidecar-Job": "true"})).ok()

    acme = (await rows(free, 2, "tenant"))["acme"]
    assert (acme["usd"], acme["unpriced_calls"]) == (0.081, 1)
    assert [it["tenant"] for it in (await free.get("/v1/jobs")).ok()["jobs"]] == ["acme"]


async def test_several_budgets_are_all_taken_or_none(rig, caplog):
    sidecar = await rig.start({"requests": 2}, always_take_budget=True, budget_wait=0)
    for name in ("a", "b", "a, c"):
        await define(sidecar, name, requests=5, usd=1)

    async def levels():
        return [(await remaining(sidecar, name))["requests"] for name in ("llm", "a", "b", "a, c")]

    (await sidecar.post(CHAT, ASK, headers=[("Sidecar-Budget", "a"), ("Sidecar-Budget", "b")])).ok()
    (await sidecar.post(CHAT, ASK, headers={"Sidecar-Budget": "b, missing"})).problem(400)
    (await sidecar.post(CHAT, ASK, headers={"Sidecar-Budget": "a, c"})).ok()
    with pytest.raises(openai.RateLimitError, match="budget 'llm'"):
        await rig.openai(max_retries=0, default_headers={"Sidecar-Budget": "a, b,a"}).chat.completions.create(**ASK)

    await rig.spent(4)
    assert await levels() == [0, 4, 4, 4]
    assert [it.budget for it in caplog.records if "charge_usd" in it.message] == ["a", "b", "a, c"]


async def test_a_budget_in_dollars_is_charged_what_calls_cost(rig):
    sidecar = await rig.start({"usd": 0.25}, prices=PRICES, charge_usd=True, budget_wait=0)

    assert "'prices'" in (await sidecar.post(CHAT, {"model": "made-up"})).problem(400, "unpriced_model")
    for calls, stream in enumerate((False, True), 2):
        assert (await sidecar.post(CHAT, ASK | {"stream": stream})).status == 200
        assert await rig.spent(calls) == {"usd": pytest.approx(0.081 * (calls - 1))}
    (await sidecar.post(CHAT, ASK)).problem(429, "budget_exhausted")


def test_the_price_table_is_not_loaded_before_it_is_used():
    code = (
        "import sys, sidecar.features; from sidecar.providers.provider import Providers;"
        "Providers({'p': {'kind': 'openai'}}); sys.exit('genai_prices' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
