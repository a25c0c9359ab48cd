"""Schemas of the values that requests and replies share, with the limits that their parsers have."""

from sidecar.api.openapi.shapes import Like, Schema, Sometimes, about, named, record, shape, such_as
from sidecar.core.formats import durations, fields
from sidecar.core.formats.limits import BATCH_ITEMS, NAME_BYTES, REFERENCE_BYTES, WAIT_SECONDS
from sidecar.core.formats.patterns import PATTERN_GRAMMAR, PLAIN_TYPE_GRAMMAR, SYSTEM_PREFIX, TYPE_GRAMMAR
from sidecar.core.formats.uris import URI_BYTES, URI_GRAMMAR


def matching(grammar: str, longest: int | None = None) -> Schema:
    return {"type": "string", "pattern": f"^(?:{grammar})$"} | ({"maxLength": longest} if longest else {})


def between(least: float, most: float, kind: str = "integer") -> Schema:
    return {"type": kind, "minimum": least, "maximum": most}


def one_of(choices: type[fields.Choice]) -> Schema:
    return {"type": "string", "enum": list(map(str, choices))}


def batch(item: Like) -> Schema:
    return shape([item]) | {"maxItems": BATCH_ITEMS}


def _duration(name: str, least: float, most: float, limits: str) -> Schema:
    either = [between(least, most, "number"), matching(durations.GRAMMAR, durations.LONGEST_TEXT)]
    return named(
        name, about({"anyOf": either}, f"Seconds, or text such as 500ms, 30s, 1h30m or 7d; {limits}. No Unix time.")
    )


TEXT: Schema = {"type": "string"}
FLAG: Schema = {"type": "boolean"}
BYTES: Schema = {"type": "string", "format": "binary"}
JSON: Schema = {"description": "Any JSON. It comes back exactly as it was sent."}
_A_TIME = {"type": "string", "format": "date-time", "examples": ["2030-01-31T09:30:00.000Z"]}
TIME = named("Time", about(_A_TIME, "RFC 3339. Replies give UTC."))
UNIX_TIME = about(
    {"anyOf": [{"type": "number", "minimum": least, "exclusiveMaximum": 10 * least} for least in (10**9, 10**12)]},
    "Seconds or milliseconds since 1970.",
)
_A_NAME = matching(r"[^\x00-\x1f\x7f-\x9f]+", NAME_BYTES) | {"not": {"enum": [".", ".."]}}
NAME = named("Name", about(_A_NAME, f"1 to {NAME_BYTES} bytes of UTF-8 without control characters. Case counts."))
REFERENCE = about(_A_NAME | {"maxLength": REFERENCE_BYTES}, f"As a name, but of up to {REFERENCE_BYTES} bytes.")
_NOT_THE_SYSTEMS = {"not": {"pattern": "^" + SYSTEM_PREFIX.replace(".", r"\.")}}
TYPE = named(
    "EventType",
    about(
        matching(TYPE_GRAMMAR.pattern, NAME_BYTES) | _NOT_THE_SYSTEMS,
        f"Tokens joined by dots. Types under `{SYSTEM_PREFIX}` are the system's own.",
    ),
)
PLAIN_TYPE = about(matching(PLAIN_TYPE_GRAMMAR.pattern, NAME_BYTES) | _NOT_THE_SYSTEMS, "A plain event type.")
PATTERN = named(
    "Pattern",
    about(matching(PATTERN_GRAMMAR.pattern, NAME_BYTES), "A type in which `*` is one token, and a last `>` the rest."),
)
DURATION = _duration("Duration", 0, durations.LONGEST, "at most 100 years")
TIMEOUT = _duration("Timeout", 0.001, durations.LONGEST, "from 1ms to 100 years")
WAIT = _duration("Wait", 0, WAIT_SECONDS, f"at most {WAIT_SECONDS} s")
PRIORITY = named("Priority", about(between(0, 9), "9 goes first, and 0 last."))
URIS = about(
    batch(matching(URI_GRAMMAR.pattern, URI_BYTES)), "The `uri`s of uploads, or any others, which pass through."
)
TRACEPARENT = matching("[0-9a-f]{2}-[0-9a-f]{32}-[0-9a-f]{16}-[0-9a-f]{2}")
SHA = matching("[0-9a-f]{64}")

# A feature's own `Field` has a `schema`.
FIELD_TYPES: dict[type, Schema] = {
    fields.Duration: DURATION,
    fields.Timeout: TIMEOUT,
    fields.Wait: WAIT,
    fields.Amount: between(fields.Amount.smallest, fields.LARGEST_AMOUNT, "number"),
    fields.PositiveAmount: between(fields.PositiveAmount.smallest, fields.LARGEST_AMOUNT, "number"),
    fields.Priority: PRIORITY,
    fields.Name: NAME,
    fields.Pattern: PATTERN,
    fields.OwnType: PLAIN_TYPE,
}

# What only the sidecar can make up. These stand for it in examples.
A_DELIVERY = "5f0c9a7be1d24c3f8a6b0e9d7c214f55"
A_TOKEN = "9b1e6c0d4a7f42e8b3c5d2a1f0e98765"
A_HASH = "2cf24dba5fb0a30e26e83b2ac5b9e29e1b161e5c1fa7425e73043362938b9824"

FENCE = named("Fence", about(1798170000000001, "Only grows, and stays below 2^53.") | {"format": "int64"})
SEQUENCE = about("0000000000000042", "The position in the log.")
DELETED = record(deleted=True)
LINK = named(
    "ArtifactLink",
    record(uri=f"artifact://{A_HASH}", url=Sometimes(about(TEXT, "A path with a token, good at any sidecar."))),
)

PROBLEM = named(
    "Problem",
    about(
        record(
            type=Sometimes("about:blank"),
            title=Sometimes("Bad Request"),
            status=400,
            code=about("invalid_request", "What to branch on. A code never changes, and there may be new ones."),
            detail=about("An event needs a 'type', such as 'research.done'.", "Tells a person what to do."),
            index=Sometimes(about(0, "Which item of a batch it is about.")),
        )
        | {"additionalProperties": True},
        "RFC 9457. Some codes add fields, such as `holders` with `lease_held` and `right` with `forbidden`.",
    ),
)


def payload(example: object) -> Schema:
    return such_as(JSON, example)
