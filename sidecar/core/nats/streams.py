"""Creates a namespace's streams, and brings them in line with this sidecar's settings."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, suppress
from dataclasses import dataclass
from typing import Any, NamedTuple

import msgspec

from sidecar.core.errors import StorageFull
from sidecar.core.formats.durations import describe_duration
from sidecar.core.journal import JOURNAL
from sidecar.core.namespace import Level, Namespace
from sidecar.core.nats.audit_retention import audit_retention_changes, restore_audit_retention
from sidecar.core.nats.label import Label, dedup_window_of, label_of
from sidecar.core.nats.link import NatsLink, NotPermitted
from sidecar.core.nats.sizes import Sizes, copies_bytes, journal_bytes, may_resize, output_bytes
from sidecar.core.nats.stream import Stream, StreamInfo, Unplaced
from sidecar.core.nats.stream_info import nanoseconds

log = logging.getLogger(__name__)

_DAY = 86400
_ADVICE_SECONDS = 30
_REFUSAL_SECONDS = 60
_BACKUP_ANSWER_SECONDS = 1
_OUTPUT_DEDUP_SECONDS = 3600
_COMMON: dict[str, Any] = {"storage": "file", "retention": "limits", "discard": "new", "allow_direct": True}


@dataclass(frozen=True)
class Retention:
    """What this sidecar was told. None leaves the namespace's value, or the default for a new one."""

    dedup_window: float | None = None
    log_retention: float | None = None
    audit_retention: float | None = None
    log_max_bytes: int | None = None
    audit_max_bytes: int | None = None
    replicas: int | None = None
    artifact_max_bytes: int | None = None
    journal_max_bytes: int | None = None
    blob_max_bytes: int | None = None
    archive_max_bytes: int | None = None
    output_max_bytes: int | None = None
    output_retention: float | None = None


class Inventory(NamedTuple):
    log: StreamInfo | None
    audit: StreamInfo | None
    copies: StreamInfo | None


class Streams:
    def __init__(self, link: NatsLink, namespace: Namespace, wanted: Retention, wants_journal: bool) -> None:
        self.log = Stream(link, namespace.stream("log"))
        self.audit = Stream(link, namespace.stream("audit"))
        self.copies = Stream(link, namespace.stream("copies"))
        self.vital = (self.log, self.audit, self.copies)
        # Features make these on first use, with as many replicas as the log.
        self.index = Stream(link, namespace.stream("index"))
        self.artifacts = Stream(link, f"OBJ_{namespace.stream('artifacts')}")
        self.journal = Stream(link, namespace.stream("journal"))
        self.blobs = Stream(link, namespace.stream("blobs"))
        self.archive = Stream(link, namespace.stream("archive"))
        self.output = Stream(link, namespace.stream("output"))
        self.regions = Stream(link, namespace.stream("regions"))
        # By the feature that needs it. Until that is in use, the NATS user needs no right to the stream.
        self.of_features = {JOURNAL.feature: self.journal}
        # By role. A user without the right to one of these loses only the features that need it.
        self.optional = {"blobs": self.blobs, "archive": self.archive, "output": self.output, "regions": self.regions}
        self.backup_subject = namespace.subject("backup")
        self.link = link
        self._advice, self._advice_until = "", 0.0
        self._namespace = namespace
        self.wanted = wanted
        self.wants_journal = wants_journal
        self._is_journal_sized = False
        self._sized: set[str] = set()
        self._refusals: dict[str, tuple[float, str]] = {}  # by stream: until when it stands, and its detail

    @property
    def all(self) -> list[Stream]:
        """Every stream that the namespace may have. Found among the attributes, so that no backup misses a new one."""
        return [it for it in vars(self).values() if isinstance(it, Stream)]

    async def is_being_saved(self) -> bool:
        """Whether a backup is under way. What is finished by now may be unfinished in the journal that it has saved."""
        # NATS says at once that nobody listens, unless a subscriber to a wildcard does.
        with suppress(TimeoutError):
            async with asyncio.timeout(_BACKUP_ANSWER_SECONDS):
                return bool((await self.link.request(self.backup_subject)).data)
        return False

    async def inventory(self) -> Inventory:
        return Inventory(await self.log.info(), await self.audit.info(), await self.copies.info())

    async def info_if_permitted(self, stream: Stream) -> StreamInfo | None:
        """A `NotPermitted` stands for a while, since each costs a call's whole deadline and a line in NATS's log."""
        until, detail = self._refusals.get(stream.name, (0, ""))
        if time.monotonic() < until:
            raise NotPermitted(detail)
        try:
            return await stream.info()
        except NotPermitted as refusal:
            self._refusals[stream.name] = time.monotonic() + _REFUSAL_SECONDS, refusal.detail
            raise

    async def optional_infos(self, log_info: StreamInfo) -> dict[str, StreamInfo]:
        """By role, the optional streams that are in use, and that this user may see."""
        in_use, found = [self.of_features.get(name) for name in label_of(log_info).level.features], {}
        for role, stream in self.optional.items():
            with suppress(NotPermitted):
                if stream in in_use and (info := await self.info_if_permitted(stream)):
                    found[role] = info
        return found

    @asynccontextmanager
    async def advising(self, for_journal: bool = False) -> AsyncIterator[None]:
        """Add the settings that would fit to NATS's refusal."""
        try:
            yield
        except (StorageFull, Unplaced) as refusal:
            from sidecar.core.nats.room import judge_room

            # Not on every try, since NATS logs each question that the user may not ask.
            if time.monotonic() >= self._advice_until:
                verdict = (await judge_room(self, True, for_journal))[0]
                self._advice, self._advice_until = f"{verdict.says} {verdict.mend}", time.monotonic() + _ADVICE_SECONDS
            raise type(refusal)(f"{refusal.detail} {self._advice}") from refusal

    async def create(self, epoch: str, level: Level) -> None:
        """Create those that are missing. The log comes last, so that where it exists the others have existed."""
        async with self.advising():
            await self._create(epoch, level)

    async def _create(self, epoch: str, level: Level) -> None:
        wanted, subject, found = self.wanted, self._namespace.subject, await self.inventory()
        log_bytes = wanted.log_max_bytes or Sizes().log
        if found.log is None:
            # A start that found no room for the log has left these, and their limits may be what is in its way.
            if found.copies and wanted.log_max_bytes and not found.copies.state.messages:
                await _change(self.copies, found.copies, {"max_bytes": copies_bytes(log_bytes)})
            if found.audit and wanted.audit_max_bytes and not found.audit.state.messages:
                await _change(self.audit, found.audit, {"max_bytes": int(wanted.audit_max_bytes)})
        # After a loss, those that are left say what the namespace had.
        replicas = max([wanted.replicas or 1, *(info.replicas for info in found if info)])
        common = _COMMON | {"num_replicas": replicas}
        copies = {"subjects": [subject("copy.>")], "max_msgs_per_subject": 1, "max_bytes": copies_bytes(log_bytes)}
        audit = {
            "subjects": [subject("audit")],
            "max_bytes": wanted.audit_max_bytes or Sizes().audit,
            "max_age": nanoseconds(wanted.audit_retention or 400 * _DAY),
            "deny_delete": True,
            "deny_purge": True,
        }
        # No max_age: it would remove events that a backlog still needs.
        event_log = {
            "subjects": [subject("log.>")],
            "description": self._description(Label(epoch, level.format).raised_to(level)),
            "max_bytes": log_bytes,
            "duplicate_window": nanoseconds(wanted.dedup_window or _DAY),
            "republish": {"src": subject("log.>"), "dest": subject("stored.>"), "headers_only": True},
        }
        for stream, info, config in (
            (self.copies, found.copies, copies),
            (self.audit, found.audit, audit),
            (self.log, found.log, event_log),
        ):
            if info is None:  # NATS checks for room before it notices that the stream exists
                await stream.create(common | config)

    async def journal_layout(self) -> tuple[int, int]:
        """The limit and the replicas for a new journal."""
        info = await self.log.require_info()
        return int(self.wanted.journal_max_bytes or journal_bytes(info.config["max_bytes"])), info.replicas

    async def resize_journal(self, info: StreamInfo) -> StreamInfo:
        """Apply this sidecar's limit, once: sidecars that disagree would take turns."""
        if self._is_journal_sized or not self.wanted.journal_max_bytes:
            return info
        await _change(self.journal, info, _resized(info, self.wanted.journal_max_bytes, "SIDECAR_JOURNAL_MAX_BYTES"))
        self._is_journal_sized = True
        return await self.journal.require_info()

    async def open_blobs(self) -> StreamInfo:
        return await self._open(self.blobs, "blob.>", self.wanted.blob_max_bytes, "SIDECAR_BLOB_MAX_BYTES")

    async def open_archive(self) -> StreamInfo:
        return await self._open(self.archive, "archive", self.wanted.archive_max_bytes, "SIDECAR_ARCHIVE_MAX_BYTES")

    async def open_regions(self, size: int) -> StreamInfo:
        """Its limit follows the peers' limits, which may change at any time."""
        self._sized.discard(self.regions.name)
        return await self._open(self.regions, "out.>", size, "a region's max_bytes")

    async def open_output(self) -> StreamInfo:
        """Unlike the others it drops its oldest messages when it is full, since live output is worth more."""
        wanted, subject = self.wanted, self._namespace.subject
        info = await self.info_if_permitted(self.output)
        if info and self.output.name in self._sized:
            return info
        age = nanoseconds(wanted.output_retention or 7 * _DAY)
        keeping = {"max_age": age, "duplicate_window": min(age, nanoseconds(_OUTPUT_DEDUP_SECONDS))}
        if info:
            resized = _resized(info, wanted.output_max_bytes, "SIDECAR_OUTPUT_MAX_BYTES")
            await _change(self.output, info, resized | (keeping if wanted.output_retention else {}))
        else:
            like = await self.log.require_info()
            own = {
                "subjects": [subject("output.>")],
                "max_bytes": int(wanted.output_max_bytes or output_bytes(like.config["max_bytes"])),
                "discard": "old",
                "num_replicas": like.replicas,
                "republish": {"src": subject("output.>"), "dest": subject("said.>"), "headers_only": True},
            }
            await self.output.create(_COMMON | own | keeping)
        self._sized.add(self.output.name)
        return await self.output.require_info()

    async def _open(self, stream: Stream, subject: str, size: int | None, setting: str) -> StreamInfo:
        """Make the stream on first use, as large as the log unless this sidecar has a limit for it."""
        info = await self.info_if_permitted(stream)
        if info and (stream.name in self._sized or not size):
            return info
        if info:
            await _change(stream, info, _resized(info, size, setting))
        else:
            like = await self.log.require_info()
            own = {"subjects": [self._namespace.subject(subject)], "max_bytes": int(size or like.config["max_bytes"])}
            await stream.create(_COMMON | own | {"num_replicas": like.replicas})
        self._sized.add(stream.name)
        return await stream.require_info()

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
        if self.wanted != Retention():
            async with self.advising():
                await self._apply_settings(self.wanted, now)

    async def _apply_settings(self, wanted: Retention, now: float) -> None:
        info = await self.log.require_info()
        changes = {"description": self._description(label_of(info))}
        changes |= _resized(info, wanted.log_max_bytes, "SIDECAR_LOG_MAX_BYTES")
        if wanted.dedup_window and wanted.dedup_window < dedup_window_of(info):
            log.warning(
                "Ignoring SIDECAR_DEDUP_WINDOW: the namespace's window is longer, and other agents may rely on it.",
                extra={"dedup_window": describe_duration(dedup_window_of(info))},
            )
        elif wanted.dedup_window:
            changes["duplicate_window"] = nanoseconds(wanted.dedup_window)
        await _change(self.log, info, changes)

        info = await restore_audit_retention(self.audit)
        changes = _resized(info, wanted.audit_max_bytes, "SIDECAR_AUDIT_MAX_BYTES")
        if wanted.audit_retention:
            changes |= audit_retention_changes(info, wanted.audit_retention, now)
        await _change(self.audit, info, changes)

        info = await self.copies.require_info()
        if wanted.log_max_bytes:
            size = max(info.config["max_bytes"], copies_bytes(wanted.log_max_bytes))
            await _change(self.copies, info, {"max_bytes": size})
        if wanted.replicas:
            await self._replicate(wanted.replicas)

    async def _replicate(self, replicas: int) -> None:
        log_info = await self.log.require_info()
        if replicas < log_info.replicas:
            log.warning("Ignoring SIDECAR_NATS_REPLICAS: the namespace has more, and other agents may rely on them.")
        journal = [self.journal] if JOURNAL.feature in label_of(log_info).level.features else []
        for stream in (*self.vital, self.index, self.artifacts, *journal):
            if info := await stream.info():
                await stream.replicate(info, replicas)
        for role, info in (await self.optional_infos(log_info)).items():
            await self.optional[role].replicate(info, replicas)

    def _description(self, label: Label) -> Any:
        retention = self.wanted.log_retention or label.retention
        return msgspec.json.encode(msgspec.structs.replace(label, retention=float(retention))).decode()


def _resized(info: StreamInfo, size: int | None, setting: str) -> dict[str, Any]:
    if size and not may_resize(info, size):
        log.warning(f"Ignoring {setting}: a limit can only be lowered to twice what is stored.")
        return {}
    return {"max_bytes": int(size)} if size else {}


async def _change(stream: Stream, info: StreamInfo, changes: dict[str, Any]) -> None:
    if any(info.config.get(name) != value for name, value in changes.items()):
        await stream.update(info.config | changes)
