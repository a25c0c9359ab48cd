"""However a body is cut into pieces, the same is read from it."""

import gzip
import json
import re
import zlib

from hypothesis import given
from hypothesis import strategies as st

from sidecar.api.http.inflating import Inflater
from sidecar.providers.adapter import dig
from sidecar.providers.proxy.aws_events import FrameSplitter
from sidecar.providers.proxy.endings import Ending
from sidecar.providers.proxy.matching import RequestDigest
from sidecar.providers.proxy.metering import reported_usage, usage_paths
from sidecar.providers.proxy.picking import Picker, Wanted
from sidecar.providers.proxy.reading import BodyReader
from sidecar.providers.proxy.sse import EventSplitter
from sidecar.providers.proxy.usage_chunk import UsageChunkFilter, with_usage_asked
from sidecar.providers.usage import USAGE_FORMATS
from tests.providers.proxy.standin import AWS_EVENTS, aws_frame, bedrock_stream, messages, sse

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
    name, encode = coding
    reader = BodyReader(usage_paths(USAGE_FORMATS), {"Content-Type": "text/event-stream", "Content-Encoding": name})

    for piece in cut(encode(b"".join(messages({"stream": True})).replace(b"\n", line_end)), sizes):
        reader.feed(piece)

    assert reported_usage(USAGE_FORMATS, reader.found(), True)[:2] == (11, 7)


@given(sizes)
def test_a_bedrock_streams_usage_survives_any_cutting(sizes):
    reader = BodyReader(usage_paths(USAGE_FORMATS), AWS_EVENTS)

    for piece in cut(bedrock_stream(), sizes):
        reader.feed(piece)

    assert reported_usage(USAGE_FORMATS, reader.found(), True)[:2] == (11, 7)


def test_a_frame_too_large_to_hold_is_passed_over():
    splitter, stream = FrameSplitter(), aws_frame("x" * 2**21) + aws_frame([1])

    assert [part for piece in cut(stream, [70_001]) for part in splitter.feed(piece)] == [b"[1]", None]


@given(st.lists(st.binary(max_size=20) | st.sampled_from([bytes(3), aws_frame({"bytes": "é"}), aws_frame(1)])))
def test_nonsense_frames_yield_no_more_than_came(pieces):
    splitter = FrameSplitter()

    assert sum(len(part or b"") for piece in pieces for part in splitter.feed(piece)) <= sum(map(len, pieces))


@given(st.lists(values, max_size=4) | values, sizes, st.sampled_from([0, 10**6]))
def test_the_picker_finds_a_lists_items_under_their_indexes(items, sizes, parsed_bytes):
    picker, document = Picker(Wanted(["usage.*.n", "id"]), parsed_bytes), {"usage": items, "id": 1}

    for piece in cut(json.dumps(document).encode(), sizes):
        picker.feed(piece)

    found = {path: dig(document, path) for path in ("id", *(f"usage.{index}.n" for index in range(4)))}
    assert picker.found() == {path: value for path, value in found.items() if isinstance(value, str | int)}


@given(st.sampled_from([0, 10**6]))
def test_only_the_start_of_an_endless_list_is_kept(parsed_bytes):
    picker = Picker(Wanted(["usage.*.n", "id"]), parsed_bytes)

    picker.feed(json.dumps({"usage": [{"n": 1}] * 1500, "id": 1}).encode())

    assert picker.found().keys() == {"id", *(f"usage.{index}.n" for index in range(1000))}


def test_a_small_body_that_inflates_hugely_comes_in_bounded_pieces():
    lengths = [len(piece) for piece in Inflater("gzip").pieces(gzip.compress(bytes(2**23 + 1)))]

    assert (sum(lengths), max(lengths)) == (2**23 + 1, 2**16)


@given(st.lists(st.lists(st.sampled_from([b"", b"-", b"--x", b"ab"]), max_size=3), min_size=2, max_size=2), sizes)
def test_multipart_requests_are_equal_if_their_parts_are_whatever_their_boundaries(bodies, sizes):
    def digest(parts, boundary, sizes):
        digest = RequestDigest(("openai",), f"multipart/form-data; boundary={boundary}")
        for piece in cut(b"".join(b"--%s\r\n%s\r\n" % (boundary.encode(), it) for it in parts), sizes):
            digest.feed(piece)
        return digest.finish()

    assert (digest(bodies[0], "one", sizes) == digest(bodies[1], "another", [999])) == (bodies[0] == bodies[1])


@given(sizes, st.integers(1, 6))
def test_a_stream_is_whole_only_with_its_last_event_whatever_its_text_says(sizes, count):
    text = json.dumps('{"type": "message_stop"}\n\ndata: [DONE]\n\n{"error": {}}').encode()
    ending = Ending(is_one_answer=True)
    for piece in cut(b"".join(messages({"stream": True})[:count]).replace(b'"hello"', text), sizes):
        ending.feed(piece)
    assert (ending.has_come, ending.is_short) == (count == 6, count < 6)


@given(sizes, st.sampled_from([b"\n", b"\r", b"\r\n"]), st.sampled_from([0, 20_000]))
def test_only_the_chunk_of_usage_is_taken_out_of_a_stream(sizes, line_end, padding):
    used = {"usage": {"prompt_tokens": 1}}
    kept = [{"choices": []}, {"choices": [{"text": "x" * padding}], **used}, {"choices": [], "text": '"usage": {'}]
    whole, wanted = (
        b"".join([b": hello\n\n", *sse(*kept, *extra, "[DONE]")]).replace(b"\n", line_end)
        for extra in ([{"choices": [], **used}], [])
    )
    chunks = UsageChunkFilter()

    passed = [chunks.feed(piece, False) for piece in cut(whole, [size + padding // 7 for size in sizes])]

    assert b"".join(passed) == wanted
    assert chunks.feed(b"data: cut", True) == b"data: cut"


def test_asking_for_usage_changes_no_other_value():
    body = b'{"seed": 123456789012345678901234567890, "t": 1.10, "stream_options": {"include_usage": false, "x": 1}}'

    assert with_usage_asked(body) == body.replace(b" ", b"").replace(b"false", b"true")
    assert with_usage_asked(b'{"stream_options": null}') == b'{"stream_options":{"include_usage":true}}'
    assert with_usage_asked(b'{"stream_options": 1}') is with_usage_asked(b'{"a": "\xff') is None
