"""Counts the times that a follower was wrong. A change fetched while its push was still on the way is not one."""

import logging
import time
from collections import OrderedDict

from sidecar.core.meter import Meter

log = logging.getLogger(__name__)

_GRACE_SECONDS = 2.0
_MOST_EARLY = 2000


class Divergences:
    def __init__(self, space: str, meter: Meter) -> None:
        self._meter = meter
        self._space = space
        self._count = 0
        self._early: OrderedDict[int, None] = OrderedDict()  # revisions that were pushed before their turn
        self._due: OrderedDict[int, float] = OrderedDict()  # revisions that were fetched, and when their push is due

    def pushed_early(self, revision: int) -> None:
        self._early[revision] = None
        if len(self._early) > _MOST_EARLY:
            self._early.popitem(last=False)

    def pushed_late(self, revision: int) -> None:
        self._due.pop(revision, None)

    def fetched(self, revision: int) -> None:
        self.count_overdue()
        if revision in self._early:
            del self._early[revision]
        else:
            self._due[revision] = time.monotonic() + _GRACE_SECONDS

    def add(self, reason: str) -> None:
        self._count += 1
        self._meter.count("state_divergences")
        log.debug("repaired a copy of a space", extra={"space": self._space, "reason": reason})

    def total(self) -> int:
        self.count_overdue()
        return self._count

    def count_overdue(self) -> None:
        while self._due and next(iter(self._due.values())) <= time.monotonic():
            self._due.popitem(last=False)
            self.add("a change was not pushed")
