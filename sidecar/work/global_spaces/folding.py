"""Applies a key's patches to its base in order, in time that grows with their number and not with the value's size.

Where a patch fits, the result is that of `state/patches.py`. Where regions disagree about a type, the later change
wins: `incr` counts from 0, `add` starts a list, and either starts an object.
"""

from collections.abc import Hashable
from typing import TypeAlias

from sidecar.work.state.models import Step
from sidecar.work.state.patches import exact_sum, identities_of, members_of, opening_of, quoted

_LARGEST_COUNTER = 1e30

# A list's members by identity. One that a PUT listed twice has two places.
_Places: TypeAlias = dict[Hashable, list[int]]


class _Set:
    def __init__(self, text: str) -> None:
        self._members = dict(enumerate(members_of(text)))
        self._next = len(self._members)
        self._places: _Places = {}
        for place, identity in enumerate(identities_of(text)):
            self._places.setdefault(identity, []).append(place)

    def change(self, operation: str, operands: list[str]) -> None:
        for operand, identity in zip(operands, identities_of(f"[{','.join(operands)}]"), strict=True):
            if operation == "remove":
                for place in self._places.pop(identity, ()):
                    del self._members[place]
            elif identity not in self._places:
                self._places[identity], self._members[self._next] = [self._next], operand
                self._next += 1

    def __str__(self) -> str:
        return f"[{','.join(self._members.values())}]"


class Folding:
    def __init__(self, value: str | None, expires_at: int | None) -> None:
        self.expires_at = expires_at
        self._fields: dict[str, tuple[str, str | _Set]] = {}  # by name: the text before the value, and the value
        for member in members_of(value) if value and value.startswith("{") else ():
            name, opening = opening_of(member)
            self._fields[name] = opening, member[len(opening) :].rstrip()

    @property
    def value(self) -> str:
        return "{" + ",".join(f"{opening}{value}" for opening, value in self._fields.values()) + "}"

    def apply(self, steps: list[Step], expires_at: int | None) -> None:
        self.expires_at = expires_at or self.expires_at
        for operation, field, operand in steps:
            opening, before = self._fields.get(field) or (f"{quoted(field)}:", "")
            if after := _changed(before, operation, operand):
                self._fields[field] = opening, after
            else:
                self._fields.pop(field, None)


def _changed(value: str | _Set, operation: str, operand: str | list[str]) -> str | _Set:
    """An empty text is an absent field."""
    if isinstance(operand, str):
        if operation == "merge":
            return "" if operand == "null" else operand
        counts = isinstance(value, str) and value[:1] in set("-0123456789") and abs(float(value)) < _LARGEST_COUNTER
        return exact_sum(str(value) if counts else "0", operand)
    if isinstance(value, str):
        if operation == "remove" and not value.startswith("["):
            return value
        value = _Set(value if value.startswith("[") else "[]")
    value.change(operation, operand)
    return value
