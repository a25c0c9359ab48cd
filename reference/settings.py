"""The settings, with the fields of their tables."""

from pydantic import ByteSize
from pydantic.fields import FieldInfo

from reference.markdown import blocks, code, table
from reference.objects import kind, sections
from sidecar.api.assembly import Assembly
from sidecar.api.openapi.document import schemas_of
from sidecar.api.openapi.field_docs import field_docs
from sidecar.core.formats.durations import describe_duration
from sidecar.core.settings import Settings
from sidecar.features import TABLES

_INTRO = "[Configuration](../guides/configuration.md) says how to give these."
_TABLES = (
    "Each table has entries by name: `[TABLE.NAME]` in the file, or `SIDECAR_TABLE__NAME__FIELD` in the environment. "
    "`SIDECAR_POLICIES` has [the rights](rights.md)."
)


def settings_page(assembly: Assembly) -> str:
    docs = field_docs(Settings)
    rows = ((_variable(name), _default(it), docs.get(name, "")) for name, it in Settings.model_fields.items())
    tables = {name: model for name, model in TABLES.items() if name != "policies"}
    entries, schemas = schemas_of(assembly, list(tables.values()))
    listed = (f"- {_variable(name)}: {kind(entry, '')}" for name, entry in zip(tables, entries, strict=True))
    settings = table(("Variable", "Default", "Meaning"), rows)
    return blocks("# Settings", _INTRO, settings, "## Tables", _TABLES, "\n".join(listed), sections(schemas))


def _variable(name: str) -> str:
    return code(f"SIDECAR_{name.upper()}")


def _default(field: FieldInfo) -> str:
    if field.default is None or field.default == []:
        return ""
    if isinstance(field.default, ByteSize):
        return code(field.default.human_readable().replace(".0", ""))
    if any("_at_least" in repr(it) for it in field.metadata):
        return code(describe_duration(field.default))
    return code(str(field.default).lower())
