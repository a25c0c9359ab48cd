"""What the fuzzer starts from, and what it has found."""

import pytest

from fuzz.targets import TARGETS


@pytest.mark.parametrize("name", TARGETS)
def test_a_parser_agrees_with_its_reference(name):
    for seed in TARGETS[name].seeds:
        TARGETS[name].check(seed)
