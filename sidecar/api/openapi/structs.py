"""Schemas from the msgspec models themselves.

msgspec cannot write a default that is a `Field`, and does not know that null selects a default. So it is given a twin
of each model, with the same fields and constraints, which says both in its own terms.
"""

from collections.abc import Iterable
from functools import cache, reduce
from operator import or_
from types import UnionType
from typing import Annotated, Any, Literal, Union, get_args, get_origin

import msgspec
from msgspec import NODEFAULT, UNSET, Meta, Raw, Struct
from msgspec.structs import FieldInfo

from sidecar.api.openapi.shapes import Schema, maybe
from sidecar.api.openapi.values import FIELD_TYPES, JSON, URIS, batch, between
from sidecar.core.formats.fields import Choice
from sidecar.core.formats.models import Model, encode
from sidecar.work.runs.models import RunRequest
from sidecar.work.state.writes import LARGEST_STEP, Patch, Put

REFERENCE = "#/components/schemas/{name}"

# Features name their models without regard to each other.
_PREFIXES = {
    "audit": "Audit",
    "budgets": "Budget",
    "leases": "Lease",
    "metrics": "Signal",
    "once": "Once",
    "recovery": "Recovery",
    "state": "State",
}


def _by_field(operand: Schema, description: str) -> Schema:
    return maybe({"type": "object", "additionalProperties": operand}) | {"description": description}


# Fields that a model keeps as raw JSON, and that are checked later. msgspec cannot carry a `named` schema here.
RAW_FIELDS: dict[tuple[type[Model], str], Schema] = {
    (RunRequest, "artifacts"): maybe(URIS),
    (Patch, "merge"): _by_field({}, "Fields to set."),
    (Patch, "incr"): _by_field(between(-LARGEST_STEP, LARGEST_STEP, "number"), "Numbers to add to fields."),
    (Patch, "add"): _by_field(batch({}), "Members to add to fields that are sets."),
    (Patch, "remove"): _by_field(batch({}), "Members to remove from fields that are sets."),
}
# To its model, a null value and none are the same, so the parser asks for it.
_ALSO_REQUIRED = {(Put, "value")}


def name_of(model: type[Struct]) -> str:
    prefix = _PREFIXES.get(model.__module__.split(".")[2], "")
    return prefix + model.__name__.removeprefix(prefix)


def components_of(models: Iterable[type[Struct]]) -> dict[str, Schema]:
    twins = [_twin(model) for model in models]
    return msgspec.json.schema_components(twins, schema_hook=FIELD_TYPES.__getitem__, ref_template=REFERENCE)[1]


@cache
def _twin(model: type[Struct]) -> type[Struct]:
    fields, is_request = msgspec.structs.fields(model), issubclass(model, Model)
    return msgspec.defstruct(
        name_of(model),
        [_request_field(model, it) if is_request else (it.name, _with_twins(it.type)) for it in fields],
        rename={it.name: it.encode_name for it in fields},
        kw_only=True,
        forbid_unknown_fields=is_request,
    )


def _request_field(model: type[Struct], field: FieldInfo) -> tuple[str, Any, Any]:
    is_required = field.required or (model, field.name) in _ALSO_REQUIRED
    kind, extra = _with_twins(field.type), {}
    if kind is Raw:
        extra = next((RAW_FIELDS[base, field.name] for base in model.__mro__ if (base, field.name) in RAW_FIELDS), JSON)
    elif not is_required:
        kind = kind | None
        default = field.default if field.default_factory is NODEFAULT else field.default_factory()
        extra = {} if default is None else {"default": msgspec.json.decode(encode(default))}
    return field.name, Annotated[kind, Meta(extra_json_schema=extra)], NODEFAULT if is_required else UNSET


def _with_twins(kind: Any) -> Any:
    origin, arguments = get_origin(kind), get_args(kind)
    if origin is Annotated:
        return Annotated[_with_twins(arguments[0]), *arguments[1:]]
    if origin in (Union, UnionType):
        return reduce(or_, map(_with_twins, arguments))
    if origin in (list, dict):
        return origin[tuple(map(_with_twins, arguments))]
    if isinstance(kind, type) and issubclass(kind, Choice):
        return Annotated[Literal[*map(str, kind)], Meta(extra_json_schema={"type": "string"})]
    return _twin(kind) if isinstance(kind, type) and issubclass(kind, Struct) else kind
