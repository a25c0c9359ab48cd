"""Events in the OpenAPI document."""

from sidecar.api.openapi.shapes import Schema, Sometimes, about, maybe, named, record
from sidecar.api.openapi.values import (
    DURATION,
    JSON,
    NAME,
    PRIORITY,
    REFERENCE,
    SEQUENCE,
    TEXT,
    TIME,
    TRACEPARENT,
    TYPE,
    UNIX_TIME,
    URIS,
    matching,
    payload,
)
from sidecar.messaging.events.models import ATTRIBUTES, EXTENSION_NAME, NORMALISED, RESERVED, STAMPED

# The parser's tables say which attributes there are. Those that are not listed here are names.
_KINDS: dict[str, Schema] = {
    "type": TYPE,
    "source": REFERENCE,
    "subject": REFERENCE,
    "tenant": {"type": ["string", "number", "boolean"]},
    "specversion": {"type": "string", "enum": ["1.0"]},
    "dataschema": TEXT,
    "data_base64": matching("(?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?"),
    "clock": TEXT,
    "traceparent": TRACEPARENT,
    "time": TIME,
    "priority": PRIORITY,
    "notbefore": {"anyOf": [TIME, DURATION, UNIX_TIME]},
    "artifacts": URIS,
}
_UNDERSTOOD = {attribute: _KINDS.get(attribute, NAME) for attribute in ATTRIBUTES | NORMALISED}
_MEANINGS = {
    "id": "By default the `Idempotency-Key`, or else fresh.",
    "source": "By default the agent's name, percent-encoded if that is no URI reference.",
    "subject": "What it is about.",
    "run": "Groups events. No such run need exist.",
    "cause": "The id of the event that led to this one.",
    "schemaversion": "The schema that `data` must fit.",
    "traceparent": "By default the request's header. With traces on, it comes to name the event's own span.",
    "time": "By default now.",
    "priority": "By default 5. Emitted events do not inherit it.",
    "notbefore": "It is not dispatched before this time, or this long from now.",
}
_EXTENSION = {"type": ["string", "number", "boolean", "null"]}

NEW_EVENT = named(
    "NewEvent",
    {
        "description": "A CloudEvent, with `data` or `data_base64`. Only `type` is required. Its identity is its "
        "`source`, `type` and `id`. An attribute of your own has a name of lower-case letters and digits, and holds "
        "text, a number or a boolean. `expires`, `replyto`, `parent` and names that begin with `sidecar` are a 400.",
        "type": "object",
        "properties": {attribute: maybe(kind) for attribute, kind in _UNDERSTOOD.items()}
        | {attribute: about(maybe(_UNDERSTOOD[attribute]), meaning) for attribute, meaning in _MEANINGS.items()}
        | {"type": TYPE, "data": JSON}
        | {attribute: {"description": "Ignored: the sidecar sets it."} for attribute in STAMPED},
        "required": ["type"],
        "propertyNames": matching(f"{EXTENSION_NAME.pattern}|data_base64")
        | {"not": {"pattern": f"^(?:(?:{'|'.join(RESERVED)})$|sidecar)"}},
        # Not `additionalProperties` alone, which TypeScript would apply to `data` too.
        "patternProperties": {f"^(?!(?:{'|'.join([*_UNDERSTOOD, *STAMPED, 'data'])})$)": _EXTENSION},
        "additionalProperties": True,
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
