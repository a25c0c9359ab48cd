"""Decoding of request models, with errors that name the field."""

import re
from functools import cache
from types import UnionType
from typing import Annotated, Any, TypeVar, Union, get_args, get_origin

import msgspec
from msgspec import Raw

from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.counting import SMALL_BYTES, fields_within_limit, has_too_many_items, has_too_many_strings
from sidecar.core.formats.documents import NULL, as_object, is_array
from sidecar.core.formats.fields import Choice, Duration, Field
from sidecar.core.formats.limits import MEMBERS
from sidecar.core.formats.names import shown, unknown


class Model(msgspec.Struct, forbid_unknown_fields=True, kw_only=True):
    """What a caller may send."""


M = TypeVar("M", bound=Model)
# A list whose repeats are ignored, so that only its different names count against `MEMBERS`.
NameSet = Annotated[list[str], "may repeat"]

_COMPLAINT = re.compile(r"(?P<problem>.*?)(?: - at `\$(?P<path>[^`]*)`)?", re.DOTALL)
_LONGEST_COMPLAINT = 400


def decode(model: type[M], document: Raw) -> M:
    # A model that skips unknown fields may have any number of them.
    if len(document) > SMALL_BYTES and model.__struct_config__.forbid_unknown_fields:
        document = _check_members(model, document, "")
    try:
        decoded: M = _decoder(model).decode(document)
    except msgspec.DecodeError:
        # Rare, so nulls and explanations cost the usual request nothing.
        decoded = _decoder(model).decode(_checked(model, document, "", strict=True))
    return decoded


def decode_stored(model: type[M], text: str) -> M:
    """What `encode` wrote. Its durations are seconds, even those that a request would take for a Unix time."""
    return msgspec.json.decode(text, type=model, dec_hook=_stored_field)


def convert(model: type[M], values: object) -> M:
    """For settings and query strings, where numbers may arrive as text."""
    document = _checked(model, Raw(msgspec.json.encode(values)), "", strict=False)
    converted: M = _decoder(model, strict=False).decode(document)
    return converted


def encode(value: object) -> bytes:
    return msgspec.json.encode(value, enc_hook=lambda field: field.to_json())


def bare(annotation: Any) -> Any:
    """A field's type without its constraints and its `| None`."""
    return bare(get_args(annotation)[0]) if get_origin(annotation) in (Annotated, Union, UnionType) else annotation


def members(annotation: Any, names: list[str]) -> dict[str, Any] | None:
    """The types of a model's fields, or of a map's values under these names. None for any other type."""
    kind = bare(annotation)
    if get_origin(kind) is dict:
        return dict.fromkeys(names, get_args(kind)[1])
    if isinstance(kind, type) and issubclass(kind, Model):
        return dict(_field_types(kind))
    return None


@cache
def _field_types(model: type[Model]) -> dict[str, Any]:
    return {field.encode_name: field.type for field in msgspec.structs.fields(model)}


def _parse_field(kind: type[Field], value: object) -> Field:
    return kind.parse(value)


def _stored_field(kind: type[Field], value: Any) -> Field:
    return kind(value) if issubclass(kind, Duration) else kind.parse(value)


@cache
def _decoder(annotation: Any, strict: bool = True) -> msgspec.json.Decoder[Any]:
    return msgspec.json.Decoder(annotation, dec_hook=_parse_field, strict=strict)


def _check_members(annotation: Any, document: Raw, path: str) -> Raw:
    """Of each large list and map that decoding would read. A caller's own values stay unread, and may have any.

    Only the last value of a repeated name is counted. Decoding reads the others too, so large ones are taken out.
    """
    if len(document) <= SMALL_BYTES:
        return document
    kind = bare(annotation)
    if get_origin(kind) is list and is_array(document):
        if has_too_many_items(document) and (annotation != NameSet or has_too_many_strings(document)):
            raise _too_many(path)
        if members(item_kind := get_args(kind)[0], []) is not None:
            items = msgspec.json.decode(document, type=list[Raw])
            items = [_check_members(item_kind, item, f"{path}[{index}]") for index, item in enumerate(items)]
            if len(document) - sum(map(len, items)) > SMALL_BYTES:
                return Raw(msgspec.json.encode(items))
    elif members(kind, []) is not None and memoryview(document)[0] == ord("{"):
        if (fields := fields_within_limit(document)) is None:
            raise _too_many(path)
        known, stem = members(kind, list(fields)) or {}, path and f"{path}."
        kept = {str(name): _check_members(known.get(name), value, stem + name) for name, value in fields.items()}
        if len(document) - sum(map(len, kept.values())) > SMALL_BYTES:
            return Raw(msgspec.json.encode(kept))
    return document


def _too_many(path: str) -> InvalidRequest:
    what = shown(path) if path else "The body"
    return InvalidRequest(f"{what} has over {MEMBERS} items, which is more than any list or map here may have.")


def _checked(annotation: Any, document: Raw, path: str, strict: bool) -> Raw:
    """The document without its nulls. It is checked from the inside out, so that an error has its whole path."""
    if members(annotation, []) is not None:
        fields = as_object(document, shown(path) if path else "The body")
        known, stem, kept = members(annotation, list(fields)) or {}, path and f"{path}.", {}
        for name, value in fields.items():
            if name not in known:
                raise InvalidRequest(unknown("field", stem + name, (stem + option for option in known)))
            if value != NULL or get_origin(bare(annotation)) is dict:  # a map has no defaults
                kept[name] = _checked(known[name], value, stem + name, strict)
        document = Raw(msgspec.json.encode(kept))
    try:
        _decoder(annotation, strict).decode(document)
    except msgspec.DecodeError as error:
        raise InvalidRequest(_explain(bare(annotation), path, str(error))) from None
    return document


def _explain(kind: Any, path: str, complaint: str) -> str:
    parts = _COMPLAINT.fullmatch(complaint)
    assert parts
    problem, path = parts["problem"][:_LONGEST_COMPLAINT].replace("`", "'"), path + (parts["path"] or "")
    if isinstance(kind, type) and issubclass(kind, Choice):
        problem = kind.expectation()
    return f"{shown(path)}: {problem[0].lower()}{problem[1:]}." if path else f"{problem}."
