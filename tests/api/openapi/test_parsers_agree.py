"""Where a schema is not made from a model, it says what the parser does."""

import json

import pytest
from msgspec import Raw

from sidecar.api.openapi.document import _References
from sidecar.api.openapi.values import FIELD_TYPES
from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.models import decode
from sidecar.messaging.events.models import ATTRIBUTES, NORMALISED, RESERVED, STAMPED, parse_event
from sidecar.messaging.queues.extensions import AckPart
from sidecar.messaging.queues.settings import Start, SubscriptionSettings, Url
from sidecar.work.state.writes import parse_delete, parse_patch, parse_put
from tests.api.openapi.contract import ASSEMBLY, DOCUMENT, misfits

SCHEMAS = DOCUMENT["components"]["schemas"]
TIME = "2030-01-31T09:30:00Z"
# The parsers forgive more than the schemas offer, such as stray spaces and numbers as text. None of that is here.
VALUES = [
    *(None, True, -1, 0, 0.0001, 9, 10, 300, 301, 10**12, 10**13, [], {}, ["s3://a"], ["a"], {"n": 1}, {"n": [1]}),
    *("", "..", "a b", "a.b", "a.*", "sidecar.a", "a\x00b", "x." * 127 + "xx", "x." * 128 + "x", "1m30s", "new", TIME),
    *("aGk=", "http://localhost/a", "00-4bf92f3577b34da6a3ce929d0e0e4736-00f067aa0ba902b7-01"),
]


def parses(parse, value):
    try:
        parse(value)
    except (ValueError, InvalidRequest):
        return False
    return True


def disagreements(schema, parse, values):
    return [value for value in values if parses(parse, value) == bool(misfits(value, schema))]


def from_json(parse, *arguments):
    return lambda value: parse(*arguments, Raw(json.dumps(value).encode()))


@pytest.mark.parametrize("kind", [*FIELD_TYPES, Start, Url], ids=lambda kind: kind.__name__)
def test_a_field_type_takes_what_its_schema_does(kind):
    assert disagreements(_References(ASSEMBLY).resolve(FIELD_TYPES.get(kind) or kind.schema), kind.parse, VALUES) == []


@pytest.mark.parametrize("name", [*ATTRIBUTES, *NORMALISED, *RESERVED, *STAMPED, "data", "own", "Own", "sidecarx"])
def test_an_events_attribute_takes_what_its_schema_does(name):
    # A null is dropped before its name is looked at.
    values = [it for it in [*VALUES, "1.0"] if it is not None or name in SCHEMAS["NewEvent"]["properties"]]
    events = [{"type": "a", name: value} for value in values]

    assert disagreements(SCHEMAS["NewEvent"], from_json(parse_event), events) == []


@pytest.mark.parametrize(
    ("name", "parse", "least"),
    [
        ("StatePut", parse_put, {"value": 1}),
        ("StatePatch", parse_patch, {"merge": {"m": 1}}),
        ("StateConditions", parse_delete, {}),
    ],
)
def test_a_state_write_takes_what_its_schema_does(name, parse, least):
    fields = {*SCHEMAS["StateWriteInAck"]["properties"]} - {"merge"}
    bodies = [least | {field: value} for field in fields for value in VALUES]

    assert disagreements(SCHEMAS[name], from_json(parse, "space", "key"), bodies) == []


def test_a_put_needs_a_value():
    assert disagreements(SCHEMAS["StatePut"], from_json(parse_put, "space", "key"), [{}, {"value": None}]) == []


def test_a_models_schema_has_its_limits_nulls_and_defaults():
    schema = SCHEMAS["SubscriptionSettings"]
    bodies = [{field: value} for field in [*schema["properties"], "unknown"] for value in VALUES]

    assert disagreements(schema, from_json(decode, SubscriptionSettings), bodies) == []
    assert schema["properties"]["backoff"]["x-default"] == {"initial": 1, "max": 300}


async def test_an_ack_has_a_field_for_each_part(sidecar):
    parts = {part.field for part in sidecar.daemon.services.all(AckPart)}

    assert set(SCHEMAS["Ack"]["properties"]) == parts
    assert set(SCHEMAS["AckInBatch"]["properties"]) == parts | {"id"}
