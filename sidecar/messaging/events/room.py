"""Refuses new events while a store is full, early enough that acks still have room for theirs."""

from sidecar.core.errors import BackendUnavailable, StorageFull
from sidecar.core.formats.durations import describe_duration
from sidecar.core.formats.times import parse_time
from sidecar.core.kernel import Kernel
from sidecar.core.log.entries import Entry
from sidecar.core.nats.label import SHORTER_DEDUP, dedup_window_of
from sidecar.core.nats.sizes import PUBLISHERS_SHARE
from sidecar.core.nats.stream import StreamInfo
from sidecar.core.redis.script_protocol import Page, Script

_HAS_ROOM = Script("has_room", bool, grows=True)
_FLOOR_HOLDER = Script("floor_holder", Page[tuple[int, str]])
_RETENTION = "the log's retention and dedup window (SIDECAR_LOG_RETENTION, SIDECAR_DEDUP_WINDOW)"


class Room:
    def __init__(self, kernel: Kernel) -> None:
        self._intake = kernel.intake
        self._scripts = kernel.scripts
        self._gate = kernel.gate

    async def require(self, entries: list[Entry]) -> None:
        if self._scripts.full and self._gate.reason is None:
            await self._scripts.call(_HAS_ROOM)
        if info := await self._intake.shortage(entries, PUBLISHERS_SHARE):
            raise StorageFull(
                f"The log is full ({info.state.bytes} of {info.config['max_bytes']} bytes, the last tenth being kept "
                f"for acks). Its oldest events are held by {await self._floor_holder()}. "
                f"Resolve that, or raise SIDECAR_LOG_MAX_BYTES.{self._about_dedup(info)}"
            )

    def _about_dedup(self, info: StreamInfo) -> str:
        window = dedup_window_of(info)
        if self._scripts.now() - parse_time(info.state.first_ts) >= window:
            return ""
        return (
            f" All of it lies within the dedup window of {describe_duration(window)}, which is never dropped: "
            f"to keep less, {SHORTER_DEDUP}."
        )

    async def _floor_holder(self) -> str:
        try:
            holders = await self._scripts.collect(_FLOOR_HOLDER, {})
        except BackendUnavailable:
            return "something that only Redis knows, and Redis is away"
        return f"{min(holders)[1]}, and by {_RETENTION}" if holders else _RETENTION
