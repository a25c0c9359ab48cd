"""Decoding of request models, with errors that name the field."""

import re
from functools import cache
from typing import Any, TypeVar, get_args

import msgspec
from msgspec import Raw

from sidecar.errors import InvalidRequest
from sidecar.formats.documents import NULL, as_object
from sidecar.formats.fields import Choice, Field
from sidecar.formats.names import unknown


class Model(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """What a caller may send."""


M = TypeVar("M", bound=Model)

_COMPLAINT = re.compile(r"(?P<problem>.*?)(?: - at `\$\.?(?P<path>[^`]*)`)?", re.DOTALL)
_LONGEST_COMPLAINT = 300


def decode(model: type[M], document: Raw) -> M:
    try:
        decoded: M = _decoder(model).decode(document)
    except msgspec.DecodeError:
        # Rare, so nulls and explanations cost the usual request nothing.
        return _decode_carefully(model, document)
    return decoded


def convert(model: type[M], values: object) -> M:
    """For settings, where numbers may arrive as text."""
    return _decode_carefully(model, Raw(msgspec.json.encode(values)), strict=False)


def encode(model: Model) -> bytes:
    return msgspec.json.encode(model, enc_hook=lambda field: field.to_json())


def nested_models(model: type[Model]) -> dict[str, type[Model] | None]:
    """Each field's name, with its own model if it has one."""
    return {field.encode_name: _subclass_in(field.type, Model) for field in msgspec.structs.fields(model)}


def _subclass_in(annotation: Any, base: type) -> Any:
    options = (annotation, *get_args(annotation))
    return next((option for option in options if isinstance(option, type) and issubclass(option, base)), None)


def _parse_field(kind: type[Field], value: object) -> Field:
    return kind.parse(value)


@cache
def _decoder(model: type[Model], strict: bool = True) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(model, dec_hook=_parse_field, strict=strict)


def _decode_carefully(model: type[M], document: Raw, strict: bool = True) -> M:
    try:
        decoded: M = _decoder(model, strict).decode(_without_nulls(model, document, ""))
    except msgspec.DecodeError as error:
        raise InvalidRequest(_explain(model, str(error))) from None
    return decoded


def _without_nulls(model: type[Model], document: Raw, path: str) -> Raw:
    known = nested_models(model)
    kept = {}
    for name, value in as_object(document, f"'{path[:-1]}'" if path else "The body").items():
        if name not in known:
            raise InvalidRequest(unknown("field", path + name, (path + option for option in known)))
        if value != NULL:
            nested = known[name]
            kept[name] = _without_nulls(nested, value, f"{path}{name}.") if nested else value
    return Raw(msgspec.json.encode(kept))


def _explain(model: type[Model], complaint: str) -> str:
    parts = _COMPLAINT.fullmatch(complaint)
    assert parts
    problem, path = parts["problem"][:_LONGEST_COMPLAINT].replace("`", "'"), parts["path"]
    for field in msgspec.structs.fields(model):
        if field.encode_name == path and (choices := _subclass_in(field.type, Choice)):
            problem = f"must be one of {', '.join(choices)}"
    return f"'{path}': {problem[0].lower()}{problem[1:]}." if path else f"{problem}."
