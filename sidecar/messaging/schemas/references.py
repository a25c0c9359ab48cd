"""Where a schema's references lead. Each must stay inside the document, and must not loop or multiply on the spot."""

from collections.abc import Iterable, Iterator
from typing import Any
from urllib.parse import unquote, urljoin

from sidecar.core.formats.names import shown

MOST_EXPANSIONS = 10_000
DEEPEST_EXPANSION = 128

_REFERENCES = ("$ref", "$dynamicRef", "$recursiveRef")
# Keywords whose schemas apply to the very value that their parent applies to, and all that hold schemas.
_IN_PLACE = {"allOf", "anyOf", "oneOf", "not", "if", "then", "else", "dependentSchemas", "dependencies"}
_BY_NAME = {"properties", "patternProperties", "$defs", "definitions", "dependentSchemas", "dependencies"}
_FOR_ITEMS = {"items", "prefixItems", "additionalItems", "unevaluatedItems", "contains"}
_FOR_OTHERS = {"additionalProperties", "unevaluatedProperties", "propertyNames", "contentSchema"}
_HOLDERS = _IN_PLACE | _BY_NAME | _FOR_ITEMS | _FOR_OTHERS

Node = dict[str, Any]


def pointer(steps: Iterable[str | int]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


class References:
    """Raises ValueError for a reference that leads nowhere in the document."""

    def __init__(self, root: Node | bool) -> None:
        dialect = str(root.get("$schema")) if isinstance(root, dict) else ""
        # Before 2019, whatever stands beside a `$ref` is ignored.
        self.ignores_siblings = "/draft-0" in dialect
        self._id_keyword = "id" if "/draft-04" in dialect else "$id"
        self._named: dict[tuple[str, str], Any] = {("", ""): root}
        self._nodes: dict[int, Node] = {}
        self._targets: dict[int, list[Any]] = {}
        self._unresolved: list[tuple[Node, str, str]] = []
        self._index(root, "")
        while self._unresolved:
            node, base, reference = self._unresolved.pop()
            address, fragment = _join(base, reference)
            target = self._find(address, fragment, reference)
            self._targets.setdefault(id(node), []).append(target)
            self._index(target, address)  # a pointer may lead to where no keyword says that there is a schema

    def targets(self, node: Node) -> list[Any]:
        return self._targets.get(id(node), [])

    def check_expansion(self) -> None:
        """Refuse what would be endless or enormous for any data. Recursion into the data ends where the data does."""
        measured: dict[int, tuple[int, int] | None] = {}

        def measure(node: Node) -> tuple[int, int]:
            if id(node) in measured:
                if known := measured[id(node)]:
                    return known
                raise ValueError("its $refs form a cycle that never steps into a property or an item")
            measured[id(node)] = None
            parts = [measure(it) for it in (*self.targets(node), *_children(node, _IN_PLACE)) if isinstance(it, dict)]
            size, depth = 1 + sum(it[0] for it in parts), 1 + max((it[1] for it in parts), default=0)
            if size > MOST_EXPANSIONS:
                raise ValueError(f"its $refs expand to more than {MOST_EXPANSIONS} subschemas for one value")
            if depth > DEEPEST_EXPANSION:
                raise ValueError(f"its references lead too deep: more than {DEEPEST_EXPANSION} for one value")
            measured[id(node)] = size, depth
            return size, depth

        for node in self._nodes.values():
            measure(node)

    def _index(self, node: Any, base: str) -> None:
        if not isinstance(node, dict) or id(node) in self._nodes:
            return
        self._nodes[id(node)] = node
        if isinstance(own := node.get(self._id_keyword), str):
            base, fragment = _join(base, own)
            self._named.setdefault((base, fragment), node)
        for keyword in ("$anchor", "$dynamicAnchor"):
            if isinstance(node.get(keyword), str):
                self._named[base, node[keyword]] = node
        self._unresolved += [(node, base, node[it]) for it in _REFERENCES if isinstance(node.get(it), str)]
        for child in _children(node, _HOLDERS):
            self._index(child, base)

    def _find(self, address: str, fragment: str, reference: str) -> Any:
        if (address, "") not in self._named:
            raise ValueError(f"the $ref {shown(reference)} leaves the document, and nothing is fetched; use $defs")
        try:
            if not fragment.startswith("/"):
                return self._named[address, fragment]
            target = self._named[address, ""]
            for step in fragment.split("/")[1:]:
                target = target[int(step) if isinstance(target, list) else step.replace("~1", "/").replace("~0", "~")]
        except (LookupError, TypeError, ValueError):
            target = None
        if not isinstance(target, dict | bool):
            raise ValueError(f"the $ref {shown(reference)} points to no schema in the document")
        return target


def _join(base: str, reference: str) -> tuple[str, str]:
    address, _, fragment = reference.partition("#")
    return urljoin(base, address) if address else base, unquote(fragment)


def _children(node: Node, keywords: set[str]) -> Iterator[Any]:
    for keyword, value in node.items():
        if keyword not in keywords:
            continue
        if keyword in _BY_NAME and isinstance(value, dict):
            yield from value.values()
        else:
            yield from value if isinstance(value, list) else [value]
