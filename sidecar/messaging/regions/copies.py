"""A peer's events in this region's log."""

from collections.abc import AsyncGenerator

import msgspec

from sidecar.core.log.log import Log
from sidecar.core.nats.stream import StreamState

_READ_AT_ONCE = 256


class _Copy(msgspec.Struct):
    sidecarlogged: str = "0"


async def stamps_from(
    log: Log, region: str, state: StreamState, since: float = 0
) -> AsyncGenerator[tuple[int, int], None]:
    """Each one's sequence here and the microsecond at which its origin logged it, from the newest back to `since`."""
    first = max(state.first_seq, 1)
    for end in range(state.last_seq, first - 1, -_READ_AT_ONCE):
        for entry in await log.get(list(range(end, max(end - _READ_AT_ONCE, first - 1), -1))):
            if entry.head and entry.head.region == region and not entry.to:
                yield entry.sequence, int(msgspec.json.decode(entry.body, type=_Copy).sidecarlogged)
            if (entry.logged_at or since) < since:
                return
