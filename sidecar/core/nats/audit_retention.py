"""The audit stream's retention, and the record of how far it has expired blocks."""

import asyncio
from typing import Any

import msgspec
from msgspec import Struct

from sidecar.core.formats.times import parse_time
from sidecar.core.nats.stream import Stream
from sidecar.core.nats.stream_info import NANOSECONDS, StreamInfo, nanoseconds

_EXPIRY_PAUSES = (0.01, 0.05, 0.2, 0.5, 1)


class _AuditLabel(Struct, omit_defaults=True):
    # What a shorter retention had expired when it was raised. Verification would take that for a removal.
    expired_before: float = 0
    # The stream's own `max_age` and `duplicate_window`, while `expire_audit` has shortened them.
    usual: dict[str, int] = {}


def _audit_label(info: StreamInfo) -> _AuditLabel:
    try:
        return msgspec.json.decode(info.config.get("description", ""), type=_AuditLabel)
    except msgspec.DecodeError:
        return _AuditLabel()


def audit_retention_of(info: StreamInfo) -> float:
    return float((info.config | _audit_label(info).usual)["max_age"] / NANOSECONDS)


def audit_expired_before(info: StreamInfo, now: float) -> float:
    """The time up to which retention may have removed audit blocks."""
    max_age: float = info.config["max_age"] / NANOSECONDS
    return max(_audit_label(info).expired_before, now - max_age if max_age else 0)


def audit_retention_changes(info: StreamInfo, seconds: float, now: float) -> dict[str, Any]:
    changes: dict[str, Any] = {"max_age": nanoseconds(seconds)}
    if changes["max_age"] > info.config["max_age"]:
        changes["description"] = msgspec.json.encode(_AuditLabel(audit_expired_before(info, now))).decode()
    return changes


async def expire_audit(audit: Stream, moment: float, now: float) -> StreamInfo:
    """Drop the audit blocks from before `moment`. Both times are on NATS's clock.

    The stream denies purges and deletes, so its retention is shortened and put back. Appends go on meanwhile, which
    they would not under a lower size limit, and every release's verification allows for what a retention removed.
    """
    info, age = await restore_audit_retention(audit), nanoseconds(now - moment)
    usual = {name: info.config[name] for name in ("max_age", "duplicate_window")}
    label = _AuditLabel(max(audit_expired_before(info, now), moment), usual)
    shorter = {name: min(value or age, age) for name, value in usual.items()}
    try:
        await audit.update(info.config | shorter | {"description": msgspec.json.encode(label).decode()})
        for pause in _EXPIRY_PAUSES:  # newer servers expire in the background
            state = (await audit.require_info()).state
            if not state.messages or parse_time(state.first_ts) >= moment:
                break
            await asyncio.sleep(pause)
    finally:
        info = await restore_audit_retention(audit)
    return info


async def restore_audit_retention(audit: Stream) -> StreamInfo:
    """End an `expire_audit`, also one whose sidecar has died."""
    info = await audit.require_info()
    if not (label := _audit_label(info)).usual:
        return info
    # The oldest block shows how far the short retention got, which no clock of ours could.
    state = info.state
    reached = parse_time(state.first_ts if state.messages else state.last_ts)
    label, usual = _AuditLabel(max(label.expired_before, reached)), label.usual
    await audit.update(info.config | usual | {"description": msgspec.json.encode(label).decode()})
    return await audit.require_info()
