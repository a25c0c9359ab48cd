"""/v1/schemas"""

from sidecar.api.openapi.operations import PAGING, Area, Operation, Parameter, made, ok
from sidecar.api.openapi.shapes import about, page, record, such_as
from sidecar.api.openapi.values import TIME, TYPE, matching
from sidecar.core.errors import NotFound
from sidecar.core.log.definitions import StaleDefinitions
from sidecar.messaging.schemas.models import SchemaExists, SchemaIncompatible

_EXAMPLE = {"type": "object", "properties": {"sources": {"type": "integer"}}, "required": ["sources"]}
_DOCUMENT = about({"type": ["object", "boolean"]}, "A JSON Schema for an event's `data`.")
_SUMMARY = record(type="research.done", version="1.0.0", created_at=TIME)
_LIST = ok(page("schemas", record(_SUMMARY, default=about(True, "Used when an event has no `schemaversion`."))))
_SEMVER = matching(r"(?:(?:0|[1-9][0-9]*)\.){2}(?:0|[1-9][0-9]*)(?:-[0-9A-Za-z.-]+)?", 64)
_ONE = "/v1/schemas/{type}/{version}"

AREA = Area(
    "schemas",
    "What the data of an event type must look like.",
    {
        "type": Parameter(TYPE, "The event type.", "research.done"),
        "version": Parameter(_SEMVER, "A semantic version, without `+build`.", "1.0.0"),
    },
    [
        Operation("GET /v1/schemas", "listSchemas", "List schemas", _LIST, query=PAGING),
        Operation(
            "GET /v1/schemas/{type}",
            "listSchemaVersions",
            "List a type's versions",
            _LIST,
            query=PAGING,
            errors=[NotFound],
        ),
        Operation(
            f"PUT {_ONE}",
            "putSchema",
            "Register a version, for good",
            made(_SUMMARY),
            note="Within a major version, a property may not become required, be removed or change its type.",
            body=_DOCUMENT,
            example=_EXAMPLE,
            errors=[SchemaExists, SchemaIncompatible, StaleDefinitions],
        ),
        Operation(
            f"GET {_ONE}",
            "getSchema",
            "Show a version",
            ok(record(_SUMMARY, schema=such_as(_DOCUMENT, _EXAMPLE))),
            errors=[NotFound],
        ),
    ],
)
