"""/v1/events"""

from sidecar.api.openapi.operations import PAGING, RESUMING, TRACING, Area, Operation, Parameter, Reply, name, wait
from sidecar.api.openapi.shapes import Schema, Sometimes, about, maybe, named, record, shape
from sidecar.api.openapi.values import (
    DURATION,
    JSON,
    NAME,
    PATTERN,
    PRIORITY,
    SEQUENCE,
    TEXT,
    TIME,
    TRACEPARENT,
    TYPE,
    URIS,
    batch,
    matching,
    payload,
)
from sidecar.core.formats.patterns import MOST_PATTERNS
from sidecar.core.log.definitions import StaleDefinitions
from sidecar.messaging.artifacts.models import UnknownArtifact
from sidecar.messaging.events.models import ATTRIBUTES, EXTENSION_NAME, NORMALISED, RESERVED, STAMPED
from sidecar.messaging.queues.models import BacklogFull
from sidecar.messaging.schemas.models import SchemaViolation, UnknownSchemaVersion

# The parser's tables say which attributes there are. Those that are not listed here are names.
_KINDS: dict[str, Schema] = {
    "type": TYPE,
    "specversion": {"type": "string", "enum": ["1.0"]},
    "dataschema": TEXT,
    "data_base64": matching("(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"),
    "clock": TEXT,
    "traceparent": TRACEPARENT,
    "time": TIME,
    "priority": PRIORITY,
    "notbefore": {"anyOf": [TIME, DURATION]},
    "artifacts": URIS,
}
_UNDERSTOOD = {attribute: _KINDS.get(attribute, NAME) for attribute in ATTRIBUTES | NORMALISED}
_EXTENSION = {"type": ["string", "number", "boolean", "null"]}

NEW_EVENT = named(
    "NewEvent",
    {
        "description": "A CloudEvent, with `data` or `data_base64`. Its identity is its `source`, `type` and `id`.",
        "type": "object",
        "properties": {attribute: maybe(kind) for attribute, kind in _UNDERSTOOD.items()}
        | {"type": TYPE, "data": JSON}
        | {attribute: {"description": "Ignored: the sidecar sets it."} for attribute in STAMPED},
        "required": ["type"],
        "propertyNames": matching(f"{EXTENSION_NAME.pattern}|data_base64")
        | {"not": {"pattern": f"^(?:(?:{'|'.join(RESERVED)})$|sidecar)"}},
        "additionalProperties": _EXTENSION,
    },
)
EVENT = named(
    "Event",
    record(
        record(**{it: Sometimes(TIME if it == "notbefore" else kind) for it, kind in _UNDERSTOOD.items()}),
        specversion="1.0",
        id="q-17",
        source="researcher",
        type="research.done",
        time=TIME,
        agent="researcher",
        sequence=SEQUENCE,
        data=Sometimes(payload({"sources": 12})),
    )
    | {"additionalProperties": True},
)
# What publishing can be refused with, in an ack too.
REFUSALS = (UnknownArtifact, SchemaViolation, UnknownSchemaVersion, StaleDefinitions)

_RECEIPT = named("Receipt", record(id="q-17", sequence=SEQUENCE, duplicate=False))
_BINARY_MODE = {
    "ce-type": Parameter(TYPE, "Selects binary mode: each attribute is a `ce-` header, and the body is the data."),
    "ce-id": name("The `id`, in binary mode."),
}

AREA = Area(
    "events",
    "The durable log of CloudEvents.",
    {},
    [
        Operation(
            "POST /v1/events",
            "publish",
            "Publish an event or a batch",
            {202: Reply("In the log and in the matching queues.", {"anyOf": [_RECEIPT, record(events=[_RECEIPT])]})},
            note="A batch is checked whole and logged in order. In binary mode the body may be of any media type.",
            headers={
                "Idempotency-Key": name("The default `id`; in a batch, with `-0`, `-1`..."),
                **TRACING,
                **_BINARY_MODE,
            },
            body={"anyOf": [NEW_EVENT, batch(NEW_EVENT)]},
            example={"type": "research.done", "id": "q-17", "run": "r1", "data": {"sources": 12}},
            more_examples={"batch": [{"type": "page.found", "priority": 9}, {"type": "page.due", "notbefore": "10m"}]},
            errors=[*REFUSALS, BacklogFull],
        ),
        Operation(
            "GET /v1/events",
            "readEvents",
            "Read or follow the log, claiming nothing",
            {
                200: Reply(
                    "Oldest first.", record(events=[EVENT], cursor=about("42", "Never null.")), {"message": EVENT}
                )
            },
            note="With `Accept: text/event-stream` it follows the log.",
            query={
                "types": Parameter(
                    shape([PATTERN]) | {"maxItems": MOST_PATTERNS},
                    "Repeated, or with commas; `>` by default.",
                    ["research.>"],
                ),
                "run": name("Only this run's.", "r1"),
                "after": Parameter(
                    matching("now|[0-9]{1,16}"), "A cursor, or `now`. By default, the oldest event.", "0"
                ),
                **PAGING,
                **wait("there is an event"),
            },
            headers=RESUMING,
        ),
    ],
)
