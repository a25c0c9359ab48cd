"""JSON as callers send it: checked once at the door, then kept as bytes so that nothing in it changes."""

import codecs
import re
from itertools import accumulate

import msgspec
from msgspec import Raw

from sidecar.core.errors import InvalidRequest, TooLarge
from sidecar.core.formats.counting import has_too_many_items
from sidecar.core.formats.limits import BATCH_ITEMS, MEMBERS, NESTING, VALUE_BYTES
from sidecar.core.formats.names import shown

Fields = dict[str, Raw]

NULL = Raw(b"null")
# What msgspec raises for bytes that nobody has checked: too great a depth, for one, is no `DecodeError`.
MALFORMED = (msgspec.DecodeError, UnicodeDecodeError, RecursionError)

_STEPS = bytes.maketrans(b"[{]}", b"\x01\x01\xff\xff")
_NOT_STRUCTURE = bytes(set(range(256)) - set(b'[]{}"'))
_HALF_A_CHARACTER = re.compile(rb"(?i)\\ud[89ab]\w\w(?!\\ud[c-f])|(?<!\\ud[89ab]\w\w)\\ud[c-f]\w\w")
_SIGNING_SECRET = re.compile(rb"whsec_[\w+/=\\]+")
_raw = msgspec.json.Decoder(Raw)
_object = msgspec.json.Decoder(Fields)
_array = msgspec.json.Decoder(list[Raw])


def trimmed(document: bytes) -> bytes:
    """A copy to keep. What orjson returns takes 4 KiB at least, and up to 13 times its length."""
    return bytes(memoryview(document))


def read_document(body: bytes, nesting: int = NESTING) -> Raw:
    """Check encoding, depth and syntax. An empty body is `{}`."""
    body = body.removeprefix(codecs.BOM_UTF8)
    if not body or body.isspace():
        return Raw(b"{}")
    if not body.isascii():
        try:
            body.decode()
        except UnicodeDecodeError as error:
            raise InvalidRequest(f"The body is not UTF-8 (at byte {error.start}); send it as UTF-8.") from None
    if body.count(b"[") + body.count(b"{") > nesting and depth(body) > nesting:
        raise InvalidRequest(f"The JSON is nested too deeply: the nesting limit is {NESTING} levels.")
    try:
        return _raw.decode(body)
    except msgspec.DecodeError as error:
        raise InvalidRequest(f"The body is not valid JSON: {_where(body, str(error))}.") from None


def _where(body: bytes, complaint: str) -> str:
    """Quotes the place, which names the field when its value is such a thing as NaN."""
    if half := _HALF_A_CHARACTER.search(body.replace(b"\\\\", b"")):
        return f"{half[0].decode()} is half of a surrogate pair, as left by cutting text in the middle of an emoji"
    complaint = complaint.removeprefix("JSON is malformed: ")
    if place := re.search(r"\(byte (\d+)\)", complaint):
        at, body = int(place[1]), _SIGNING_SECRET.sub(lambda secret: b"*" * len(secret[0]), body)
        return f"{complaint}, near {shown(body[max(0, at - 45) : at + 10].decode(errors='ignore'))}"
    return complaint


def depth(document: bytes) -> int:
    """How deeply the brackets nest, found in linear time and without recursion."""
    unescaped = document.replace(b"\\\\", b"").replace(b'\\"', b"")
    structure = unescaped.translate(_STEPS, _NOT_STRUCTURE).replace(b'""', b"")
    outside_strings = b"".join(structure.split(b'"')[::2])
    return max(accumulate(memoryview(outside_strings).cast("b")), default=0)


def is_array(document: Raw) -> bool:
    return memoryview(document)[0] == ord("[")


def as_object(document: Raw, what: str = "The body") -> Fields:
    try:
        return _object.decode(document)
    except msgspec.DecodeError:
        raise InvalidRequest(f"{what} must be a JSON object.") from None


def as_batch(document: Raw, what: str = "The body") -> list[Raw]:
    if has_too_many_items(document):
        raise TooLarge(f"{what} has over {MEMBERS} items, and a batch may have {BATCH_ITEMS}; send several.")
    try:
        items = _array.decode(document)
    except msgspec.DecodeError:
        raise InvalidRequest(f"{what} must be a JSON array.") from None
    if len(items) > BATCH_ITEMS:
        raise TooLarge(f"{what} has {len(items)} items, and a batch may have {BATCH_ITEMS}; send several.")
    return items


def check_size(size: int, what: str) -> None:
    if size > VALUE_BYTES:
        raise TooLarge(
            f"{what} is {size} bytes, over the size limit of {VALUE_BYTES} (512 KiB). "
            "Store the content elsewhere and send its address."
        )
