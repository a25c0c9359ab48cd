"""What the fuzzer starts from, and what it has found."""

import pytest

from fuzz.targets import TARGETS


@pytest.mark.parametrize(("name", "seed"), [(name, seed) for name, target in TARGETS.items() for seed in target.seeds])
def test_a_parser_agrees_with_its_reference(name, seed):
    TARGETS[name].check(seed)
