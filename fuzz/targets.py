"""Each target takes any bytes, and raises if its parser crashes or disagrees with a slow, plain reference."""

import base64
import hmac
import json
import math
import re
import time
from collections.abc import Callable
from contextlib import suppress
from decimal import Decimal
from typing import Any, NamedTuple

from msgspec import Raw, msgpack
from multidict import CIMultiDict

from fuzz import cron, regions
from sidecar.api.socket.frames import Message, read_frame
from sidecar.core.errors import BackendUnavailable, Forbidden, InvalidRequest, Unauthorized
from sidecar.core.formats.documents import depth, read_document
from sidecar.core.formats.durations import LONGEST, describe_duration, parse_duration
from sidecar.core.formats.models import convert
from sidecar.core.formats.patterns import Patterns, check_pattern, check_type
from sidecar.core.formats.times import format_time, parse_time
from sidecar.core.journal.messages import Base, Head, head_of
from sidecar.messaging.artifacts.tokens import parse_token, url_for
from sidecar.providers.proxy.picking import Picker, Wanted
from sidecar.providers.proxy.sse import EventSplitter
from sidecar.providers.retry_after import retry_after
from sidecar.providers.settings import ProviderSettings
from sidecar.providers.webhooks.senders import Sender, Webhook
from sidecar.work.a2a import protocol as a2a_protocol
from sidecar.work.links.models import Token, sign
from sidecar.work.mcp.protocol import HEADER_MISMATCH, RpcError, read_message

_KEY = b"the key"
_STYLES = [{}, {"auth": "hmac"}, {"auth": "hmac", "hmac_style": "stripe"}, {"auth": "bearer"}]
_SECRET = "whsec_" + base64.b64encode(_KEY).decode()
_SENDERS = [Sender(convert(ProviderSettings, {"kind": "generic", "webhook_secret": _SECRET, **it})) for it in _STYLES]
_WANTED = Wanted(["id", "usage.n"])


def _text(data: bytes) -> str:
    """As aiohttp decodes a header."""
    return data.decode(errors="surrogateescape")


def _pieces(data: bytes) -> list[bytes]:
    size = len(data) % 7 + 1
    return [data[start : start + size] for start in range(0, len(data), size)]


def durations(data: bytes) -> None:
    try:
        seconds = parse_duration(_text(data))
    except ValueError:
        return
    assert 0 <= seconds <= LONGEST
    assert math.isclose(parse_duration(describe_duration(seconds)), seconds, abs_tol=2e-9)


def times(data: bytes) -> None:
    wait = retry_after({"Retry-After": _text(data)}, time.time())
    assert wait is None or 0 <= wait < math.inf
    try:
        moment = parse_time(_text(data))
    except ValueError:
        return
    assert abs(parse_time(format_time(math.floor(moment * 1000))) - moment) < 0.002


def patterns(data: bytes) -> None:
    pattern, _, event_type = _text(data).partition(" ")
    try:
        check_pattern(pattern), check_type(event_type)
    except ValueError:
        return
    plain = pattern.replace(".", r"\.").replace("*", "[^.]+").replace(">", ".+")
    is_hidden = event_type.startswith("sidecar.") and not pattern.startswith("sidecar.")
    expected = bool(re.fullmatch(plain, event_type)) and not is_hidden
    assert Patterns([pattern]).match(event_type) == Patterns([pattern]).include(event_type) == expected


def signatures(data: bytes) -> None:
    """Without the key nothing passes, and with it any id and body do."""
    sent_id, seconds, signature, body = [*data.split(b"\n", 3), b"", b"", b""][:4]
    now = b"%d" % time.time()
    for moment in (seconds, now):
        headers = CIMultiDict({"webhook-id": _text(sent_id), "webhook-timestamp": _text(moment)})
        headers.update(dict.fromkeys(("webhook-signature", "X-Hub-Signature-256", "Authorization"), _text(signature)))
        headers["Stripe-Signature"] = _text(b"t=%b,%b" % (moment, signature))
        for sender in _SENDERS:
            with suppress(Unauthorized):
                sender.check(Webhook(headers, body), time.time())
                raise AssertionError("a forgery passed")
    if sent_id := sent_id.strip(b" \t"):
        right = base64.b64encode(hmac.digest(_KEY, b"%b.%b.%b" % (sent_id, now, body), "sha256")).decode()
        headers.update({"webhook-id": _text(sent_id), "webhook-signature": f"{_text(signature)} v1,{right}"})
        _SENDERS[0].check(Webhook(headers, body), time.time())


def sse(data: bytes) -> None:
    expected, lines = [], []
    for line in re.split(rb"\r\n|\r|\n", data.removeprefix(b"\xef\xbb\xbf"))[:-1]:
        name, _, value = line.partition(b":")
        if name == b"data":
            lines.append(value.removeprefix(b" "))
        elif lines and not line:
            expected, lines = [*expected, b"\n".join(lines)], []
    splitter, events = EventSplitter(), [b""]
    for part in (part for piece in _pieces(data) for part in splitter.feed(piece)):
        events[-1:] = [events[-1], b""] if part is None else [events[-1] + part]
    assert events[:-1] == expected


def tokens(data: bytes) -> None:
    if token := parse_token(_text(data)):
        assert not token.is_signed("key", "sha")
        genuine = parse_token(url_for("sha", token.kind, token.number, "key").partition("=")[2])
        assert genuine
        assert (genuine.is_signed("key", "sha"), genuine.is_signed("key", "other")) == (True, False)


def links(data: bytes) -> None:
    with suppress(Forbidden):
        token = Token.parse(_text(data))
        assert not token.is_signed("unused")  # the fuzzer learns "key"'s signatures from the comparisons below
        genuine = Token.parse(sign(token.run, token.expires_at, "key"))
        assert (genuine[1:], genuine.is_signed("key"), genuine.is_signed("other")) == (token[1:], True, False)
        respelled = f"{token.text.rpartition('.')[0]}.{genuine.text.rpartition('.')[2]}"
        assert Token.parse(respelled).is_signed("key") == (respelled == genuine.text)


def journal(data: bytes) -> None:
    """A message that passes goes into a batch as it is, so it must be one whole value."""
    with suppress(BackendUnavailable):
        head = head_of(data)
        assert head_of(msgpack.encode(head)) == head
        assert [bytes(it) for it in msgpack.decode(b"\x92" + data + b"\x01", type=list[Raw])] == [data, b"\x01"]


def documents(data: bytes) -> None:
    scanning = Picker(_WANTED, parsed_bytes=0)
    for piece in _pieces(data):
        scanning.feed(piece)
    try:
        document = bytes(read_document(data))
    except InvalidRequest:
        return

    def plain_depth(value: object) -> int:
        return 1 + max(map(plain_depth, value), default=0) if isinstance(value, list) else 0

    values = json.loads(document, object_pairs_hook=lambda pairs: [value for _, value in pairs], parse_int=str)
    assert depth(document) == plain_depth(values)


def frames(data: bytes) -> None:
    frame = data.decode(errors="replace")  # a socket's text is UTF-8
    read = read_frame(frame)
    try:
        value = json.loads(frame.removeprefix("\ufeff"), strict=False)
    except json.JSONDecodeError:
        assert [(isinstance(it, Message), it.id) for it in read] == [(False, None)]
        return
    except (ValueError, RecursionError):  # a number or a depth that is too much for the reference
        return
    for found, item in zip(read, value if isinstance(value, list) else [value], strict=True):
        assert found.id is None or found.id == item["id"]
        if isinstance(found, Message):
            assert (found.method, found.path) == (item.get("method") or "", item.get("path") or "")
            assert (found.headers, found.cancel) == (item.get("headers"), item.get("cancel") or False)
            assert json.loads(bytes(found.body) or "null") == item.get("body")
            assert bytes(found.body).decode() in frame


def mcp(data: bytes) -> None:
    def loads(document: bytes | Raw) -> Any:
        return json.loads(bytes(document).removeprefix(b"\xef\xbb\xbf"), parse_int=Decimal, parse_float=str)

    try:
        message = read_message(data)
    except RpcError as error:
        assert loads(error.reply_to(error.id))["error"]["code"] in (-32700, -32600, -32602)
        return
    plain = loads(data)
    if "method" not in plain:
        assert message.id is None
        return
    assert (plain["jsonrpc"], plain["method"], plain.get("id")) == (
        "2.0",
        message.method,
        loads(message.reply(0))["id"],
    )
    assert isinstance(plain.get("id", ""), str | Decimal)
    assert {name: loads(it) for name, it in message.params.items()} == (plain.get("params") or {})
    if headers := CIMultiDict(message.headers()):
        assert all(it.isascii() and it.isprintable() for it in headers.values())
        try:
            message.check_new_era(headers)
        except RpcError as error:
            assert error.code != HEADER_MISMATCH


def a2a(data: bytes) -> None:
    def plain(document: bytes) -> Any:
        return json.loads(document.decode("utf-8-sig"), parse_int=str)

    try:
        request = a2a_protocol.Request.read(data)
        request.method("")
    except a2a_protocol.RpcError:
        return
    assert plain(a2a_protocol.reply_to(request.id, {}))["id"] == plain(data)["id"]
    for model in (a2a_protocol.Listing, a2a_protocol.OneTask):
        with suppress(InvalidRequest):
            a2a_protocol.read_params(model, request.params)
    with suppress(InvalidRequest, a2a_protocol.RpcError):
        sending, sent = a2a_protocol.read_sending(request.params), plain(data)["params"]["message"]
        texts = [part["text"] for part in sent["parts"] if part.get("text") is not None]
        assert plain(sending.data) == {"text": "\n".join(texts), "parts": sent["parts"]}
        assert sending.message.message_id in (sent.get("messageId"), sent.get("message_id"))
        assert bool(sending.message.task_id) == bool(sent.get("taskId") or sent.get("task_id"))


_A2A_REQUESTS = [
    b'{"jsonrpc": "2.0", "id": 1, "method": "SendMessage", "params": {"configuration": {"historyLength": 1}, "message":'
    b' {"messageId": "m", "role": "ROLE_USER", "parts": [{"text": "a"}, {"raw": "AA=="},'
    b' {"data": [1]}, {"url": ""}]}}}',
    b'{"jsonrpc": "2.0", "id": "a", "method": "ListTasks", "params": {"id": "t", "status": "TASK_STATE_WORKING",'
    b' "page_size": 3, "pageToken": "1.2", "statusTimestampAfter": "2030-01-31T09:30:00Z"}}',
]
_HEAD = msgpack.encode(Head("epoch", 1, "term", "id", "before", 1, 2, 30, 40, Base(1, 2, 3)))


class Target(NamedTuple):
    check: Callable[[bytes], None]
    seeds: list[bytes]  # where the search starts, and what it has found


TARGETS = {
    "durations": Target(durations, [b"1h 30m", b"500ms", b"1.5e3", b".5d", b".00000000000000000003"]),
    "times": Target(times, [b"2030-01-31T09:30:00.5+01:00", b"Wed, 21 Oct 2015 07:28:00 GMT", b"1.5"]),
    "patterns": Target(patterns, [b"a.*.> a.b.c.d", b"sidecar.> sidecar.run", b"* sidecar"]),
    "signatures": Target(signatures, [b"id\n1700000000\nv1,AAAA v1=00,sha256=00\n{}", b"a\x1c\n\nBearer x\n"]),
    "sse": Target(sse, [b"\xef\xbb\xbfdata: a\r\ndata\r\n\r\n: note\nevent: x\ndata:b\n\n"]),
    "mcp": Target(
        mcp,
        [
            b'{"jsonrpc":"2.0","id":-1,"method":"tools/call",'
            b'"params":{"name":"\\u00e9 ","arguments":{"a":[1.0]},"_meta":'
            b'{"io.modelcontextprotocol/protocolVersion":"2026-07-28",'
            b'"io.modelcontextprotocol/clientCapabilities":{}}}}',
            b'\xef\xbb\xbf{"jsonrpc": "2.0", "id": "a", "method": "ping", "params": null}',
            b'{"jsonrpc": "2.0", "id": 1, "result": {}}',
        ],
    ),
    "frames": Target(
        frames,
        [
            b'{"id": 1, "method": "POST", "path": "/v1/events", "body": {"a": [1.0]}, "headers": {"A": "k"}}',
            b'[{"id": "a", "cancel": true}, {"id": 2, "body": ["\\ud83d", NaN]}, 7, {"id": 3, "path": null}]',
        ],
    ),
    "tokens": Target(tokens, [b"d12." + b"0" * 32, b"t1." + b"af" * 16]),
    "cron": Target(cron.cron, cron.LINES),
    "links": Target(links, [sign("run é", 1_900_000_000_000, "another key").encode()]),
    "journal": Target(
        journal,
        [_HEAD, _HEAD.replace(b"before", b"\xffefore"), _HEAD.replace(b"\xa5bytes\x1e", b"\xa6pieces\x91\xa1w")],
    ),
    "region_batches": Target(regions.batches, regions.BATCHES),
    "region_messages": Target(regions.messages, regions.MESSAGES),
    "region_calls": Target(regions.calls, regions.CALLS),
    "a2a": Target(a2a, _A2A_REQUESTS),
    "documents": Target(documents, [b'{"id": "a\\"[", "usage": {"n": [1, {"b": -2e3}]}}', b"\xef\xbb\xbf[null]"]),
}
