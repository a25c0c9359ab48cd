"""One watcher's place in a space's history. Nothing is queued for it, so a slow one costs and delays nothing."""

from sidecar.core.kernel import Kernel
from sidecar.core.tasks.background import happens_within
from sidecar.work.state import store
from sidecar.work.state.models import Change, HistoryGone, Position
from sidecar.work.state.replica import Lull, Replica


class Watch:
    def __init__(self, kernel: Kernel, replica: Replica, prefix: str, after: Position | None) -> None:
        """Without `after`, it starts wherever the space is at its first read."""
        self.position = after
        self._kernel = kernel
        self._replica = replica
        self._prefix = prefix
        self._lull = Lull()
        self._has_asked = False

    async def read(self, limit: int) -> list[Change]:
        """The next changes, and move past them. Empty only at the end."""
        await self._kernel.gate.require_open()
        if self._replica.position is None:
            await self._replica.confirm(0)
        self._lull = self._replica.lull(self._prefix)
        if self.position is None:
            self.position = (await self._kernel.scripts.call(store.TEND, {"space": self._replica.name})).head
        # The first read asks the store, so that a poll without a wait sees every write that came before it.
        recent = self._replica.changes_after(self.position, self._prefix) if self._has_asked else None
        if recent is None:
            return await self._read_from_store(self.position, limit)
        changes = []
        for change in recent:
            self.position = change.position
            if change.key.startswith(self._prefix):
                changes.append(change)
                if len(changes) == limit:
                    break
        return changes

    async def _read_from_store(self, after: Position, limit: int) -> list[Change]:
        args = {"space": self._replica.name, "prefix": self._prefix, "limit": limit, "max_bytes": store.SCRIPT_BYTES}
        while True:
            page = await self._kernel.scripts.call(store.CHANGES, {"after": after, **args})
            if page.through is None:
                raise HistoryGone(
                    f"The history of this space runs from revision {page.floor} to {page.head.revision}, and does not "
                    f"go on from {after.revision}. List the space afresh, and watch from that revision."
                )
            self.position = after = page.through
            self._has_asked = True
            if page.changes or page.through == page.head:
                return page.changes

    async def wait(self, timeout: float) -> None:
        """After a read that found nothing. Changes to other keys do not wake it, and it moves past them."""
        await happens_within(self._lull.ended, timeout)
        through = self._lull.through if self._lull.ended.is_set() else self._replica.position
        if through and self.position and through.revision > self.position.revision:
            self.position = through
