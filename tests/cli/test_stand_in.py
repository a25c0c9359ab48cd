import json

import openai
import pytest

from sidecar.cli.output import Failure
from sidecar.cli.stand_in import Rule, read_rules, serving_stand_in

RULES = [Rule("weather", call="forecast", arguments={"city": "Oslo"}), Rule("rain", say=" Take a\ncoat. ")]


@pytest.fixture(scope="module")
def model():
    with serving_stand_in(RULES) as model:
        yield model


@pytest.fixture(scope="module")
def chat(model):
    http = openai.DefaultHttpxClient(trust_env=False)
    return openai.OpenAI(base_url=f"{model.url}/v1", api_key="any", http_client=http).chat.completions


def asking(content, **options):
    return {"model": "any", "messages": [{"role": "user", "content": content}], **options}


@pytest.mark.parametrize("is_streamed", [False, True])
def test_the_official_client_gets_text_tool_calls_and_usage(model, chat, is_streamed):
    def complete(content, **options):
        if not is_streamed:
            return chat.create(**asking(content, **options))
        with chat.stream(**asking(content, stream_options={"include_usage": True}, **options)) as stream:
            for _ in stream:
                pass
            return stream.current_completion_snapshot

    said = complete([{"type": "text", "text": "Will it rain?"}])
    assert (said.choices[0].message.content, said.choices[0].finish_reason) == (" Take a\ncoat. ", "stop")
    assert (said.usage.prompt_tokens, said.usage.completion_tokens) == (3, 3)
    (call,) = complete("The weather, and rain?").choices[0].message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("forecast", {"city": "Oslo"})
    (cut,) = complete("tides", max_tokens=4).choices
    assert (cut.message.content, cut.finish_reason) == ("Point 1 about tides.", "length")
    assert [it.prompt for it in model.calls][-3:] == ["Will it rain?", "The weather, and rain?", "tides"]


def test_a_bad_request_is_refused_by_name_and_not_counted(model, chat):
    before = len(model.calls)
    with pytest.raises(openai.BadRequestError, match="messages"):
        chat.create(model="any", messages=[])
    assert len(model.calls) == before


def test_it_replaces_a_providers_address_and_key_and_keeps_the_rest(model):
    own = {"openai": {"kind": "openai", "api_key_file": "real", "budget": "b"}, "other": {"kind": "gemini"}}
    assert model.in_place_of_openai(own) == {"openai": model.provider | {"budget": "b"}, "other": own["other"]}


def test_rules_are_read_with_a_bom_and_a_slip_is_named(tmp_path):
    file = tmp_path / "replies.json"
    with pytest.raises(Failure, match="No such file"):
        read_rules(file)
    for text, cause in [('[{"wen": "a", "say": "b"}]', "wen"), ('[{"when": "a"}]', "either"), ("[", "not a JSON")]:
        file.write_text(text)
        with pytest.raises(Failure, match=cause):
            read_rules(file)
    file.write_text('\ufeff[{"say": "b"}]\r\n')
    assert read_rules(file) == [Rule(say="b")]
