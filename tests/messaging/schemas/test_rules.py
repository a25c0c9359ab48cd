"""The order of versions and the compatibility check, without servers."""

import copy
from itertools import zip_longest

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.messaging.schemas.compatibility import find_break
from sidecar.messaging.schemas.references import pointer
from sidecar.messaging.schemas.versions import parse_version
from tests.messaging.schemas.calls import record

numbers = st.sampled_from([0, 1, 2, 10])
labels = st.lists(numbers | st.sampled_from(["a", "B", "rc", "1a", "-"]), max_size=3)
versions = st.tuples(st.tuples(numbers, numbers, numbers), labels)


def written(version):
    return ".".join(map(str, version[0])) + ("-" if version[1] else "") + ".".join(map(str, version[1]))


def precedes(one, other):
    if one[0] != other[0]:
        return one[0] < other[0]
    if not (one[1] and other[1]):
        return bool(one[1])
    for a, b in zip_longest(one[1], other[1]):
        if a is None or b is None:
            return a is None
        if a != b:
            return a < b if type(a) is type(b) else isinstance(a, int)
    return False


@given(versions, versions)
def test_versions_are_ordered_by_precedence(one, other):
    for second in (other, (one[0], other[1])):
        assert (parse_version(written(one)) < parse_version(written(second))) == precedes(one, second)


SCALARS = ["string", "integer", "boolean"]
trees = st.recursive(
    st.sampled_from(SCALARS).map(lambda it: {"type": it}),
    lambda inner: (
        inner.map(lambda it: {"type": "array", "items": it})
        | st.dictionaries(st.sampled_from("abc"), inner, max_size=3).map(lambda it: record(**it))
    ),
    max_leaves=6,
).map(lambda it: record(top=it))


def objects(schema, path=()):
    if "items" in schema:
        yield from objects(schema["items"], (*path, "*"))
    elif "properties" in schema:
        yield path, schema
        for name, inner in schema["properties"].items():
            yield from objects(inner, (*path, name))


def disguised(schema, random):
    """The same schema, with parts behind `$ref`, `allOf` and `anyOf`."""
    definitions = {}

    def rewrite(node):
        node = dict(node)
        if "items" in node:
            node["items"] = rewrite(node["items"])
        if "properties" in node:
            node["properties"] = {name: rewrite(it) for name, it in node["properties"].items()}
        name = f"d{len(definitions)}"
        definitions[name] = node
        split = [{keyword: value} for keyword, value in node.items()]
        return random.choice([node, {"$ref": f"#/$defs/{name}"}, {"allOf": split}, {"anyOf": [node]}])

    return {**rewrite(schema), "$defs": definitions}


@settings(max_examples=200)
@given(trees, st.sampled_from(["add", "relax", "require", "remove", "retype"]), st.randoms(use_true_random=False))
def test_exactly_the_breaking_changes_are_found_however_a_schema_is_written(older, change, random):
    newer = copy.deepcopy(older)
    path, node = random.choice([it for it in objects(newer) if it[1]["properties"]])
    name = random.choice(list(node["properties"]))
    if change == "add":
        node["properties"]["new"] = record(["inner"], inner="string")
    elif change == "remove":
        del node["properties"][name]
    elif change == "retype":
        node["properties"][name] = {"type": "number"}
    else:
        node["required"] = [name]
    if change == "relax":
        older, newer = newer, older

    found = find_break(disguised(older, random), disguised(newer, random))

    assert (found and found.path) == (None if change in ("add", "relax") else (*path, name))


def nullable(schema):
    return record(a={"anyOf": [schema, {"type": "null"}]})


def tree(leaf):
    return {"$ref": "#/$defs/t", "$defs": {"t": record(next={"$ref": "#/$defs/t"}, value=leaf)}}


DRAFT_7 = {"$schema": "http://json-schema.org/draft-07/schema#", "definitions": {"s": {}}}


@pytest.mark.parametrize(
    ("older", "newer", "path"),
    [
        (tree("string"), tree("string"), None),
        (tree("string"), tree("integer"), "/value"),
        ({"type": "object"}, {"type": "array"}, ""),
        (True, record(), ""),
        (record(), record(["undeclared"]), "/undeclared"),
        (record(a="integer"), record(a="number"), "/a"),
        (record(a="string"), record(a=False), "/a"),
        (record(a="string"), record(a={"type": "string", "maxLength": 3}), None),
        (record(a={"type": ["string", "null"]}), nullable({"type": "string"}), None),
        (nullable(record(b="string")), nullable(record(["b"], b="string")), "/a/b"),
        (record(a={"enum": ["x"]}), record(a={"enum": ["x", "y"]}), None),
        (record(a={"enum": ["x"]}), record(a={"const": 1}), "/a"),
        ({"oneOf": [record(["a"]), record(["b"])]}, {"oneOf": [record(["a", "c"]), record(["b", "c"])]}, "/c"),
        ({"oneOf": [record(["a"])]}, {"oneOf": [record(["a"]), record(["b"])]}, None),
        ({"prefixItems": [{"type": "string"}]}, {"prefixItems": [{"type": "null"}]}, "/0"),
        ({"additionalProperties": record(a="string")}, {"additionalProperties": record()}, "/*/a"),
        (DRAFT_7 | record(a={}), DRAFT_7 | record(a={"$ref": "#/definitions/s", "type": "string"}), None),
    ],
)
def test_a_change_breaks_at_this_path(older, newer, path):
    found = find_break(older, newer)

    assert (found and pointer(found.path)) == path
