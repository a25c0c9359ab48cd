"""Every kind of inference call works by base URL alone, and is settled by what the provider reported."""

import openai
import pytest

from tests.providers.proxy.rig import HELLO, KEY, cost

TOKEN = "the-sidecars-own-token"


async def openai_chat(rig, **key):
    reply = await rig.openai(**key).chat.completions.create(model="m", messages=HELLO)
    assert reply.choices[0].message.content == "hello"


async def openai_chat_stream(rig):
    create = rig.openai().chat.completions.create
    stream = await create(model="m", messages=HELLO, stream=True, stream_options={"include_usage": True})
    assert [chunk.choices[0].delta.content async for chunk in stream if chunk.choices] == ["hel", "lo"]


async def openai_response(rig):
    assert (await rig.openai().responses.create(model="m", input="hi")).output_text == "hello"


async def openai_response_stream(rig):
    stream = await rig.openai().responses.create(model="m", input="hi", stream=True)
    assert [event async for event in stream][-1].response.output_text == "hello"


async def anthropic_message(rig, **key):
    reply = await rig.anthropic(**key).messages.create(model="m", max_tokens=50, messages=HELLO)
    assert reply.content[0].text == "hello"


async def anthropic_stream(rig):
    async with rig.anthropic().messages.stream(model="m", max_tokens=50, messages=HELLO) as stream:
        assert await stream.get_final_text() == "hello"


async def gemini_content(rig, **key):
    assert (await rig.gemini(**key).models.generate_content(model="m", contents="hi")).text == "hello"


async def gemini_stream(rig):
    stream = await rig.gemini().models.generate_content_stream(model="m", contents="hi")
    assert [chunk.text async for chunk in stream] == ["hel", "lo"]


async def gemini_interaction(rig):
    assert (await rig.gemini().interactions.create(model="m", input="hi")).status == "completed"


async def gemini_interaction_stream(rig):
    stream = await rig.gemini().interactions.create(model="m", input="hi", stream=True)
    assert len([event async for event in stream]) == 2


async def mistral_chat(rig):
    (await rig.sidecar.post("/v1/proxy/mistral/v1/chat/completions", {"model": "mistral"})).ok()


async def mistral_stream(rig):
    reply = await rig.sidecar.post("/v1/proxy/mistral/v1/chat/completions", {"model": "mistral", "stream": True})
    assert reply.body.endswith(b"data: [DONE]\n\n")


async def replicate_prediction(rig):
    (await rig.sidecar.post("/v1/proxy/replicate/v1/models/meta/m/predictions", {"input": {"max_tokens": 9}})).ok()


def azure(rig, api_key="from-the-sdk"):
    return rig.hosted(openai.AsyncAzureOpenAI, "openai", api_key=api_key, api_version="2025-04-01-preview")


async def azure_chat(rig, **key):
    await azure(rig, **key).chat.completions.create(model="m", messages=HELLO)
    assert rig.upstream.seen[-1].target.startswith("/openai/deployments/m/chat/completions?")


async def azure_response(rig):
    assert (await azure(rig).responses.create(model="m", input="hi")).output_text == "hello"


async def openai_compaction(rig):
    await rig.openai().responses.compact(model="m", input="hi")


async def gemini_as_openai(rig):
    client = rig.hosted(openai.AsyncOpenAI, "gemini/v1beta/openai", api_key="from-the-sdk")
    await client.chat.completions.create(model="m", messages=HELLO)


async def gemini_on_vertex(rig):
    assert (await rig.gemini(vertexai=True).models.generate_content(model="m", contents="hi")).text == "hello"


def anthropic_on(rig, host, **options):
    import anthropic  # late, as in rig.py

    return rig.hosted(getattr(anthropic, f"AsyncAnthropic{host}"), "anthropic", **options).messages


async def anthropic_on_bedrock(rig):
    messages = anthropic_on(rig, "Bedrock", api_key="from-the-sdk", aws_region="us-east-1")
    assert (await messages.create(model="m", max_tokens=50, messages=HELLO)).content[0].text == "hello"


async def anthropic_on_vertex(rig):
    messages = anthropic_on(rig, "Vertex", access_token="from-the-sdk", region="global", project_id="p")
    async with messages.stream(model="m", max_tokens=50, messages=HELLO) as stream:
        assert await stream.get_final_text() == "hello"


async def anthropic_on_foundry(rig):
    await anthropic_on(rig, "Foundry", api_key="from-the-sdk").create(model="m", max_tokens=50, messages=HELLO)


async def mistral_conversation(rig):
    (await rig.sidecar.post("/v1/proxy/mistral/v1/conversations/conv_1", {"model": "m"})).ok()


@pytest.mark.parametrize(
    "call",
    [
        openai_chat,
        openai_chat_stream,
        openai_response,
        openai_response_stream,
        anthropic_message,
        anthropic_stream,
        gemini_content,
        gemini_stream,
        gemini_interaction,
        gemini_interaction_stream,
        mistral_chat,
        mistral_stream,
        replicate_prediction,
        azure_chat,
        azure_response,
        openai_compaction,
        gemini_as_openai,
        gemini_on_vertex,
        anthropic_on_bedrock,
        anthropic_on_vertex,
        anthropic_on_foundry,
        mistral_conversation,
    ],
)
async def test_a_call_gets_the_key_and_costs_its_reported_usage(rig, call):
    await rig.start()

    await call(rig)

    assert await rig.spent() == cost(11, 7)
    (seen,), (record,) = rig.upstream.seen, rig.records
    assert KEY in str(seen.headers)
    assert "from-the-sdk" not in str(seen)
    assert (record.status, record.usage[:2]) == (200, (11, 7))
    assert record.model in ("m", "mistral", "meta/m")


@pytest.mark.parametrize("key", [KEY, None])
async def test_an_sdk_presents_the_api_token_as_its_key_and_it_goes_no_further(rig, key):
    await rig.start(sidecar={"api_token": TOKEN}, api_key=key)

    for call in (openai_chat, azure_chat, anthropic_message, gemini_content):
        await call(rig, api_key=TOKEN)

    assert [(TOKEN in str(seen), KEY in str(seen)) for seen in rig.upstream.seen] == [(False, bool(key))] * 4


async def test_the_sidecars_errors_read_as_each_sdks_own(rig):
    import anthropic  # late, as in rig.py
    from google.genai import errors as gemini_errors

    await rig.start(sidecar={"api_token": TOKEN})

    with pytest.raises(openai.AuthenticationError, match="SIDECAR_API_TOKEN") as from_openai:
        await openai_chat(rig)
    with pytest.raises(anthropic.AuthenticationError, match="SIDECAR_API_TOKEN"):
        await anthropic_message(rig)
    with pytest.raises(gemini_errors.ClientError) as from_gemini:
        await gemini_content(rig)
    with pytest.raises(Exception, match="SIDECAR_API_TOKEN"):
        await gemini_interaction(rig)

    assert from_openai.value.code == "unauthorized"
    assert "SIDECAR_API_TOKEN" in from_gemini.value.message
    assert rig.upstream.seen == []
