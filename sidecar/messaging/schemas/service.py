"""Registering schemas, and holding data to them."""

import asyncio
import hashlib

import msgspec
from msgspec import Struct

from sidecar.core.errors import InvalidRequest, NotFound, SidecarError, TooLarge
from sidecar.core.formats.documents import read_document
from sidecar.core.formats.names import shown
from sidecar.core.kernel import Kernel
from sidecar.core.log.definitions import StaleDefinitions
from sidecar.core.redis.script_protocol import Script
from sidecar.core.tasks.ticker import Tick
from sidecar.messaging.events.models import Event
from sidecar.messaging.schemas.catalog import Catalog
from sidecar.messaging.schemas.checker import Checker
from sidecar.messaging.schemas.models import (
    KIND,
    SCHEMA_BYTES,
    Schema,
    SchemaIncompatible,
    SchemaViolation,
    UnknownSchemaVersion,
    name_prefix,
    record_name,
)
from sidecar.messaging.schemas.protocol import Compare, Validate, Verdict, Vet
from sidecar.messaging.schemas.versions import Version

_ROUNDS = 50
_NOT_JSON = Verdict("it is binary (data_base64), and a schema takes only JSON")


class Registered(Struct):
    outcome: str
    created_ms: int = 0


_PUT = Script("put_schema", Registered)


class SchemaService:
    def __init__(self, kernel: Kernel) -> None:
        self.checker = Checker(kernel.background)
        self._kernel = kernel
        self._catalog = Catalog(kernel)
        # One at a time, since a batch's signals carry the schemas whole and must fit a NATS message.
        self._registering = asyncio.Lock()

    async def put(self, schema_type: str, version: Version, body: bytes, receipt: str | None = None) -> Registered:
        document = msgspec.json.format(body, indent=-1)
        if len(document) > SCHEMA_BYTES:
            raise TooLarge(f"The schema is {len(document)} bytes, over the size limit of {SCHEMA_BYTES} (128 KiB).")
        schema = Schema(schema_type, version, await self.vet(document), 0, document)
        await self._kernel.gate.require_open()
        async with self._registering:
            result = await self._register(schema, receipt)
        await self._kernel.copies.copy_now(KIND, schema.name)
        return result

    async def vet(self, document: bytes, what: str = "The schema") -> str:
        """Refuses a schema that data could not be held to. Returns its digest."""
        verdict = await self.checker.ask(Vet(document))
        if verdict.objection:
            raise InvalidRequest(f"{what} is not valid{_because(verdict)}")
        return verdict.digest

    async def _register(self, schema: Schema, receipt: str | None) -> Registered:
        compared: dict[str, bool] = {}
        args = {
            "name": schema.name,
            "type": schema.type,
            "version": schema.version.text,
            "digest": schema.digest,
            "document": schema.document.decode(),
            "major": f"{name_prefix(schema.type)}{schema.version.major}.",
            "compared": compared,
        }
        for _round in range(_ROUNDS):
            await self._catalog.refresh()
            known = self._versions(schema.type)
            if schema.version.text not in known:
                for other in known.values():
                    if other.version.major == schema.version.major and other.name not in compared:
                        await self._require_compatible(schema, other)
                        compared[other.name] = True
            result = await self._kernel.scripts.call(_PUT, args, receipt)
            if result.outcome != "overtaken":
                return result
        raise StaleDefinitions

    async def _require_compatible(self, schema: Schema, other: Schema) -> None:
        older, newer = sorted((schema, other), key=lambda it: it.version)
        verdict = await self.checker.ask(Compare(older.document, newer.document))
        if verdict.objection:
            raise SchemaIncompatible(
                f"From {older.version.text} to {newer.version.text}{_because(verdict)} Register it as a new major.",
                path=verdict.path,
                conflicts_with=other.version.text,
            )

    async def show(self, schema_type: str, version: Version) -> Schema:
        await self._catalog.refresh()
        if schema := self._versions(schema_type).get(version.text):
            return schema
        raise NotFound(f"There is no schema {shown(record_name(schema_type, version))}; register it with a PUT.")

    async def page(
        self, only_type: str | None, after: tuple[str, Version] | None, limit: int
    ) -> tuple[list[tuple[Schema, bool]], str | None]:
        """By type and version, each with whether it is its type's default; and the name to go on after."""
        await self._catalog.refresh()
        found = [
            (schema, schema is family.default)
            for schema_type, family in sorted(self._catalog.families.items())
            if only_type in (None, schema_type)
            for schema in family.by_version.values()
            if after is None or (schema_type, schema.version) > after
        ]
        return found[:limit], found[limit - 1][0].name if len(found) > limit else None

    async def check_event(self, event: Event) -> Event:
        """The publish step."""
        if self._catalog.is_in_doubt:
            await self._refresh_once(event)
        if not (family := self._catalog.families.get(event.attributes["type"])):
            return event
        try:
            await self._check_and_stamp(event)
        except (SchemaViolation, UnknownSchemaVersion):
            # The version that it was written for may be one whose signal has not come.
            await self._refresh_once(event)
            if self._catalog.families.get(event.attributes["type"]) is family:
                raise
            await self._check_and_stamp(event)
        return event

    async def _refresh_once(self, event: Event) -> None:
        if "schemas" not in event.request_notes:
            await self._catalog.refresh_if_possible()
            event.request_notes["schemas"] = True

    async def _check_and_stamp(self, event: Event) -> None:
        event_type, wanted = event.attributes["type"], event.attributes.get("schemaversion")
        if not (family := self._catalog.families.get(event_type)):
            return
        schema = family.default if wanted is None else family.by_version.get(wanted)
        if schema is None:
            detail = (
                f"The type {shown(event_type)} has no schema version {shown(wanted)}. "
                f"Register it, or leave 'schemaversion' out to use {family.default.version.text}."
            )
            raise UnknownSchemaVersion(detail)
        is_binary = "data_base64" in event.attributes
        verdict = _NOT_JSON if is_binary else await self.checker.validate(schema, event.data or b"null")
        if verdict.objection:
            subject = "The data" if event.data or is_binary else "Absent data counts as null, which"
            detail = f"{subject} {_misfit(schema, verdict)}"
            raise SchemaViolation(detail, path=verdict.path, schemaversion=schema.version.text)
        event.attributes["schemaversion"] = schema.version.text

    async def misfit(self, schema_type: str, document: bytes) -> str | None:
        """Why the document does not fit the type's default version, unless it fits the newest of some major."""
        await self._catalog.refresh_if_possible()
        if not (family := self._catalog.families.get(schema_type)):
            return None
        try:
            data = bytes(read_document(document)) if document.strip() else b"null"
        except SidecarError as error:
            return error.detail
        verdicts = []
        for schema in family.heads:
            verdicts.append(await self.checker.validate(schema, data))
            if not verdicts[-1].objection:
                return None
        others = " Nor does it fit the newest version of another major." if len(verdicts) > 1 else ""
        return f"The payload {_misfit(family.default, verdicts[0])}{others}"

    async def objection(self, schema: bytes, data: bytes) -> str | None:
        """For a vetted schema that is not registered: why the data does not fit, as the end of a sentence."""
        verdict = await self.checker.ask(Validate(hashlib.sha256(schema).hexdigest(), data), schema)
        return _because(verdict) if verdict.objection else None

    async def reconcile(self, tick: Tick) -> None:
        await self._catalog.reconcile(tick)

    def _versions(self, schema_type: str) -> dict[str, Schema]:
        family = self._catalog.families.get(schema_type)
        return family.by_version if family else {}


def _misfit(schema: Schema, verdict: Verdict) -> str:
    return f"does not fit the schema {schema.name}{_because(verdict)}"


def _because(verdict: Verdict) -> str:
    return f", at {verdict.path!r}: {verdict.objection}." if verdict.path else f": {verdict.objection}."
