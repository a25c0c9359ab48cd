"""Requests that schemathesis makes up from the document, valid and not."""

from contextlib import suppress

import pytest
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis.errors import Unsatisfiable
from schemathesis import GenerationMode

from tests.api.openapi.barrage import CASES, SEED, TAGS, barrage


def generate(strategy, count):
    cases = []

    @seed(SEED)
    @settings(max_examples=count, phases=[Phase.generate], suppress_health_check=list(HealthCheck), derandomize=False)
    @given(strategy)
    def collect(case):
        cases.append(case)

    collect()
    return cases


def make_up(call, operation, count):
    cases = generate(operation.as_strategy(GenerationMode.POSITIVE), count)
    with suppress(Unsatisfiable):  # not every operation can be called wrongly
        if call.spec.keys() & {"parameters", "requestBody"}:
            cases += generate(operation.as_strategy(GenerationMode.NEGATIVE), count)
    return cases


@pytest.mark.timeout(180 + 10 * CASES)
@pytest.mark.parametrize("tag", TAGS)
async def test_no_generated_request_is_answered_with_a_500(sidecar, provider, tag):
    assert min(await barrage(sidecar, provider.url, tag, make_up)) < 300
