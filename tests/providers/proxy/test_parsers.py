"""However a body is cut into pieces, the same is read from it."""

import gzip
import json
import re
import zlib

from hypothesis import given
from hypothesis import strategies as st

from sidecar.api.http.inflating import Inflater
from sidecar.providers.adapter import dig
from sidecar.providers.adapters import anthropic
from sidecar.providers.proxy.metering import reported_usage, usage_paths
from sidecar.providers.proxy.picking import Picker, Wanted
from sidecar.providers.proxy.reading import BodyReader
from sidecar.providers.proxy.sse import EventSplitter
from tests.providers.proxy.standin import messages

PATHS = ("id", "usage.id", "usage.n", "n.usage.n")
CODINGS = [
    ("identity", bytes),
    ("gzip", gzip.compress),
    ("gzip", lambda data: gzip.compress(data[:40]) + gzip.compress(data[40:])),
    ("deflate", zlib.compress),
    ("deflate", lambda data: zlib.compress(data, wbits=-15)),
]

sizes = st.lists(st.integers(1, 40), min_size=1, max_size=8)
awkward = st.text('"\\{}[],: \nné', max_size=6)
scalars = st.none() | st.booleans() | st.integers(-(2**40), 2**40) | awkward
keys = st.sampled_from(["id", "usage", "n", "usage.n", '"n'])
values = st.recursive(scalars, lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner), max_leaves=8)
documents = st.fixed_dictionaries(
    {}, optional={"x": values, "id": values, "usage": st.dictionaries(keys, values), "n": values}
)


def cut(data, sizes):
    while data:
        for size in sizes:
            yield data[:size]
            data = data[size:]


def whole_events(stream):
    """The standard's rules, on the whole text."""
    events, data = [], []
    for line in re.split(rb"\r\n|\r|\n", stream.removeprefix(b"\xef\xbb\xbf"))[:-1]:
        name, _, value = line.partition(b":")
        if name == b"data":
            data.append(value.removeprefix(b" "))
        elif not line and data:
            events.append(b"\n".join(data))
            data = []
    return events


WORDS = [b"data: ", b"data:", b"data", b"event: x", b": note", b" ", b"some text", b"\xef\xbb\xbf", b"\x0c"]


@given(st.lists(st.sampled_from([*WORDS, b"\n", b"\r", b"\r\n", b"\n\n", b"\ndata: 1\n"]), max_size=40), sizes)
def test_events_are_split_as_the_standard_says(words, sizes):
    stream, splitter, events = b"".join(words), EventSplitter(), [b""]

    for piece in cut(stream, sizes):
        for part in splitter.feed(piece):
            events[-1:] = [events[-1], b""] if part is None else [events[-1] + part]

    assert events[:-1] == whole_events(stream)


@given(documents | st.lists(documents, max_size=3), sizes, st.sampled_from([0, 30, 10**6]), st.sampled_from([None, 1]))
def test_the_picker_finds_what_a_parser_would(document, sizes, parsed_bytes, indent):
    picker = Picker(Wanted(PATHS), parsed_bytes)

    for piece in cut(json.dumps(document, indent=indent, ensure_ascii=bool(indent)).encode(), sizes):
        picker.feed(piece)

    listed = document if isinstance(document, list) else [document]
    found = [(path, dig(one, path)) for one in listed for path in PATHS]
    assert picker.found() == {path: value for path, value in found if isinstance(value, str | int)}


def test_a_count_that_is_cut_short_is_not_picked():
    text = b'{"usage": {"n": 1234}}'

    for length in range(len(text) + 1):
        picker = Picker(Wanted(PATHS))
        picker.feed(text[:length])
        assert picker.found() == ({"usage.n": 1234} if b"}" in text[:length] else {})


@given(st.lists(st.sampled_from([b'"id"', b'"n"', b"\xff", *(bytes([it]) for it in b'{}[]",:\\1')])), sizes)
def test_nonsense_is_survived(words, sizes):
    picker = Picker(Wanted(PATHS), 0)

    for piece in cut(b"".join(words), sizes):
        picker.feed(piece)

    assert set(picker.found()) <= set(PATHS)


@given(sizes, st.sampled_from(CODINGS), st.sampled_from([b"\n", b"\r", b"\r\n"]))
def test_a_streams_usage_survives_any_cutting_and_coding(sizes, coding, line_end):
    (call,), (name, encode) = anthropic.ADAPTER.inference, coding
    reader = BodyReader(usage_paths(call), {"Content-Type": "text/event-stream", "Content-Encoding": name})

    for piece in cut(encode(b"".join(messages({"stream": True})).replace(b"\n", line_end)), sizes):
        reader.feed(piece)

    assert reported_usage(call, reader.found(), is_whole=True)[:2] == (11, 7)


def test_a_small_body_that_inflates_hugely_comes_in_bounded_pieces():
    lengths = [len(piece) for piece in Inflater("gzip").pieces(gzip.compress(bytes(2**23 + 1)))]

    assert (sum(lengths), max(lengths)) == (2**23 + 1, 2**16)
