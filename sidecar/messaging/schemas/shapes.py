"""What a schema says about one place in the data, with `$ref`, `allOf`, `anyOf` and `oneOf` worked in."""

from collections.abc import Callable, Iterable
from decimal import Decimal
from typing import Any

from sidecar.messaging.schemas.references import Node, References

# Subschemas that all apply, by their `id`; and a place, where any one such case does.
Case = frozenset[int]
Place = frozenset[Case]

ANYTHING: Place = frozenset([frozenset()])
ALL_TYPES = frozenset(["array", "boolean", "integer", "null", "number", "object", "string"])

_NEVER: Node = {"type": []}
_TYPE_NAMES = {list: "array", bool: "boolean", type(None): "null", dict: "object", str: "string"}


class Shapes:
    def __init__(self, schema: Node | bool) -> None:
        self._references = References(schema)
        self._nodes: dict[int, Node] = {}
        self._places: dict[int, Place] = {}
        self.root = self._place(schema)

    def types(self, place: Iterable[Case]) -> frozenset[str]:
        return frozenset().union(*map(self._case_types, place))

    def cases(self, place: Place, type_name: str) -> list[Case]:
        return [case for case in place if type_name in self._case_types(case)]

    def required(self, case: Case) -> set[str]:
        return {name for node in self._of(case) for name in node.get("required", ())}

    def named(self, cases: list[Case], keyword: str) -> dict[str, Place]:
        """The places under `properties` or `patternProperties`."""
        places: dict[str, Place] = {}
        for case in cases:
            maps = [node.get(keyword, {}) for node in self._of(case)]
            for name in set().union(*maps):
                place = self._all(self._place(it[name]) for it in maps if name in it)
                places[name] = places.get(name, frozenset()) | place
        return places

    def map_values(self, cases: list[Case]) -> Place | None:
        """The place of an object's other properties, if they have a schema."""
        if any(isinstance(node.get("additionalProperties"), dict) for case in cases for node in self._of(case)):
            return self._below(cases, lambda node: node.get("additionalProperties", True))
        return None

    def tuple_length(self, cases: list[Case]) -> int:
        return max((len(_items(node)[0]) for case in cases for node in self._of(case)), default=0)

    def item(self, cases: list[Case], index: int) -> Place:
        def schema(node: Node) -> Any:
            first, rest = _items(node)
            return first[index] if index < len(first) else rest

        return self._below(cases, schema)

    def _below(self, cases: list[Case], schema: Callable[[Node], Any]) -> Place:
        return frozenset().union(*(self._all(self._place(schema(it)) for it in self._of(case)) for case in cases))

    def _place(self, schema: Any) -> Place:
        node = _NEVER if schema is False else schema
        if not isinstance(node, dict):
            return ANYTHING
        if id(node) not in self._places:
            self._nodes[id(node)] = node
            parts = [self._place(target) for target in self._references.targets(node)]
            if not (parts and self._references.ignores_siblings):
                parts += [frozenset([frozenset([id(node)])]), *map(self._place, node.get("allOf", ()))]
                parts += [frozenset().union(*map(self._place, node[it])) for it in ("anyOf", "oneOf") if it in node]
            self._places[id(node)] = self._all(parts)
        return self._places[id(node)]

    @staticmethod
    def _all(places: Iterable[Place]) -> Place:
        joined = ANYTHING
        for place in places:
            joined = frozenset(one | other for one in joined for other in place)
        return joined

    def _of(self, case: Case) -> list[Node]:
        return [self._nodes[it] for it in case]

    def _case_types(self, case: Case) -> frozenset[str]:
        nodes = self._of(case)
        if declared := [_declared(node["type"]) for node in nodes if "type" in node]:
            return ALL_TYPES.intersection(*declared)
        listed = [node.get("enum", [node.get("const")]) for node in nodes if "enum" in node or "const" in node]
        return ALL_TYPES.intersection(*(_declared(list(map(_type_of, values))) for values in listed))


def _declared(names: str | list[str]) -> set[str]:
    types = {names} if isinstance(names, str) else set(names)
    return types | {"integer"} if "number" in types else types


def _type_of(value: Any) -> str:
    if type(value) in _TYPE_NAMES:
        return _TYPE_NAMES[type(value)]
    return "integer" if Decimal(value) == Decimal(value).to_integral_value() else "number"


def _items(node: Node) -> tuple[list[Any], Any]:
    """The schemas of an array's first items, and that of the rest."""
    items = node.get("items", True)
    if isinstance(items, list):
        return items, node.get("additionalItems", True)
    return node.get("prefixItems", []), items
