"""Shows what is in force in the namespace, and changes its durability."""

from sidecar.core.formats.times import format_time
from sidecar.core.journal.status import Status
from sidecar.core.kernel import Kernel
from sidecar.core.namespace import FORMATS
from sidecar.ops.namespace.models import Blocker, Durability, JournalView, NamespaceView
from sidecar.ops.presence.service import Presence


class NamespaceService:
    def __init__(self, kernel: Kernel, presence: Presence) -> None:
        self._kernel = kernel
        self._presence = presence

    async def view(self) -> NamespaceView:
        instances = sorted(await self._presence.instances(), key=lambda it: it.id)
        level = (await self._kernel.gate.align_level()).level
        older = [it for it in instances if FORMATS[-1] not in it.formats and level.format in it.formats]
        status = await self._kernel.journal.status()
        # Only a sidecar with the setting knows what keeps the journal from starting. The others hear it on its tick.
        reported = (it.durability_waiting for it in instances if it.id != self._kernel.instance)
        waiting = self._kernel.durability.waiting or next(filter(None, reported), None)
        return NamespaceView(
            self._kernel.namespace.name,
            level.format,
            Durability.JOURNAL if status.is_in_force else Durability.REDIS,
            sorted(level.features),
            [Blocker(it.id, it.agent, it.host, it.version) for it in older],
            status.why_pending(waiting),
            _journal_view(status) if status.phase == "open" else None,
        )

    async def change(self, wanted: Durability) -> NamespaceView:
        durability, gate = self._kernel.durability, self._kernel.gate
        # A journal without room closes the namespace, and going back is a way out of that.
        if gate.reason and wanted is Durability.REDIS and (await self._kernel.journal.status()).full:
            await durability.go_back()
            await gate.recheck()
        else:
            await gate.require_open()
            await (durability.go_forth() if wanted is Durability.JOURNAL else durability.go_back())
        return await self.view()


def _journal_view(status: Status) -> JournalView:
    return JournalView(
        bytes=status.used,
        limit_bytes=status.limit,
        snapshot_bytes=status.base.size if status.base else None,
        snapshot_limit_bytes=status.snapshot_limit,
        snapshot_at=format_time(status.snapshot_at) if status.base and status.snapshot_at else None,
        tail_bytes=status.tail_bytes,
        full=status.full,
    )
