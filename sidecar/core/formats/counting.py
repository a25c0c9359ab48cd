"""Counts an array's or an object's members before they are read, since millions of small ones would take gigabytes."""

from functools import cache
from itertools import count
from typing import Any

import msgspec
from msgspec import Raw

from sidecar.core.formats.limits import MEMBERS

# A document of this size is cheap to read, whatever it holds.
SMALL_BYTES = 1024 * 1024


class _Key:
    """A type that msgspec does not know, so that it calls a hook for each."""


def has_too_many_members(document: Raw | str) -> bool:
    """False for one that is small, or is neither an array nor an object."""
    if len(document) <= SMALL_BYTES:
        return False
    keys = count(1)

    def count_key(*_: object) -> _Key:
        if next(keys) > MEMBERS:
            raise ValueError
        return _Key()

    try:
        if isinstance(document, Raw) and memoryview(document)[0] == ord("{"):
            msgspec.json.decode(document, type=dict[_Key, Raw], dec_hook=count_key)
            return False
        return getattr(_first_items().decode(document), f"item{MEMBERS}") is not None
    except (msgspec.DecodeError, RecursionError):
        return next(keys) > MEMBERS + 1


@cache
def _first_items() -> msgspec.json.Decoder[Any]:
    """It skips the items that it has no field for."""
    fields = [(f"item{number}", Raw, None) for number in range(MEMBERS + 1)]
    return msgspec.json.Decoder(msgspec.defstruct("FirstItems", fields, array_like=True))
