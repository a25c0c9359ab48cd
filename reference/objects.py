"""JSON Schemas as types in words, and as tables of fields."""

import json
from collections.abc import Iterator
from typing import Any

from reference.markdown import blocks, code, codes, table
from sidecar.api.openapi.shapes import KNOWN_VALUES, Schema
from sidecar.api.openapi.values import JSON, UNIX_TIME

_OBJECTS = "objects.md"
_WORDS = {"string": "text", "boolean": "true or false"}
_BOUNDS = {"minimum": "from", "maximum": "to", "maxItems": "at most", "maxProperties": "at most"}


def alternatives(schema: Schema) -> list[Schema]:
    listed = [it for key in ("anyOf", "oneOf", "allOf") for it in schema.get(key, ())]
    return [leaf for it in listed for leaf in alternatives(it)] or [schema]


def kind(schema: Schema, page: str = _OBJECTS) -> str:
    """`page` is where the named schemas are."""
    return " or ".join(dict.fromkeys(_kind(it, page) for it in alternatives(schema) if it.get("type") != "null"))


def _kind(schema: Schema, page: str) -> str:
    if "$ref" in schema:
        name = schema["$ref"].rpartition("/")[2]
        return f"[{name}]({page}#{name.lower()})"
    if schema in UNIX_TIME["anyOf"]:
        return "Unix time"
    if schema.get("format") == "binary":
        return "any bytes"
    if values := schema.get("enum") or schema.get(KNOWN_VALUES):
        return codes(values)
    if "items" in schema:
        noun = f"list of {kind(schema['items'], page)}"
    elif isinstance(each := schema.get("additionalProperties"), dict) and "properties" not in schema:
        noun = f"{kind(each, page)} by name"
    else:
        types = schema.get("type", "any JSON")
        noun = " or ".join(_WORDS.get(it, it) for it in ([types] if isinstance(types, str) else types))
    bounds = " ".join(f"{word} {_number(schema[key])}" for key, word in _BOUNDS.items() if key in schema)
    return f"{noun} ({bounds})" if bounds else noun


def _number(value: float) -> str:
    return f"{value:,f}".rstrip("0").rstrip(".")


def _rows(schema: Schema, page: str, prefix: str) -> Iterator[tuple[str, str, str]]:
    for part in alternatives(schema):
        for name, field in part.get("properties", {}).items():
            is_required = part.get("additionalProperties") is False and name in part.get("required", ())
            notes = dict.fromkeys(it.get("description", "") for it in (field, *alternatives(field)))
            meaning = " ".join(["Required." * is_required, *notes]).replace(JSON["description"], "")
            yield code(prefix + name), kind(field, page), meaning
            yield from _rows(field, page, f"{prefix}{name}.")
        for key, step in (("items", "[]."), ("additionalProperties", ".*.")):
            if isinstance(part.get(key), dict):
                yield from _rows(part[key], page, (prefix.removesuffix(".") + step).removeprefix("."))


def fields(schema: Schema, page: str = _OBJECTS, heading: str = "Field") -> str:
    """With those of the objects within it that have no name of their own."""
    return table((heading, "Type", "Meaning"), dict.fromkeys(_rows(schema, page, "")))


def example(value: Any) -> str:
    if isinstance(value, str):
        return f"```text\n{value}\n```"
    return f"```json\n{json.dumps(value, ensure_ascii=False)}\n```"


def sections(schemas: dict[str, Schema]) -> str:
    """For a page that has all the schemas which these refer to."""
    return blocks(*(blocks(f"## {name}", _section(name, schemas)) for name in schemas))


def _section(name: str, schemas: dict[str, Schema]) -> str:
    if (base := name.removesuffix("Changes")) != name and base in schemas:
        return f"Any fields of [{base}](#{base.lower()}). Those that are left out stay as they are."
    schema = schemas[name]
    return blocks(schema.get("description", ""), fields(schema, "") or f"Type: {kind(schema, '')}.")
