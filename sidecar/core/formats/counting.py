"""Counts a list's or a map's members before they are read, since millions of small ones would take gigabytes."""

import re
from functools import cache
from typing import Annotated, Any

import msgspec
from msgspec import Meta, Raw

from sidecar.core.formats.limits import MEMBERS

# A document of this size is cheap to read, whatever it holds.
SMALL_BYTES = 1024 * 1024


class _Name(str):
    """A type that msgspec does not know, so that it calls a hook for each."""


def has_too_many_items(document: Raw | str) -> bool:
    """False for one that is small, or is no array."""
    try:
        if len(document) > SMALL_BYTES:
            _up_to_the_limit().decode(document)
    except (msgspec.DecodeError, RecursionError) as error:
        return str(error).endswith(f"`$[{MEMBERS}]`")
    return False


@cache
def _up_to_the_limit() -> msgspec.json.Decoder[Any]:
    """It fails at the item past the limit, whose type no value has. `max_length` would read the whole list first."""
    return msgspec.json.Decoder(tuple[*[Raw] * MEMBERS, Annotated[int, Meta(gt=0, lt=0)]])  # type: ignore[misc]


def has_too_many_strings(document: Raw) -> bool:
    """Repeats do not count."""
    seen = set()
    for string in re.finditer(rb'"(?:[^"\\]|\\.)*+"', document):
        seen.add(string[0])
        if len(seen) > MEMBERS:
            return True
    return False


def fields_within_limit(document: Raw) -> dict[Any, Raw] | None:
    """An object's members, or None if they have too many different names."""
    seen = set()

    def note(_: type, name: str) -> _Name:
        seen.add(name)
        if len(seen) > MEMBERS:
            raise ValueError
        return _Name(name)

    try:
        return msgspec.json.decode(document, type=dict[_Name, Raw], dec_hook=note)
    except msgspec.ValidationError:
        return None
