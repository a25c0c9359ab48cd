"""Do Redis and NATS still hold the same namespace, whole?"""

import enum
import zlib
from typing import NamedTuple

from msgspec import Struct

from sidecar.core.log.entries import KEY_HEADER
from sidecar.core.namespace import FORMATS, Level
from sidecar.core.nats.label import label_of
from sidecar.core.nats.stream import Message
from sidecar.core.nats.streams import Inventory, Streams
from sidecar.core.redis.script_protocol import Script
from sidecar.core.redis.scripts import Scripts


class Record(Struct):
    """What Redis knows of the namespace."""

    now: int
    top: int
    top_admitted_at: int
    last_copy: int
    top_key: str | None = None  # see `fingerprint`
    epoch: str | None = None
    format: int = FORMATS[0]
    features: list[str] = []
    state: str | None = None
    opened: str | None = None
    recovery_plan: str | None = None
    eviction_policy: str | None = None
    forbidden: list[str] = []

    @property
    def level(self) -> Level:
        return Level(self.format, frozenset(self.features))


class Finding(enum.Enum):
    WHOLE = "whole"
    NEW = "new"
    OTHER_FORMAT = "other_format"
    REDIS_LOST = "redis_lost"
    LOG_LOST = "log_lost"
    LOG_CUT = "log_cut"
    STREAM_LOST = "stream_lost"
    RECOVERING = "recovering"


LOSSES = {
    Finding.REDIS_LOST: "Redis has lost this namespace's data.",
    Finding.LOG_LOST: "NATS has lost this namespace's log.",
    Finding.LOG_CUT: "The log in NATS no longer has the last admitted event.",
    Finding.STREAM_LOST: "NATS has lost this namespace's audit trail or its copies of definitions.",
    Finding.RECOVERING: "A recovery has begun and not yet finished.",
}


class Diagnosis(NamedTuple):
    finding: Finding
    record: Record
    streams: Inventory

    @property
    def level(self) -> Level:
        """The higher of the backends' levels: one lags after a crash amid an upgrade, or after it has lost writes."""
        return self.record.level.merged(label_of(self.streams.log).level) if self.streams.log else self.record.level


INSPECT = Script("inspect", Record, ungated=True, unjournalled=True)


def fingerprint(message: Message) -> str:
    """As `admit.lua` makes it. The key alone would not do: a lost event may be published again at its old sequence."""
    return f"{message.headers.get(KEY_HEADER, '')} {zlib.crc32(message.body)}"


async def diagnose(scripts: Scripts, streams: Streams) -> Diagnosis:
    record, inventory = await _read_both(scripts, streams)
    if record.epoch is None and any(inventory):
        # Another sidecar's first start may have come between the two reads. It writes to Redis first.
        record, inventory = await _read_both(scripts, streams)
    levels = [record.level, label_of(inventory.log).level] if inventory.log else [record.level]
    finding = await _judge(record, inventory, streams) if all(map(scripts.can_run, levels)) else Finding.OTHER_FORMAT
    return Diagnosis(finding, record, inventory)


async def _read_both(scripts: Scripts, streams: Streams) -> tuple[Record, Inventory]:
    # Redis first: whatever it has admitted by now, a whole log must have when it is read next.
    library = scripts.library
    record = await scripts.call(INSPECT, {"commands": library.commands, "extra_commands": library.extra_commands})
    if record.state == "open":
        streams.log.reach.expect(record.top)
        streams.audit.reach.expect()
        streams.copies.reach.expect()
    return record, await streams.inventory()


async def _judge(record: Record, inventory: Inventory, streams: Streams) -> Finding:
    label = label_of(inventory.log) if inventory.log else None
    if record.state == "recovering":
        return Finding.RECOVERING
    if record.epoch is None:
        return Finding.REDIS_LOST if any(inventory) else Finding.NEW
    if record.state == "creating":
        return Finding.NEW if label is None or label.epoch == record.epoch else Finding.REDIS_LOST
    if label is None or label.epoch != record.epoch:
        return Finding.LOG_LOST
    assert inventory.log
    if record.state == "cut" or inventory.log.state.last_seq < record.top:
        return Finding.LOG_CUT
    if record.top_key is not None:
        top = await streams.log.ask_leader(seq=record.top)
        if top is None or fingerprint(top) != record.top_key:
            return Finding.LOG_CUT
    return Finding.WHOLE if all(inventory) else Finding.STREAM_LOST
