"""The journal's one exception: a claim is answered before it is stored, so Redis can lose it."""

import math
from typing import NamedTuple

from chaos.checks.facts import Attempt, Facts
from chaos.workload import ack_timeout

# A failover that these have set off may end after them, and the old primary takes calls until the sidecars hear.
FAILOVER_CAUSES, FAILOVER_SECONDS = ("kill", "freeze", "partition", "split", "skew"), 3


class Window(NamedTuple):
    since: float
    until: float
    has_two_primaries: bool


class LostClaims:
    def __init__(self, facts: Facts) -> None:
        history = facts.history
        healed = {note.args["number"]: note.began for note in history.of("healed")}
        self._clock = facts.clock
        self._windows: list[Window] = []
        if not facts.has_journal:
            return
        for began, ended in zip(history.of("loss"), history.of("lost"), strict=False):
            self._windows.append(Window(began.began, ended.began, has_two_primaries=False))
        for note in history.of("fault") if facts.plan["is_clustered"] else ():
            action, until = note.args["action"], healed.get(note.args["number"], math.inf)
            if note.args["target"] == "redis" and action in FAILOVER_CAUSES:
                self._windows.append(Window(note.began, until + FAILOVER_SECONDS, has_two_primaries=action != "kill"))

    def made_way(self, attempt: Attempt, later: Attempt) -> bool:
        """Whether Redis may have lost this claim before it made the later one."""
        return any(window.since <= later.received_at for window in self._may_have_lost(attempt))

    def gave_back(self, attempt: Attempt, earlier: Attempt) -> bool:
        """Whether Redis may have lost this claim before it took the earlier one's ack, which was then good again."""
        acked_at = earlier.ack_answered_at
        return any(max(it.since, attempt.received_at) <= acked_at for it in self._may_have_lost(attempt))

    def is_stale(self, attempt: Attempt) -> bool:
        """Whether an old primary may have made this claim, which the journal then never took."""
        return any(it.has_two_primaries and it.since <= attempt.received_at for it in self._may_have_lost(attempt))

    def stands_until(self, attempt: Attempt) -> float:
        """When Redis may first have lost this claim."""
        return min((window.since for window in self._may_have_lost(attempt)), default=math.inf)

    def _may_have_lost(self, attempt: Attempt) -> list[Window]:
        # An ordered claim waits for the journal, and so does each call that names a claim.
        if attempt.subscription == "ordered" or attempt.was_confirmed:
            return []
        claimed_at = self._clock.earliest(attempt.expires_at - ack_timeout(attempt.subscription))
        return [window for window in self._windows if claimed_at <= window.until]
