"""A namespace's three streams, and the settings that they hold for the whole namespace."""

import logging
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec
from msgspec import UNSET, Struct, UnsetType

from sidecar.core.formats.durations import describe_duration
from sidecar.core.namespace import Level, Namespace
from sidecar.core.nats.link import NatsLink
from sidecar.core.nats.stream import Stream, StreamInfo

log = logging.getLogger(__name__)

_DAY = 86400
_GIB = 1024**3
_NANOSECONDS = 10**9


@dataclass(frozen=True)
class Retention:
    """What this sidecar was told. None leaves the namespace's value, or the default for a new one."""

    dedup_window: float | None = None
    log_retention: float | None = None
    audit_retention: float | None = None
    log_max_bytes: int | None = None
    audit_max_bytes: int | None = None
    replicas: int | None = None


class Label(Struct):
    """Kept in the log's description, so that it is created, and lost, with the log itself."""

    epoch: str
    format: int
    retention: float = 7 * _DAY
    # Up to this sequence, the log is as it was in the epoch before.
    kept: int = 0
    features: list[str] | UnsetType = UNSET

    @property
    def level(self) -> Level:
        return Level(self.format, frozenset(self.features or ()))

    def raised_to(self, level: Level) -> "Label":
        level = level.merged(self.level)
        return msgspec.structs.replace(self, format=level.format, features=sorted(level.features) or UNSET)


class Inventory(NamedTuple):
    log: StreamInfo | None
    audit: StreamInfo | None
    copies: StreamInfo | None


def label_of(info: StreamInfo) -> Label:
    try:
        return msgspec.json.decode(info.config.get("description", ""), type=Label)
    except msgspec.DecodeError:
        return Label(epoch="", format=Level().format)


def dedup_window_of(info: StreamInfo) -> float:
    return float(info.config["duplicate_window"] / _NANOSECONDS)


class _AuditLabel(Struct):
    # What a shorter retention had expired when it was raised. Verification would take that for a removal.
    expired_before: float = 0


def audit_expired_before(info: StreamInfo, now: float) -> float:
    """The time up to which retention may have removed audit blocks."""
    try:
        label = msgspec.json.decode(info.config.get("description", ""), type=_AuditLabel)
    except msgspec.DecodeError:
        label = _AuditLabel()
    max_age: float = info.config["max_age"] / _NANOSECONDS
    return max(label.expired_before, now - max_age if max_age else 0)


class Streams:
    def __init__(self, link: NatsLink, namespace: Namespace, wanted: Retention) -> None:
        self.log = Stream(link, namespace.stream("log"))
        self.audit = Stream(link, namespace.stream("audit"))
        self.copies = Stream(link, namespace.stream("copies"))
        self.vital = (self.log, self.audit, self.copies)
        # Features' streams, which are made on first use and have as many replicas as the log.
        self.optional: list[Stream] = []
        self._namespace = namespace
        self._wanted = wanted

    async def inventory(self) -> Inventory:
        return Inventory(await self.log.info(), await self.audit.info(), await self.copies.info())

    async def create(self, epoch: str, level: Level) -> None:
        """Create those that are missing. The log comes last, so that where it exists the others have existed."""
        wanted, subject = self._wanted, self._namespace.subject
        log_bytes = wanted.log_max_bytes or 4 * _GIB
        # After a loss, those that are left say what the namespace had.
        replicas = max([wanted.replicas or 1, *(info.replicas for info in await self.inventory() if info)])
        common: dict[str, Any] = {"storage": "file", "retention": "limits", "discard": "new", "allow_direct": True}
        common |= {"num_replicas": replicas}
        await self.copies.create(
            common | {"subjects": [subject("copy.>")], "max_msgs_per_subject": 1, "max_bytes": _copies_bytes(log_bytes)}
        )
        audit = {
            "subjects": [subject("audit")],
            "max_bytes": wanted.audit_max_bytes or 2 * _GIB,
            "max_age": _nanoseconds(wanted.audit_retention or 400 * _DAY),
            "deny_delete": True,
            "deny_purge": True,
        }
        await self.audit.create(common | audit)
        # No max_age: it would remove events that a backlog still needs.
        event_log = {
            "subjects": [subject("log.>")],
            "description": self._description(Label(epoch, level.format).raised_to(level)),
            "max_bytes": log_bytes,
            "duplicate_window": _nanoseconds(wanted.dedup_window or _DAY),
            "republish": {"src": subject("log.>"), "dest": subject("stored.>"), "headers_only": True},
        }
        await self.log.create(common | event_log)

    async def relabel(self, info: StreamInfo, epoch: str, kept: int) -> None:
        label = msgspec.structs.replace(label_of(info), epoch=epoch, kept=kept)
        await self.log.update(info.config | {"description": self._description(label)})

    async def raise_level(self, epoch: str, level: Level) -> None:
        # NATS has no compare-and-set for a stream's settings. Each tick looks for a label that was overwritten.
        info = await self.log.require_info()
        if (label := label_of(info)).epoch == epoch:
            await _change(self.log, info, {"description": self._description(label.raised_to(level))})

    async def apply_settings(self, now: float) -> None:
        """Bring the namespace in line with what this sidecar was told, never at the cost of data or of a promise."""
        wanted = self._wanted
        if wanted == Retention():
            return
        info = await self.log.require_info()
        changes = {"description": self._description(label_of(info))}
        changes |= _resized(info, wanted.log_max_bytes, "SIDECAR_LOG_MAX_BYTES")
        if wanted.dedup_window and wanted.dedup_window < dedup_window_of(info):
            log.warning(
                "Ignoring SIDECAR_DEDUP_WINDOW: the namespace's window is longer, and other agents may rely on it.",
                extra={"dedup_window": describe_duration(dedup_window_of(info))},
            )
        elif wanted.dedup_window:
            changes["duplicate_window"] = _nanoseconds(wanted.dedup_window)
        await _change(self.log, info, changes)

        info = await self.audit.require_info()
        changes = _resized(info, wanted.audit_max_bytes, "SIDECAR_AUDIT_MAX_BYTES")
        if wanted.audit_retention:
            changes["max_age"] = _nanoseconds(wanted.audit_retention)
            if changes["max_age"] > info.config["max_age"]:
                label = _AuditLabel(audit_expired_before(info, now))
                changes["description"] = msgspec.json.encode(label).decode()
        await _change(self.audit, info, changes)

        info = await self.copies.require_info()
        if wanted.log_max_bytes:
            size = max(info.config["max_bytes"], _copies_bytes(wanted.log_max_bytes))
            await _change(self.copies, info, {"max_bytes": size})
        if wanted.replicas:
            await self._replicate(wanted.replicas)

    async def _replicate(self, replicas: int) -> None:
        if replicas < (await self.log.require_info()).replicas:
            log.warning("Ignoring SIDECAR_NATS_REPLICAS: the namespace has more, and other agents may rely on them.")
        for stream in (*self.vital, *self.optional):
            if info := await stream.info():
                await stream.replicate(info, replicas)

    def _description(self, label: Label) -> Any:
        retention = self._wanted.log_retention or label.retention
        return msgspec.json.encode(msgspec.structs.replace(label, retention=float(retention))).decode()


def _nanoseconds(seconds: float) -> int:
    return round(seconds * _NANOSECONDS)


def _copies_bytes(log_bytes: int) -> int:
    return max(log_bytes // 4, 16 * 1024 * 1024)


def _resized(info: StreamInfo, size: int | None, setting: str) -> dict[str, Any]:
    # NATS would meet a lower limit by deleting the oldest messages. The margin is for those that arrive meanwhile.
    if size and size < info.config["max_bytes"] and size < 2 * info.state.bytes:
        log.warning(f"Ignoring {setting}: a limit can only be lowered to twice what is stored.")
        return {}
    return {"max_bytes": int(size)} if size else {}


async def _change(stream: Stream, info: StreamInfo, changes: dict[str, Any]) -> None:
    if any(info.config.get(name) != value for name, value in changes.items()):
        await stream.update(info.config | changes)
