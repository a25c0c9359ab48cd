"""The one cache behind pull and push: rendered replies by space and key, bounded in bytes."""

from collections import OrderedDict
from dataclasses import dataclass

from sidecar.core.formats.documents import trimmed

_OVERHEAD_BYTES = 500


@dataclass(slots=True)
class Cached:
    body: bytes | None  # None if the key has no value
    as_of: int  # the space's revision
    # On the monotonic clock: when it was known to be current by itself, and when its key expires.
    known_at: float
    expires_at: float
    # It belongs to this life of its space's replica, and means nothing in another.
    life: object
    # A write had an outcome that this sidecar did not see, at `known_at`. Only a later reading replaces the entry.
    is_in_doubt: bool = False


class Cache:
    def __init__(self, max_bytes: int) -> None:
        self._max_bytes = max_bytes
        self._entries: OrderedDict[tuple[str, str], Cached] = OrderedDict()
        self.size = 0

    def get(self, space: str, key: str, life: object) -> Cached | None:
        entry = self._entries.get((space, key))
        if entry is None or entry.life is not life:
            return None
        self._entries.move_to_end((space, key))
        return entry

    def put(self, space: str, key: str, entry: Cached) -> None:
        self.drop(space, key)
        entry.body = entry.body and trimmed(entry.body)
        self._entries[space, key] = entry
        self.size += _weight(entry)
        while self.size > self._max_bytes:
            self.size -= _weight(self._entries.popitem(last=False)[1])

    def drop(self, space: str, key: str) -> None:
        if entry := self._entries.pop((space, key), None):
            self.size -= _weight(entry)


def _weight(entry: Cached) -> int:
    return len(entry.body or b"") + _OVERHEAD_BYTES
