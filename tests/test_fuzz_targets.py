"""What the fuzzer starts from, and what it has found."""

import pytest

from fuzz.targets import TARGETS
from sidecar.core.redis.scripts import VISITOR


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_agrees_with_its_reference(name):
    for seed in TARGETS[name].seeds:
        TARGETS[name].check(seed)
    assert VISITOR.get() is None  # which later tests would act as
