"""A short way to write JSON Schemas. Where a schema is expected, a plain value stands for its type, as an example."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

from msgspec import Struct

Schema = dict[str, Any]
# A schema, a model, an example, or a list of one of these for an array. Or, for what other features add to, a function
# that is given services and returns the schema.
Like = Schema | type[Struct] | str | bool | int | float | list[Any] | Callable[..., Schema]

# Values known today. Unlike `enum`, it does not make a generated client refuse tomorrow's.
KNOWN_VALUES = "x-extensible-enum"
NULL: Schema = {"type": "null"}

_TYPES = {str: "string", bool: "boolean", int: "integer", float: "number"}


@dataclass(frozen=True, eq=False)
class Component:
    """Stands in a `$ref`, as a model may, until the document is put together."""

    name: str
    schema: Schema


class Sometimes(NamedTuple):
    """A field of a reply that may be absent."""

    like: Like


def shape(like: Like) -> Schema:
    if isinstance(like, dict):
        return like
    if isinstance(like, list):
        return {"type": "array", "items": shape(like[0])}
    if callable(like):
        return {"$ref": like}
    return {"type": _TYPES[type(like)], "examples": [like]}


def named(name: str, like: Like) -> Schema:
    return {"$ref": Component(name, shape(like))}


def about(like: Like, description: str) -> Schema:
    return shape(like) | {"description": description}


def such_as(like: Like, example: object) -> Schema:
    return shape(like) | {"examples": [example]}


def maybe(like: Like) -> Schema:
    return {"anyOf": [shape(like), NULL]}


def unset(like: Like) -> Schema:
    """As `maybe`, but null in the example."""
    return such_as(maybe(like), None)


def word(*known: str) -> Schema:
    return {"type": "string", KNOWN_VALUES: list(map(str, known)), "examples": [str(known[0])]}


def by_name(like: Like, example_name: str) -> Schema:
    values = shape(like)
    return {"type": "object", "additionalProperties": values, "examples": [{example_name: example_of(values)}]}


def record(*bases: Schema, **own: Like | Sometimes) -> Schema:
    """An object in a reply, with the fields of its bases. It is open, because replies may gain fields."""
    properties: dict[str, Schema] = {}
    required: list[str] = []
    for base in map(_unnamed, bases):
        properties |= base["properties"]
        required += base["required"]
    for name, like in own.items():
        properties[name] = shape(like.like if isinstance(like, Sometimes) else like)
        required += [] if isinstance(like, Sometimes) or name in required else [name]
    return {"type": "object", "properties": properties, "required": required}


def page(plural: str, item: Like) -> Schema:
    return record(**{plural: [item]}, cursor=about(unset({"type": "string"}), "For the next page; null on the last."))


def _unnamed(schema: Schema) -> Schema:
    return schema["$ref"].schema if "$ref" in schema else schema


def example_of(schema: Schema, follow: Callable[[Schema], Schema] = _unnamed) -> object:
    """Put together from the examples of its parts. `follow` gives what a `$ref` stands for."""
    if "examples" in schema:
        return schema["examples"][0]
    if "$ref" in schema:
        return example_of(follow(schema), follow)
    if "anyOf" in schema:
        return example_of(schema["anyOf"][0], follow)
    if "items" in schema:
        return [example_of(schema["items"], follow)]
    return {name: example_of(schema["properties"][name], follow) for name in schema["required"]}
