"""The answers of the checking process. Only this module imports the validator library."""

import hashlib
import json
from collections import OrderedDict
from collections.abc import Iterable
from decimal import Decimal, InvalidOperation
from typing import Any

import jsonschema_rs

from sidecar.core.formats.names import shown
from sidecar.messaging.schemas.compatibility import find_break
from sidecar.messaging.schemas.protocol import Compare, Question, Validate, Verdict, Vet
from sidecar.messaging.schemas.references import References, pointer

CACHED_VALIDATORS = 128
_TEXT_CHARACTERS = 200
_LINEAR_TIME = jsonschema_rs.RegexOptions()
_PATTERN_ADVICE = "a pattern must match in linear time, so without look-around or back-references"

# Floats would round, and take 1e400 for infinity.
_decode = json.JSONDecoder(parse_float=Decimal).decode


class Judge:
    def __init__(self) -> None:
        self._validators: OrderedDict[str, jsonschema_rs.Validator] = OrderedDict()

    def answer(self, question: Question) -> Verdict:
        try:
            if isinstance(question, Validate):
                return self._validate(question)
            return _vet(question) if isinstance(question, Vet) else _compare(question)
        except InvalidOperation:
            return Verdict("a number's exponent is out of range")
        except RecursionError:
            return Verdict("its references lead too deep")
        except (ValueError, jsonschema_rs.ReferencingError) as error:
            return Verdict(_cut(str(error)))

    def _validate(self, question: Validate) -> Verdict:
        if question.digest not in self._validators:
            if question.schema is None:
                return Verdict(needs_schema=True)
            self._validators[question.digest] = _compile(_decode(question.schema.decode()))
            if len(self._validators) > CACHED_VALIDATORS:
                self._validators.popitem(last=False)
        self._validators.move_to_end(question.digest)
        validator, data = self._validators[question.digest], _decode(question.data.decode())
        try:
            if not validator.is_valid(data):  # quicker than `validate`, which explains each failing branch
                validator.validate(data)
        except jsonschema_rs.ValidationError as error:
            return Verdict(_cut(error.message), _path(error.instance_path))
        return Verdict()


def _compile(schema: Any) -> jsonschema_rs.Validator:
    # The mask keeps the data's values out of messages, which may end up in logs and dead letters.
    return jsonschema_rs.validator_for(
        schema, offline=True, pattern_options=_LINEAR_TIME, validate_formats=False, mask="the value"
    )


def _vet(question: Vet) -> Verdict:
    schema = json.loads(question.schema, parse_float=Decimal, object_pairs_hook=_without_repeats)
    if not isinstance(schema, dict | bool):
        return Verdict("it must be a JSON object, true or false")
    References(schema).check_expansion()
    try:
        _compile(schema)
    except jsonschema_rs.ValidationError as error:
        advice = f"; {_PATTERN_ADVICE}" if "regex" in error.message else ""
        return Verdict(_cut(error.message) + advice, _path(error.instance_path))
    return Verdict(digest=hashlib.sha256(_canonical(schema).encode()).hexdigest())


def _compare(question: Compare) -> Verdict:
    found = find_break(_decode(question.older.decode()), _decode(question.newer.decode()))
    return Verdict(found.change, _path(found.path)) if found else Verdict()


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    fields = {}
    for name, value in pairs:
        if name in fields:
            raise ValueError(f"an object has the key {shown(name)} twice")
        fields[name] = value
    return fields


def _canonical(value: Any) -> str:
    """One text for all ways to write a value."""
    if isinstance(value, dict):
        return "{" + ",".join(f"{json.dumps(name)}:{_canonical(value[name])}" for name in sorted(value)) + "}"
    if isinstance(value, list):
        return "[" + ",".join(map(_canonical, value)) + "]"
    if isinstance(value, bool) or not isinstance(value, int | Decimal):
        return json.dumps(value)
    mantissa, _, exponent = f"{Decimal(value):e}".partition("e")
    return f"{mantissa.rstrip('0').rstrip('.')}e{exponent}" if value else "0"


def _path(steps: Iterable[str | int]) -> str:
    return _cut(pointer(steps))


def _cut(text: str) -> str:
    return text if len(text) <= _TEXT_CHARACTERS else text[:_TEXT_CHARACTERS] + "..."
