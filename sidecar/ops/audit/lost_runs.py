"""Finds in the audit trail a run that Redis has lost, so that it gets the same event ids when it is submitted again."""

import msgspec

from sidecar.core.kernel import Kernel
from sidecar.ops.audit.service import AuditService
from sidecar.work.runs.periods import LostRuns, Period

_ENDS = ("run.done", "run.failed", "run.cancelled")


class AuditedRuns(LostRuns):
    def __init__(self, kernel: Kernel, audit: AuditService) -> None:
        self._kernel = kernel
        self._audit = audit

    async def period_of(self, run_id: str) -> Period | None:
        if await self._period_if_unexpired(run_id) is None:
            return None
        await self._audit.run_once()  # its end may not have reached the trail yet
        return await self._period_if_unexpired(run_id)

    async def _period_if_unexpired(self, run_id: str) -> Period | None:
        last = None
        async for record in self._audit.newest_first({"run": run_id}):
            if record["action"] in (*_ENDS, "run.retried", "run.created"):
                last = last or record
                if record["action"] == "run.created":
                    break
        else:
            return None
        try:
            period = msgspec.convert(record.get("period"), Period)
        except msgspec.ValidationError:  # an earlier release recorded none
            return None
        assert last
        has_expired = last["action"] in _ENDS and last["time"] + period.length_ms <= self._kernel.now() * 1000
        return None if has_expired else period
