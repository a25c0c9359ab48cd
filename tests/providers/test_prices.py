"""Prices agree with the library that lists them, and a provider's own win."""

import math
import time
from datetime import UTC, datetime

import pytest

from sidecar.core.settings import SettingsError
from sidecar.providers.provider import Providers

USED = {"input": 1000, "output": 100}


async def prices(**settings):
    found = Providers({"p": {"kind": "openai", **settings}}).named("p").prices
    await found.load()
    return lambda model, **variant: found.for_model(model, time.time(), variant)


@pytest.mark.parametrize("kind", ["openai", "anthropic", "gemini", "mistral"])
async def test_every_listed_model_costs_what_the_library_says(kind):
    from genai_prices import Usage, calc_price
    from genai_prices.data import providers

    host = next(it for it in providers if it.id == {"gemini": "google"}.get(kind, kind))
    found, now, compared = Providers({"p": {"kind": kind}}).named("p").prices, datetime.now(UTC), 0
    await found.load()
    cases = [
        ({"input": 300_000, "output": 7000, "cache_read": 900, "cache_write": 500, "cache_write_1h": 200}, {}),
        ({"input": 1234, "output": 567, "input_audio": 34, "output_audio": 67, "output_image": 9}, {}),
        ({"input": 1234, "output": 567, "web_searches": 2}, {"service_tier": "priority"}),
    ]
    for model in host.models:
        for counts, variant in cases:
            if price := found.for_model(model.id, now.timestamp(), variant):
                usage = Usage(**{unit if "search" in unit else f"{unit}_tokens": n for unit, n in counts.items()})
                listed = calc_price(
                    usage, model.id, provider_id=host.id, genai_request_timestamp=now, price_context=variant
                )
                assert price.of(counts) == math.ceil(listed.total_price * 10**9), (model.id, counts)
                compared += 1
    assert compared > 2 * len(host.models)


async def test_a_providers_own_prices_win_and_the_host_chooses_the_list():
    own = {"GPT-5": {"input": 1, "output": "2"}, "ft:*": {"input": 3, "output": 0}, "ft:*:a": {"input": 0, "output": 0}}
    price = await prices(prices=own | {"gpt-4o": {"max_output_tokens": 99}})
    listed = await prices(base_url="http://127.0.0.1:1")

    assert [price(it).of(USED) for it in ("gpt-5", "gpt-5-2025-08-07", "ft:x:b", "ft:x:a")] == [
        1_200_000,
        1_200_000,
        3_000_000,
        0,
    ]
    assert price("gpt-5").of(USED | {"cache_read": 500}) == 1_200_000  # with no rate of their own, they are input
    assert price("gpt-4o") == listed("gpt-4o")._replace(most_output=99)
    assert (listed("gpt-4o").most_output, listed("gpt-4").most_output) == (32768, 8192)
    assert listed("made-up") is listed("whisper-1") is None
    assert listed("claude-sonnet-4-5").at_most(1000, 100) > listed("claude-sonnet-4-5").of(USED)
    assert price("claude-sonnet-4-5") is None  # OpenAI's own host does not sell it


@pytest.mark.parametrize(
    ("settings", "named"),
    [
        ({"prices": {"m": {"input": 1, "ouput": 2}}}, "prices.m.ouput.*prices.m.output"),
        ({"prices": {"m": {"input": -1, "output": 2}}}, "prices.m.input"),
        ({"prices": {"m": {"input": "2,5", "output": 2}}}, "prices.m.input"),
        ({"prices": {"m": {"input": "nan", "output": 2}}}, "prices.m.input"),
        ({"prices": {"m": {"input": 1}}}, "prices.m.*'output' is missing"),
        ({"prices": {"m": {}}}, "prices.m.*'input' is missing"),
        ({"prices": {"m": {"input": 1, "output": 1}, "M ": {"input": 2, "output": 2}}}, "'m' twice"),
        ({"path_prices": {"v1/batches": 1}}, "path_prices.*v1/batches"),
        ({"always_take_budget": True}, "needs a 'budget'"),
    ],
)
def test_a_bad_price_is_refused_by_its_name(settings, named):
    with pytest.raises(SettingsError, match=named):
        Providers({"p": {"kind": "openai", **settings}})
