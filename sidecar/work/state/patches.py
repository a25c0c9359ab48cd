"""Applies a patch that is too much work for Redis, with the result that `lua/lib/patch.lua` gives."""

import json
import re
from collections import Counter
from collections.abc import Hashable
from decimal import Context, Decimal, InvalidOperation
from typing import Any

from sidecar.work.state.models import LARGEST_EXACT, PatchMismatch, Step

_STRING = r'"(?:[^"\\]++|\\.)*+"'
_TOKEN = re.compile(rf"{_STRING}|[\[\]{{}},]")
_OPENING = re.compile(rf"\s*({_STRING})\s*:\s*")
_DEPTH = {"[": 1, "{": 1, "]": -1, "}": -1}
_EXACT = Context(prec=120)
_LAST_PLACE = Decimal("1e-60")


def apply_patch(value: str, steps: list[Step], is_exact: bool = False) -> str:
    if not value.startswith("{"):
        raise _mismatch(steps[0], "cannot be in a value that is not an object")
    named = {field for _, field, _ in steps}
    # By name if the patch has it, else by position: the text up to the field's value, and the value.
    members: dict[str | int, tuple[str, str | None]] = {}
    for index, text in enumerate(members_of(value)):
        name, opening = opening_of(text)
        if name in named:
            members.pop(name, None)  # of two fields with one name, the last counts
            members[name] = opening, text[len(opening) :].rstrip()
        else:
            members[index] = "", text
    for step in steps:
        start, before = members.get(step[1], (f"{quoted(step[1])}:", None))
        members[step[1]] = start, _changed(before, step, is_exact)
    return "{" + ",".join(start + text for start, text in members.values() if text) + "}"


def opening_of(member: str) -> tuple[str, str]:
    """The name of an object's member, and the text before its value."""
    opening = _OPENING.match(member)
    assert opening
    return json.loads(opening[1]), opening[0]


def _changed(value: str | None, step: Step, is_exact: bool) -> str | None:
    operation, _, operand = step
    if isinstance(operand, str):
        if operation == "incr":
            return _sum(value or "0", operand, step, is_exact)
        return None if operand == "null" else operand
    if value and not value.startswith("["):
        raise _mismatch(step, "is not a list")
    return _with(value or "[]", operand) if operation == "add" else value and _without(value, operand)


def exact_sum(*numbers: str) -> str:
    """The same in any order. Each number is first rounded to 60 decimal places."""
    total = Decimal(0)
    for number in numbers:
        if float(number):  # `Decimal` refuses some exponents, of numbers that are 0 to this many places
            total = _EXACT.add(total, Decimal(number).quantize(_LAST_PLACE, context=_EXACT))
    return f"{total.normalize(_EXACT):f}"


def _sum(value: str, operand: str, step: Step, is_exact: bool) -> str:
    if value[0] not in "-0123456789":
        raise _mismatch(step, "is not a number")
    total = float(value) + float(operand)
    if max(abs(float(value)), abs(total)) > LARGEST_EXACT:
        raise _mismatch(step, "would be too large to count exactly")
    if is_exact:
        return exact_sum(value, operand)
    if total.is_integer():
        return str(int(total))
    return next(text for digits in (15, 16, 17) if float(text := f"{total:.{digits}g}") == total)


def _with(members: str, operands: list[str]) -> str:
    present, added = set(identities_of(members)), []
    for operand, identity in zip(operands, identities_of(f"[{','.join(operands)}]"), strict=True):
        if identity not in present:
            present.add(identity)
            added.append(operand)
    if not added:
        return members
    return ("[" if not members[1:-1].strip() else f"{members[:-1]},") + ",".join(added) + "]"


def _without(members: str, operands: list[str]) -> str:
    unwanted, identities = set(identities_of(f"[{','.join(operands)}]")), identities_of(members)
    if unwanted.isdisjoint(identities):
        return members
    kept = (text for text, identity in zip(members_of(members), identities, strict=True) if identity not in unwanted)
    return f"[{','.join(kept)}]"


def members_of(container: str) -> list[str]:
    """The texts between the commas of an object or an array."""
    if not container[1:-1].strip():
        return []
    members, start, depth = [], 1, 0
    for token in _TOKEN.finditer(container):
        depth += _DEPTH.get(token[0], 0)
        if depth == 0 or (depth == 1 and token[0] == ","):
            members.append(container[start : token.start()])
            start = token.end()
    return members


def identities_of(array: str) -> list[Hashable]:
    """Equal for members that differ only in white space, escapes, the spelling of numbers or the order of fields."""
    return [_frozen(it) for it in json.loads(array, parse_int=_number, parse_float=_number, object_pairs_hook=_object)]


def _number(text: str) -> Hashable:
    # In a tuple, since a bare 1 equals `True`.
    try:
        return ("number", Decimal(text))
    except InvalidOperation:
        return ("number", text)


def _object(fields: list[tuple[str, Any]]) -> Hashable:
    return frozenset(Counter((name, _frozen(value)) for name, value in fields).items())


def _frozen(value: Any) -> Hashable:
    return ("list", *map(_frozen, value)) if isinstance(value, list) else value


def quoted(field: str) -> str:
    return json.dumps(field, ensure_ascii=False)


def _mismatch(step: Step, problem: str) -> PatchMismatch:
    return PatchMismatch(f"'{step[0]}': the field {quoted(step[1])} {problem}. Nothing was changed.", field=step[1])
