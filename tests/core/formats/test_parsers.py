import json
import re
from datetime import UTC, datetime

import pytest
from hypothesis import given
from hypothesis import strategies as st

from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.documents import depth, read_document
from sidecar.core.formats.durations import describe_duration, parse_duration
from sidecar.core.formats.hosts import Address, parse_address
from sidecar.core.formats.patterns import Patterns, check_pattern
from sidecar.core.formats.times import format_time, parse_time

tokens = st.sampled_from(["a", "b", "sidecar"])
types = st.lists(tokens, min_size=1, max_size=4).map(".".join)
patterns = st.tuples(st.lists(tokens | st.just("*"), max_size=3), tokens | st.sampled_from(["*", ">"])).map(
    lambda parts: ".".join([*parts[0], parts[1]])
)
tricky_text = st.text(alphabet='[]{}"\\a é')
documents = st.recursive(
    st.none() | st.integers() | tricky_text,
    lambda inner: st.lists(inner) | st.dictionaries(tricky_text, inner),
    max_leaves=20,
)


def as_nats_would(pattern, event_type):
    expression = re.escape(pattern).replace(r"\*", "[^.]+").replace(">", ".+")
    return re.fullmatch(expression, event_type) is not None


@pytest.mark.parametrize(
    ("value", "seconds"),
    [
        (30, 30),
        (0.5, 0.5),
        ("1.5", 1.5),
        ("1e2", 100),
        ("500ms", 0.5),
        ("1h30m", 5400),
        (" 7D ", 604800),
        ("1m 1ms", 60.001),
    ],
)
def test_durations(value, seconds):
    assert parse_duration(value) == seconds


@pytest.mark.parametrize(
    "value", ["", "s", "-1s", "1x", "1h30", "1,5s", "nan", "1e999", "٣s", "1_0", float("nan"), True, None]
)
def test_what_is_not_a_duration(value):
    with pytest.raises(ValueError, match="not a duration"):
        parse_duration(value)


@given(st.integers(0, 10**11))
def test_a_described_duration_parses_back(milliseconds):
    assert parse_duration(describe_duration(milliseconds / 1000)) == pytest.approx(milliseconds / 1000)


@given(st.text(alphabet="0123456789.dhmse+- "))
def test_any_text_is_a_duration_in_range_or_a_value_error(text):
    try:
        assert 0 <= parse_duration(text) <= 36500 * 86400
    except ValueError as error:
        assert "not a duration" in str(error)


@given(st.lists(patterns, max_size=3), types)
def test_patterns_match_as_in_nats_except_for_the_systems_types(listed, event_type):
    is_visible = [not event_type.startswith("sidecar.") or check_pattern(it).startswith("sidecar.") for it in listed]
    expected = any(visible and as_nats_would(it, event_type) for it, visible in zip(listed, is_visible, strict=True))

    assert Patterns(listed).match(event_type) == expected


@given(st.lists(patterns, min_size=1, max_size=4), types)
def test_the_covering_pattern_misses_nothing(listed, event_type):
    covering = check_pattern(Patterns(listed).covering())

    assert as_nats_would(covering, event_type) or not any(as_nats_would(it, event_type) for it in listed)


@given(documents, st.booleans())
def test_depth_counts_brackets_outside_strings(document, ascii_only):
    def levels(value):
        inner = value.values() if isinstance(value, dict) else value if isinstance(value, list) else None
        return 0 if inner is None else 1 + max(map(levels, inner), default=0)

    assert depth(json.dumps(document, ensure_ascii=ascii_only).encode()) == levels(document)


@given(st.text(alphabet='[]{}",:\\01.e-tru \x01', min_size=1, max_size=12).filter(str.strip))
def test_what_passes_as_json_is_json(text):
    try:
        document = read_document(text.encode())
    except InvalidRequest:
        with pytest.raises(json.JSONDecodeError):
            json.loads(text)
    else:
        assert json.loads(bytes(document)) == json.loads(text)


@given(st.integers(0, 4 * 10**12))
def test_a_formatted_time_parses_back(epoch_ms):
    assert round(parse_time(format_time(epoch_ms)) * 1000) == epoch_ms


def test_a_time_needs_its_zone():
    assert parse_time("2030-01-31t10:30:00.123456789+01:00") == datetime(2030, 1, 31, 9, 30, 0, 123456, UTC).timestamp()
    for text in ("2030-01-31T09:30:00", "2030-01-31", "0001-01-01T00:00:00+10:00"):
        with pytest.raises(ValueError, match="RFC 3339"):
            parse_time(text)


def test_addresses():
    assert [parse_address(text) for text in ("localhost:80", "[::1]:80", ":80", "80")] == [
        Address("localhost", 80),
        Address("::1", 80),
        Address("0.0.0.0", 80),
        Address("127.0.0.1", 80),
    ]
    for text in ("localhost", "a:b", "a:99999", "http://a:80", "tcp://10.0.0.1:80"):
        with pytest.raises(ValueError, match="not an address"):
            parse_address(text)
