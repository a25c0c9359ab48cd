"""What may not change within a major: no property becomes required, goes, or changes its type."""

from collections import deque
from collections.abc import Iterator
from typing import NamedTuple

from sidecar.messaging.schemas.references import Node
from sidecar.messaging.schemas.shapes import ALL_TYPES, Case, Place, Shapes

Path = tuple[str | int, ...]
_Step = tuple[str | int, Place, Place | None]


class Break(NamedTuple):
    path: Path
    change: str


def find_break(older: Node | bool, newer: Node | bool) -> Break | None:
    """The one nearest to the root, if there is any."""
    old, new = Shapes(older), Shapes(newer)
    pending: deque[tuple[Path, Place, Place | None]] = deque([((), old.root, new.root)])
    seen = set()  # which ends the walk through recursive schemas
    while pending:
        path, before, after = pending.popleft()
        if (before, after) in seen or not (types := old.types(before)):
            continue
        seen.add((before, after))
        if after is None or not new.types(after):
            return Break(path, "the property is removed")
        if types != new.types(after):
            return Break(path, f"the type changes from {_wording(types)} to {_wording(new.types(after))}")
        old_objects, new_objects = old.cases(before, "object"), new.cases(after, "object")
        if demanded := _newly_required(old, old_objects, new, new_objects):
            return Break((*path, min(demanded)), "the property becomes required")
        steps = [
            *_properties(old, old_objects, new, new_objects),
            *_items(old, old.cases(before, "array"), new, new.cases(after, "array")),
        ]
        pending += [((*path, step), one, other) for step, one, other in steps]
    return None


def _newly_required(old: Shapes, before: list[Case], new: Shapes, after: list[Case]) -> set[str]:
    """Each old alternative needs a new one that asks for no more than it did."""
    demands = [new.required(case) for case in after]
    missing: set[str] = set()
    for given in map(old.required, before):
        missing |= min((demand - given for demand in demands), key=lambda names: (len(names), sorted(names)))
    return missing


def _properties(old: Shapes, before: list[Case], new: Shapes, after: list[Case]) -> Iterator[_Step]:
    for keyword in ("properties", "patternProperties"):
        kept = new.named(after, keyword)
        for name, place in sorted(old.named(before, keyword).items()):
            yield name, place, kept.get(name)
    if values := old.map_values(before):
        yield "*", values, new.map_values(after)


def _items(old: Shapes, before: list[Case], new: Shapes, after: list[Case]) -> Iterator[_Step]:
    length = max(old.tuple_length(before), new.tuple_length(after))
    for index in range(length + 1):
        yield index if index < length else "*", old.item(before, index), new.item(after, index)


def _wording(types: frozenset[str]) -> str:
    return "any" if types == ALL_TYPES else " or ".join(sorted(types - {"integer"} if "number" in types else types))
