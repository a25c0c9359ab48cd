"""/v1/schemas"""

from typing import Annotated

import orjson

from sidecar.api.call import Answer, Call, created
from sidecar.api.openapi.shapes import about, page, record, such_as
from sidecar.api.openapi.values import TIME, TYPE, matching
from sidecar.api.operation import Operations, Requires, Tag, made, ok
from sidecar.api.params import Limit, NameCursor, Param, page_by_name
from sidecar.api.policy.rights import ANYONE, Duty
from sidecar.core.errors import InvalidRequest, NotFound
from sidecar.core.formats.documents import read_document
from sidecar.core.formats.patterns import check_own_type
from sidecar.core.log.definitions import StaleDefinitions
from sidecar.messaging.schemas.models import SchemaExists, SchemaIncompatible, parse_name, summary
from sidecar.messaging.schemas.service import SchemaService
from sidecar.messaging.schemas.versions import Version, parse_version

DEFINING = Duty("schemas", allows="Registering them")

_EXAMPLE = {"type": "object", "properties": {"sources": {"type": "integer"}}, "required": ["sources"]}
_DOCUMENT = about({"type": ["object", "boolean"], "additionalProperties": True}, "A JSON Schema for an event's `data`.")
_SUMMARY = record(type="research.done", version="1.0.0", created_at=TIME)
_LIST = ok(page("schemas", record(_SUMMARY, default=about(True, "Used when an event has no `schemaversion`."))))
_SEMVER = matching(r"(?:(?:0|[1-9][0-9]*)\.){2}(?:0|[1-9][0-9]*)(?:-[0-9A-Za-z.-]+)?", 64)
EventType = Annotated[str, Param(TYPE, "The event type.", "research.done", parse=check_own_type, noun="type")]
Semver = Annotated[
    Version, Param(_SEMVER, "A semantic version, without `+build`.", "1.0.0", parse=parse_version, noun="version")
]

operations = Operations(Tag("schemas", "What the data of an event type must look like."), gate=Requires.REDIS)


@operations("GET /v1/schemas", "listSchemas", _LIST, needs=ANYONE)
async def index(service: SchemaService, cursor: NameCursor, limit: Limit) -> object:
    """List schemas."""
    return await _page(service, None, cursor, limit)


@operations("GET /v1/schemas/{type}", "listSchemaVersions", _LIST, needs=ANYONE, errors=[NotFound])
async def versions(service: SchemaService, type: EventType, cursor: NameCursor, limit: Limit) -> object:
    """List a type's versions."""
    return await _page(service, type, cursor, limit)


async def _page(service: SchemaService, only_type: str | None, cursor: str, limit: int) -> object:
    try:
        after = parse_name(cursor) if cursor else None
    except ValueError:
        raise InvalidRequest("The query parameter 'cursor' is not a cursor from an earlier reply.") from None
    found, last = await service.page(only_type, after, limit)
    return page_by_name("schemas", [{**it.view(), "default": is_default} for it, is_default in found], last)


@operations(
    "PUT /v1/schemas/{type}/{version}",
    "putSchema",
    made(_SUMMARY),
    needs=DEFINING,
    gate=Requires.AFTER_CHECKS,
    body=_DOCUMENT,
    example=_EXAMPLE,
    errors=[SchemaExists, SchemaIncompatible, StaleDefinitions],
)
async def put(service: SchemaService, call: Call, type: EventType, version: Semver, body: bytes) -> Answer:
    """Register a version, for good.

    A version has up to 64 characters. The same schema again is a 200, however it is written. The dialect is 2020-12,
    unless `$schema` names draft 4, 6, 7 or 2019-09. No key may occur twice. Recursion must step into a property or an
    item, and the references that apply to one value may expand to 10,000 subschemas, 128 deep.

    It is compared with every other version of its major, from the lower to the higher. A property may not become
    required, be removed or change its type, even to a wider one. The comparison follows `properties`,
    `patternProperties`, `additionalProperties`, items, `$ref`, `allOf`, `anyOf` and `oneOf`; in a `path`, `*` is any
    item or other property. A property has the types of all alternatives that declare it, and each old alternative needs
    a new one that requires no more. Other constraints are not compared.

    Pre-releases count like any version, and 0.9.0 after 1.0.0 becomes the default. A sidecar that misses the news of a
    version learns of it on its next tick, or before it refuses an event.
    """
    # Elsewhere an empty body is {}. Here that slip could never be taken back.
    if not body.strip():
        raise InvalidRequest("The body must be the JSON Schema. Send {} for one that accepts anything.")
    result = await service.put(type, version, bytes(read_document(body)), call.receipt)
    return created(summary(type, version, result.created_ms), result.outcome == "created")


@operations(
    "GET /v1/schemas/{type}/{version}",
    "getSchema",
    ok(record(_SUMMARY, schema=such_as(_DOCUMENT, _EXAMPLE))),
    needs=ANYONE,
    errors=[NotFound],
)
async def show(service: SchemaService, type: EventType, version: Semver) -> object:
    """Show a version."""
    schema = await service.show(type, version)
    return {**schema.view(), "schema": orjson.Fragment(schema.document)}
