"""Works out what a backend has lost, and rebuilds the queues from what is left."""

from collections import Counter, defaultdict
from typing import NamedTuple

import msgspec

from sidecar.core.errors import BackendUnavailable
from sidecar.core.kernel import Kernel
from sidecar.core.namespace import random_id
from sidecar.core.nats.label import UNFINISHED_RESTORE, label_of
from sidecar.core.redis.script_protocol import Page, Script
from sidecar.core.safety.diagnosis import LOSSES, Diagnosis, Finding, diagnose, fingerprint
from sidecar.core.safety.gate import RECOPY, RESTORING
from sidecar.messaging.offload.service import Offloader
from sidecar.messaging.queues.models import Subscription
from sidecar.messaging.queues.upkeep import CHECKPOINT, Checkpoint, read_checkpoint
from sidecar.ops.audit.blocks import Block
from sidecar.ops.audit.service import AuditService
from sidecar.ops.recovery.joining import Joining
from sidecar.ops.recovery.models import Losses, Plan, Report, describe

_FINISHED = ("delivery.acked", "dead.retried", "dead.dropped", "event.debounced")
_CLOCK_MARGIN_SECONDS = 0.1


class _Start(NamedTuple):
    after: int
    created: int  # a fence


_COUNT = Script("count_losses", Page[int], ungated=True, unjournalled=True)
_BEGIN = Script("begin_recovery", str, ungated=True, unjournalled=True)
_RESTORE = Script("restore_record", bool, ungated=True)
_SUBSCRIPTIONS = Script("recovery_subscriptions", Page[tuple[str, str]], ungated=True)
_REWIND = Script[int | None]("rewind_queue", int | None, ungated=True)
_MARK_FINISHED = Script("mark_finished", bool, ungated=True)
_FINISH = Script("finish_recovery", bool, ungated=True)


class RecoveryService:
    def __init__(self, kernel: Kernel, audit: AuditService, joining: Joining, offloader: Offloader) -> None:
        self._kernel = kernel
        self._scripts = kernel.scripts
        self._streams = kernel.streams
        self._audit = audit
        self._joining = joining
        self._offloader = offloader

    async def run(self, apply: bool) -> Report:
        """Say what is gone and what may repeat. With `apply`, also reopen the namespace."""
        # What the journal can put back needs no recovery, which would give it up.
        if closed := await self._kernel.gate.rebuild(await diagnose(self._scripts, self._streams)):
            raise BackendUnavailable(closed)
        diagnosis = await diagnose(self._scripts, self._streams)
        if UNFINISHED_RESTORE in diagnosis.level.features:
            raise BackendUnavailable(RESTORING)
        if diagnosis.finding is Finding.OTHER_FORMAT:
            raise BackendUnavailable("The namespace is stored in a newer format; recover it with that release.")
        if diagnosis.finding is Finding.WHOLE:
            return Report(needed=False)
        if diagnosis.finding is Finding.NEW:
            if apply:
                await self._kernel.gate.create_namespace()
            cause = "Neither backend has this namespace: it is new, or both have lost their data."
            return Report(needed=True, cause=cause, gone=["Everything that it held."], recovered=apply)
        plan = await self._plan(diagnosis)
        report = await self._describe(plan, diagnosis)
        if apply:
            await self._apply(plan, diagnosis)
            report.recovered = True
        return report

    async def _plan(self, diagnosis: Diagnosis) -> Plan:
        finding, record, streams = diagnosis
        if record.recovery_plan:
            return msgspec.json.decode(record.recovery_plan, type=Plan)
        trusted = record.top if finding is Finding.STREAM_LOST else 0
        if finding is Finding.LOG_CUT and streams.log:
            # What the log took after it was cut is younger than Redis's last admit, and may have the same sequences.
            cut_after = record.top_admitted_at / 1000 + await self._clock_skew(diagnosis) - _CLOCK_MARGIN_SECONDS
            trusted = min(record.top, await self._streams.log.last_before(cut_after, streams.log.state))
        return Plan(LOSSES[finding], finding is Finding.REDIS_LOST, streams.audit is None, trusted, record.top)

    async def _clock_skew(self, diagnosis: Diagnosis) -> float:
        """NATS's clock less Redis's, erring low."""
        if diagnosis.streams.copies is None:
            return -60.0
        nats_now = await self._kernel.copies.write_note("clock", b"")
        return nats_now - (await diagnose(self._scripts, self._streams)).record.now / 1000

    async def _describe(self, plan: Plan, diagnosis: Diagnosis) -> Report:
        log = diagnosis.streams.log
        stretch = {"first": log.state.first_seq if log else 0, "trusted": plan.trusted}
        outside = await self._scripts.collect(_COUNT, stretch)
        losses = Losses(subscriptions=len(outside), pointers=sum(outside))
        copies: Counter[str] = Counter()
        if plan.redis_lost and diagnosis.streams.copies:
            async for copy in self._kernel.copies.read_all():
                copies[copy.kind] += 1
        return describe(plan, losses, copies, log.state.messages if log else 0)

    async def _apply(self, plan: Plan, diagnosis: Diagnosis) -> None:
        record, log = diagnosis.record, diagnosis.streams.log
        # A log that uses sequences again is a new epoch, which tells its readers to step back.
        is_whole = plan.redis_lost or diagnosis.finding is Finding.STREAM_LOST
        epoch = (label_of(log).epoch if log and is_whole else "") or random_id()
        token = random_id()
        begin = {"token": token, "plan": msgspec.json.encode(plan).decode(), "opened": record.opened}
        epoch = await self._scripts.call(_BEGIN, begin | {"epoch": epoch, **diagnosis.level._asdict()})

        await self._streams.create(epoch, diagnosis.level)
        log = await self._streams.log.require_info()
        if label_of(log).epoch != epoch:
            await self._streams.relabel(log, epoch, plan.trusted)
        if plan.redis_lost:
            async for copy in self._kernel.copies.read_all():
                await self._scripts.call(_RESTORE, {"token": token, **copy._asdict()})

        tail = log.state.last_seq
        starts = await self._rewind_queues(token, plan, log.state.first_seq, tail)
        await self._mark_finished(token, starts, log.state.first_seq, tail)
        if plan.redis_lost:
            await self._offloader.restore()
        else:
            await self._kernel.copies.write_note(CHECKPOINT, msgspec.json.encode(Checkpoint()))
            await self._scripts.call(RECOPY)
        top = await self._streams.log.ask_leader(seq=tail) if tail else None
        top_key = fingerprint(top) if top else None
        finish = {"token": token, "tail": tail, "top_key": top_key, "cause": plan.cause, "redis_lost": plan.redis_lost}
        await self._scripts.call(_FINISH, finish | {"fence_ceiling": (await self._joining.evidence()).fence_ceiling})

    async def _rewind_queues(self, token: str, plan: Plan, first: int, tail: int) -> dict[str, _Start]:
        """Set each subscription's back-fill going."""
        checkpoint = await read_checkpoint(self._kernel.copies) if plan.redis_lost else Checkpoint()
        starts = {}
        for name, text in await self._scripts.collect(_SUBSCRIPTIONS, {"token": token}):
            subscription = Subscription(name, text)
            args: dict[str, object] = {"token": token, "name": name, "first": first, "tail": tail}
            if plan.redis_lost:
                args |= {"trusted": tail, "after": min(tail, checkpoint.finished_through(subscription))}
            else:
                args["trusted"] = plan.trusted
            while (after := await self._scripts.call(_REWIND, args)) is None:
                pass
            starts[name] = _Start(after, int(subscription.record.created))
        return starts

    async def _mark_finished(self, token: str, starts: dict[str, _Start], first: int, tail: int) -> None:
        """Tell the back-fills what the audit trail shows as finished."""
        lowest = max(min((start.after for start in starts.values()), default=tail) + 1, first)
        if lowest > tail:
            return
        oldest = await self._streams.log.ask_leader(seq=lowest)
        async for block in self._audit.blocks_since(oldest.time or 0 if oldest else 0):
            if finished := _finished_in(block, starts):
                await self._scripts.call(_MARK_FINISHED, {"token": token, "finished": finished})


def _finished_in(block: Block, starts: dict[str, _Start]) -> dict[str, list[str]]:
    """What an earlier subscription of the same name finished does not count. Times cannot tell: a clock may go back."""
    finished: dict[str, list[str]] = defaultdict(list)
    for record in block.records():
        name, sequence = record.get("subscription"), record.get("sequence")
        # By its shape, so that an edited record cannot stop a recovery.
        if not isinstance(name, str) or name not in starts or starts[name].created > block.header.last_id:
            continue
        if record["action"] == "subscription.created":
            finished.pop(name, None)
        elif record["action"] in _FINISHED and isinstance(sequence, int) and sequence > starts[name].after:
            finished[name].append(f"{sequence} {record.get('event')}")
    return finished
