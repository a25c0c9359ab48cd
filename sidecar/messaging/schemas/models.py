"""Registered schemas, and how a caller is refused."""

from dataclasses import dataclass

from sidecar.core.errors import SidecarError
from sidecar.core.formats.times import format_time
from sidecar.messaging.schemas.versions import Version, parse_version

KIND = "schema"
SCHEMA_BYTES = 128 * 1024


class SchemaExists(SidecarError):
    code = "schema_exists"
    status = 409
    detail = "This version is registered with a different schema, and a version never changes. Use a new one."


class SchemaIncompatible(SidecarError):
    """At `path`, the schema breaks the version of its major that it `conflicts_with`."""

    code = "schema_incompatible"
    status = 409


class SchemaViolation(SidecarError):
    """The data does not fit at `path`, a JSON Pointer. No value from it is quoted."""

    code = "schema_violation"
    status = 422


class UnknownSchemaVersion(SidecarError):
    """The type has schemas, but not this version."""

    code = "unknown_schema_version"
    status = 422


@dataclass(frozen=True, slots=True)
class Schema:
    type: str
    version: Version
    digest: str  # the same whatever the white space or key order
    created_ms: int
    document: bytes

    @classmethod
    def from_record(cls, name: str, text: str) -> "Schema":
        """As `put_schema.lua` writes it."""
        digest, created_ms, document = text.split(" ", 2)
        return cls(*parse_name(name), digest, int(created_ms), document.encode())

    @property
    def name(self) -> str:
        return record_name(self.type, self.version)

    def view(self) -> dict[str, object]:
        return summary(self.type, self.version, self.created_ms)


def name_prefix(schema_type: str) -> str:
    """Every release takes a name's first slash for the end of its type."""
    return schema_type.replace("/", "%2F") + "/"


def record_name(schema_type: str, version: Version) -> str:
    return name_prefix(schema_type) + version.text


def parse_name(name: str) -> tuple[str, Version]:
    schema_type, _, version = name.partition("/")
    return schema_type.replace("%2F", "/"), parse_version(version)


def summary(schema_type: str, version: Version, created_ms: int) -> dict[str, object]:
    return {"type": schema_type, "version": version.text, "created_at": format_time(created_ms)}


class Family:
    """The versions of one type, oldest first."""

    def __init__(self, schemas: list[Schema]) -> None:
        self.by_version = {it.version.text: it for it in sorted(schemas, key=lambda it: it.version)}
        # The newest of each major, lowest major first.
        self.heads = list({it.version.major: it for it in self.by_version.values()}.values())
        self.default = self.heads[0]
