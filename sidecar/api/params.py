"""Variables of a path, query parameters and headers: how each is read, and how it is described."""

import re
from collections.abc import Callable
from dataclasses import KW_ONLY, dataclass
from functools import lru_cache
from typing import Annotated, Any, TypeVar

from sidecar.api.openapi import values
from sidecar.api.openapi.shapes import Schema
from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.fields import Choice, Wait
from sidecar.core.formats.limits import BATCH_ITEMS, PAGE_ITEMS
from sidecar.core.formats.names import check_name, shown

T = TypeVar("T")

_WHOLE_NUMBER = re.compile(r"[0-9]{1,16}")


@dataclass(frozen=True, eq=False)
class Param:
    schema: Schema  # an array's items come with commas, or by repeating the parameter
    description: str
    example: object = None
    _: KW_ONLY
    parse: Callable[[str], Any] = str  # raises ValueError
    default: object = None  # for a query parameter that is absent or empty
    is_required: bool = False
    is_condition: bool = False  # an empty one is parsed too, so that an unset shell variable does not lift it
    has_commas: bool = False  # in an array's items, which then come only by repeating the parameter
    # In a path: what an error calls it, and what it matches. aiohttp's own pattern leaves out braces.
    noun: str = "name"
    pattern: str = "[^/]+"


def checked(what: str, check: Callable[[str], T], value: str) -> T:
    try:
        return check(value)
    except ValueError as error:
        raise InvalidRequest(f"{what}: {error}.") from None


def parse_cursor(text: str) -> int:
    if not _WHOLE_NUMBER.fullmatch(text):
        raise ValueError(f"{shown(text)} is not a cursor from an earlier reply")
    return int(text)


parse_wait = lru_cache(maxsize=64)(Wait.parse)


def parse_flag(text: str) -> bool:
    flags = {"true": True, "1": True, "false": False, "0": False}
    if text.strip().lower() not in flags:
        raise ValueError("must be true or false")
    return flags[text.strip().lower()]


def _name_in_cursor(cursor: str) -> str:
    try:
        return bytes.fromhex(cursor).decode()
    except ValueError:
        raise ValueError(f"{shown(cursor)} is not a cursor from an earlier reply") from None


def _parse_count(text: str) -> int:
    if not (_WHOLE_NUMBER.fullmatch(text.strip()) and 1 <= int(text) <= BATCH_ITEMS):
        raise ValueError(f"must be a whole number from 1 to {BATCH_ITEMS}, not {shown(text)}")
    return int(text)


def a_name(description: str, example: str | None = None, **options: Any) -> Param:
    return Param(values.NAME, description, example, parse=check_name, **options)


def _parse_part(text: str) -> str:
    check_name(text.replace(".", "_"))  # a name may have dots, although it may not be "." or ".."
    return text


def a_part(description: str, example: str | None = None, default: str | None = None) -> Param:
    """Part of a name, to search by."""
    return Param(values.TEXT, description, example, parse=_parse_part, default=default)


def a_flag(description: str, default: bool | None = False) -> Param:
    return Param(values.FLAG, description, parse=parse_flag, default=default)


def a_choice(choices: type[Choice], description: str, example: str) -> Param:
    return Param(values.one_of(choices), description, example, parse=choices.parse)


def a_count(description: str, default: int, example: int) -> Param:
    return Param(values.between(1, BATCH_ITEMS), description, example, parse=_parse_count, default=default)


def a_cursor(parse: Callable[[str], Any], default: object = None) -> Param:
    return Param(values.TEXT, "The `cursor` of the page before.", parse=parse, default=default)


def a_wait(until: str) -> Param:
    return Param(values.WAIT, f"How long to hold the call open until {until}.", 30, parse=parse_wait, default=0)


Limit = Annotated[int, a_count("The most items in a page.", PAGE_ITEMS, 20)]
Cursor = Annotated[int, a_cursor(parse_cursor, 0)]
# The cursor of a list that `page_by_name` renders.
NameCursor = Annotated[str, a_cursor(_name_in_cursor, "")]


def page_by_name(plural: str, items: list[dict[str, object]], last: str | None) -> dict[str, object]:
    return {plural: items, "cursor": last and last.encode().hex()}


# Headers that `Call` reads.
RESUMING = {"Last-Event-ID": Param(values.TEXT, "Where a stream resumes: the `id` of its last event.")}
TRACING = {
    "traceparent": Param(
        values.TRACEPARENT,
        "The W3C trace to join. One that is not understood is ignored.",
        "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01",
    )
}
IDEMPOTENCY = {
    "Idempotency-Key": a_name("For 15 minutes after a success, a repeat gets the first answer and changes nothing.")
}
REGION_HEADER = "Sidecar-Region"
TRAVELLING = {REGION_HEADER: a_name("The region that decides the call. While it is out of reach, the answer is a 503.")}
