"""Schemas from the msgspec models themselves.

msgspec cannot write a default that is a `Field`, and does not know that null selects a default. So it is given a twin
of each model, with the same fields and constraints, which says both in its own terms.
"""

import inspect
from collections.abc import Iterable, Mapping
from functools import reduce
from operator import or_
from pathlib import Path
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec
from msgspec import NODEFAULT, UNSET, Meta, Raw, Struct
from msgspec.structs import FieldInfo

from sidecar.api.openapi.field_docs import field_docs
from sidecar.api.openapi.shapes import Schema
from sidecar.api.openapi.values import FIELD_TYPES, JSON, TEXT
from sidecar.core.formats.fields import Choice
from sidecar.core.formats.models import Model, bare, encode

REFERENCE = "#/components/schemas/{name}"


class Twins:
    def __init__(self, prefixes: Mapping[Path, str]) -> None:
        """`prefixes` has each feature's `model_prefix`, by its folder."""
        self._prefixes = prefixes
        self._made: dict[type[Struct], type[Struct]] = {}

    def name_of(self, model: type[Struct]) -> str:
        prefix = self._prefixes.get(Path(inspect.getfile(model)).parent, "")
        return prefix + model.__name__.removeprefix(prefix)

    def components_of(self, models: Iterable[type[Struct]]) -> dict[str, Schema]:
        twins = [self._twin(model) for model in models]
        return msgspec.json.schema_components(twins, schema_hook=_schema_of_field, ref_template=REFERENCE)[1]

    def _twin(self, model: type[Struct]) -> type[Struct]:
        if model not in self._made:
            fields, is_request = msgspec.structs.fields(model), issubclass(model, Model)
            self._made[model] = msgspec.defstruct(
                self.name_of(model),
                [self._request_field(model, it) if is_request else (it.name, self._within(it.type)) for it in fields],
                rename={it.name: it.encode_name for it in fields},
                kw_only=True,
                forbid_unknown_fields=is_request,
            )
        return self._made[model]

    def _request_field(self, model: type[Struct], field: FieldInfo) -> tuple[str, Any, Any]:
        is_required = field.required or field.name in getattr(model, "also_required", ())
        kind, extra = self._within(field.type), {}
        if kind is Raw:
            extra = JSON
        elif not is_required and bare(kind) is not Raw:  # an annotated Raw has its schema, nulls and all
            kind = kind | None
            default = field.default if field.default_factory is NODEFAULT else field.default_factory()
            extra = {} if default is None else _default(encode(default))
        if meaning := field_docs(model).get(field.name):
            extra = extra | {"description": f"{meaning} {extra.get('description', '')}".strip()}
        return field.name, Annotated[kind, Meta(extra_json_schema=extra)], NODEFAULT if is_required else UNSET

    def _within(self, kind: Any) -> Any:
        """The type, with twins in place of its models."""
        origin, arguments = get_origin(kind), get_args(kind)
        if origin is Annotated:
            return Annotated[self._within(arguments[0]), *arguments[1:]]
        if origin in (Union, UnionType):
            return reduce(or_, map(self._within, arguments))
        if origin in (list, dict):
            return origin[tuple(map(self._within, arguments))]
        if isinstance(kind, type) and issubclass(kind, Choice):
            return Annotated[Literal[*map(str, kind)], Meta(extra_json_schema={"type": "string"})]
        return self._twin(kind) if isinstance(kind, type) and issubclass(kind, Struct) else kind


def _default(value: bytes) -> Schema:
    # Not `default`: generators would make the field required, or leave out a whole operation if it is an object.
    return {"x-default": msgspec.json.decode(value), "description": f"Default: `{value.decode()}`."}


def _schema_of_field(kind: Any) -> Schema:
    return FIELD_TYPES.get(kind) or getattr(kind, "schema", TEXT)  # a field of the settings needs none
