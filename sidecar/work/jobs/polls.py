"""One provider's polls, as a poller takes them and reports back."""

from typing import NamedTuple

from sidecar.core.formats.durations import milliseconds
from sidecar.core.kernel import Kernel
from sidecar.work.jobs import store
from sidecar.work.jobs.models import News, Poll, Trouble

_REPORT_SECONDS = 5


class PollReport(NamedTuple):
    news: News | None = None
    trouble: Trouble | None = None
    # How long the provider wants no poll at all, and none of this job.
    hold: float = 0
    pause: float = 0


class Polls:
    def __init__(self, kernel: Kernel, provider: str, budget: str | None, share: float, answer_time: float) -> None:
        self._kernel = kernel
        self._provider = provider
        self._terms = {
            "provider": provider,
            "budget": budget and str(budget),
            "share": share,
            "answer_ms": milliseconds(answer_time + _REPORT_SECONDS),
        }

    async def take(self, most: int, wait: float) -> list[Poll]:
        async def attempt() -> list[Poll]:
            await self._kernel.gate.require_open()
            if self._kernel.draining:
                return []
            return await self._kernel.scripts.call(store.TAKE_POLLS, {"most": most, **self._terms})

        return await self._kernel.waiters.until(f"polls:{self._provider}", attempt, wait)

    async def record(self, poll: Poll, report: PollReport, jitter: float) -> None:
        await self._kernel.gate.require_open()
        args = {
            "provider": self._provider,
            "key": poll.key,
            "news": report.news,
            "trouble": report.trouble,
            "hold_ms": milliseconds(report.hold),
            "pause_ms": milliseconds(max(report.hold, report.pause)),
            "jitter": jitter,
        }
        await self._kernel.scripts.call(store.RECORD_POLL, args)
