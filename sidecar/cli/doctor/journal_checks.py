"""Has the namespace a journal, could it have one, and is NATS fit to keep it?"""

from typing import NamedTuple

from sidecar.cli.doctor.findings import Findings
from sidecar.core.errors import UpgradePending
from sidecar.core.journal import JOURNAL
from sidecar.core.journal.status import Status
from sidecar.core.kernel import Kernel
from sidecar.core.nats.label import label_of
from sidecar.core.safety.diagnosis import INSPECT, Diagnosis, Finding
from sidecar.core.settings import Settings

_RIGHTS = "docs/guides/security.md has the journal's rights."


class Cover(NamedTuple):
    """What the journal makes up for."""

    lost_writes: bool = False  # it is in force, or will be before the namespace first opens
    is_rebuild_due: bool = False


async def check_journal(
    found: Findings, kernel: Kernel, settings: Settings, diagnosis: Diagnosis, may_use_stream: bool
) -> Cover:
    was_used = JOURNAL.feature in diagnosis.level.features
    lacking = await _lacking_rights(kernel, may_use_stream)
    if was_used and lacking:
        found.error(f"The namespace has used the journal, but {lacking}.", _RIGHTS)
        return Cover()
    status = await kernel.journal.status()
    if was_used and await _has_snapshot(kernel, status, diagnosis):
        _check_in_force(found, settings, status)
        _check_nats(found, (await kernel.streams.journal.require_info()).replicas)
        return Cover(True, status.phase == "closed" or diagnosis.finding is Finding.REDIS_LOST)

    is_new = diagnosis.finding is Finding.NEW
    if status.is_in_force:
        found.warning("NATS has lost the journal.", "A running sidecar starts it afresh. Keep Redis up until then.")
    elif pending := status.why_pending(None):
        found.warning(f"The journal is not in force. {pending}", "`sidecar durability` shows how it goes on.")
    elif settings.durability != "journal":
        says = "It is redis: a failover can lose the last writes, and a lost Redis loses runs, state and once records."
        first = f" First mend that {lacking}." if lacking else ""
        found.note(says, f"Set SIDECAR_DURABILITY=journal; docs/guides/durability.md has the price.{first}")
        return Cover()
    elif lacking:
        report = found.error if is_new else found.warning  # a new namespace does not open without it
        report(f"The journal cannot start: {lacking}.", _RIGHTS)
        return Cover()
    else:
        await _check_fleet(found, kernel)
    log = diagnosis.streams.log
    _check_nats(found, max(settings.nats_replicas or 1, log.replicas if log else 1))
    return Cover(lost_writes=is_new)


async def _lacking_rights(kernel: Kernel, may_use_stream: bool) -> str:
    commands = kernel.lua.extra_commands[JOURNAL.feature]
    forbidden = (await kernel.scripts.call(INSPECT, {"commands": commands, "extra_commands": {}})).forbidden
    lacks = [f"the Redis user may not run {', '.join(forbidden)}"] if forbidden else []
    lacks += [] if may_use_stream else [f"the NATS user may not use {kernel.streams.journal.name}"]
    return " and ".join(lacks)


async def _has_snapshot(kernel: Kernel, status: Status, diagnosis: Diagnosis) -> bool:
    """Whether a rebuild has something to start from. Redis may be empty, so NATS is asked."""
    stream, log = kernel.journal.stream, diagnosis.streams.log
    end = await stream.end(await kernel.streams.journal.info())
    if not (end and log) or end.head.epoch != label_of(log).epoch or end.head.generation < status.generation:
        return False
    return await stream.base(end.head.generation) is not None


def _check_in_force(found: Findings, settings: Settings, status: Status) -> None:
    found.ok("The journal is in force: what was answered outlasts any loss in Redis.")
    if settings.durability == "redis":
        found.warning("SIDECAR_DURABILITY=redis is ignored.", "Remove it, or go back with `sidecar durability redis`.")
    if settings.redis_min_replicas:
        says = "SIDECAR_REDIS_MIN_REPLICAS makes each write wait, and protects none that the journal does not."
        found.note(says, "Remove it.")
    if status.full:
        found.error(status.full, "docs/guides/durability.md says how to size it.")
    elif status.base and status.snapshot_limit:
        mend = "Raise SIDECAR_JOURNAL_MAX_BYTES to four times the live data."
        found.room("The journal's snapshot", status.base.size, status.snapshot_limit, mend)


async def _check_fleet(found: Findings, kernel: Kernel) -> None:
    try:
        await kernel.formats.check(JOURNAL.feature)
    except UpgradePending as pending:
        found.warning(f"The journal has to wait. {pending.detail}", "It starts by itself once they are gone.")
    else:
        found.ok("A sidecar that starts with these settings will start the journal.")


def _check_nats(found: Findings, replicas: int) -> None:
    if replicas >= 3:
        found.ok(f"With {replicas} replicas, the journal outlasts the loss of a NATS server.")
    else:
        says = "The journal is as durable as NATS. With under three replicas, a power cut can lose its last minutes"
        mend = "Set SIDECAR_NATS_REPLICAS=3 on a cluster, or see that NATS (2.10 or later) has sync_interval: always."
        found.note(f"{says} unless NATS syncs every write, which a client cannot see.", mend)
