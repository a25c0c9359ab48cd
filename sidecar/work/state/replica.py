"""What this sidecar knows of one space: cached keys, and while it follows the space, its latest changes.

Following means having applied every change up to `position`. So one look at the space's head confirms all cached keys
at once. A push alone confirms nothing, since a later one may have been lost.
"""

import asyncio
import time
from collections import Counter, deque
from collections.abc import Iterator
from contextlib import contextmanager
from weakref import WeakValueDictionary

import orjson

from sidecar.core.formats.limits import BATCH_ITEMS
from sidecar.core.kernel import Kernel
from sidecar.work.state import store
from sidecar.work.state.cache import Cache, Cached
from sidecar.work.state.divergences import Divergences
from sidecar.work.state.models import Change, Position

_NEVER = float("-inf")
_RECENT_CHANGES = 32


class Lull:
    """A stretch of the history in which no key with some prefix changes. Its watchers sleep through it."""

    def __init__(self) -> None:
        self.ended = asyncio.Event()
        self.through: Position | None = None  # once it has ended


class Replica:
    def __init__(self, kernel: Kernel, cache: Cache, name: str) -> None:
        self.name = name
        self.position: Position | None = None  # None unless it follows
        self.confirmed_at = _NEVER
        self.is_mirror = False  # it keeps every key that is pushed, not only those that were read
        self.watchers = 0
        self.used_at = time.monotonic()
        self.counts: Counter[str] = Counter()
        self.divergences = Divergences(name, kernel.meter)
        self._lulls: WeakValueDictionary[str, Lull] = WeakValueDictionary()  # by prefix
        self._kernel = kernel
        self._cache = cache
        self._life = object()
        self._life_began_at = _NEVER
        self._newest = 0  # the highest revision heard of, in or out of order
        self._newest_since_asking = 0  # likewise, since it last asked for the head. Redis may have lost earlier ones.
        self._recent: deque[Change] = deque(maxlen=_RECENT_CHANGES)  # empty unless it is watched
        self._syncing = asyncio.Lock()
        self._is_sync_wanted = False

    def lookup(self, key: str, oldest: float, now: float) -> Cached | None:
        """The key's entry, if it was current at `oldest` or later."""
        entry = self._cache.get(self.name, key, self._life)
        if entry and max(entry.known_at, self.confirmed_at) >= oldest and entry.expires_at > now:
            return entry
        return None

    def remember(self, key: str, reading: store.Reading, asked_at: float) -> None:
        known = self._cache.get(self.name, key, self._life)
        if asked_at < (known.known_at if known and known.is_in_doubt else self._life_began_at):
            return
        # A change that overtook this reading may have been to this key.
        if reading.head.revision >= self._newest:
            self._keep(key, reading.item, reading.head.revision, asked_at, reading.now)

    def after_write(self, key: str, revision: int | None) -> None:
        """A refused, cut off or repeated write has no push, yet its caller must not read an older value."""
        if not revision:
            self._cache.put(self.name, key, Cached(None, 0, time.monotonic(), _NEVER, self._life, is_in_doubt=True))
            return
        self._hear_of(revision)
        known = self._cache.get(self.name, key, self._life)
        if known and known.as_of < revision and not known.is_in_doubt:
            self._cache.drop(self.name, key)

    def _hear_of(self, revision: int) -> None:
        self._newest = max(self._newest, revision)
        self._newest_since_asking = max(self._newest_since_asking, revision)

    def _keep(self, key: str, item: Change | None, as_of: int, known_at: float, redis_now: int) -> None:
        body = render(item) if item and not item.deleted else None
        start = time.monotonic() if known_at == _NEVER else known_at
        expires_at = start + (item.expires_at - redis_now) / 1000 if item and item.expires_at else float("inf")
        self._cache.put(self.name, key, Cached(body, as_of, known_at, expires_at, self._life))

    def on_push(self, change: Change) -> None:
        """Also hears of this sidecar's own writes when it does not follow, so that its agent reads what it wrote."""
        self._apply(change, change.at)
        position = self.position
        if position is None:
            if self._syncing.locked():
                self.divergences.pushed_early(change.revision)
        elif change.revision <= position.revision:
            self.divergences.pushed_late(change.revision)
        elif (change.revision - 1, change.after_stamp) == (position.revision, position.stamp):
            self._advance(change)
        else:
            self.divergences.pushed_early(change.revision)
            self.sync_soon()

    def _apply(self, change: Change, redis_now: int) -> None:
        is_newest = change.revision > self._newest
        self._hear_of(change.revision)
        known = self._cache.get(self.name, change.key, self._life)
        if known and (known.is_in_doubt or known.as_of >= change.revision):
            return
        # Of a key that is not cached, a newer change may already have come and gone.
        if change.is_whole and self.position and (known or (self.is_mirror and is_newest)):
            self._keep(change.key, change, change.revision, _NEVER, redis_now)
        else:
            self._cache.drop(self.name, change.key)

    def _advance(self, change: Change) -> None:
        if self.watchers:
            self._recent.append(change)
            for length in range(len(change.key) + 1):
                self._end_lull(change.key[:length])
        self.position = change.position

    @contextmanager
    def watched(self) -> Iterator[None]:
        self.watchers += 1
        try:
            yield
        finally:
            self.watchers -= 1
            if not self.watchers:
                self._recent.clear()

    def lull(self, prefix: str) -> Lull:
        return self._lulls.setdefault(prefix, Lull())

    def _end_lull(self, prefix: str) -> None:
        if prefix in self._lulls:
            lull = self._lulls.pop(prefix)
            lull.through = self.position
            lull.ended.set()

    def stir(self) -> None:
        """Have every watcher look again."""
        for prefix in list(self._lulls):
            self._end_lull(prefix)

    def changes_after(self, position: Position, prefix: str) -> list[Change] | None:
        """All of them, whole if they have the prefix. None if only the store can say."""
        if position == self.position:
            return []
        for index, change in enumerate(self._recent):
            if (change.revision - 1, change.after_stamp) == (position.revision, position.stamp):
                changes = list(self._recent)[index:]
                return changes if all(it.is_whole for it in changes if it.key.startswith(prefix)) else None
        return None

    def on_head(self, head: Position, asked_at: float) -> None:
        """Where the space stood on a tick."""
        if head == self.position:
            self.confirmed_at = max(self.confirmed_at, asked_at)
        elif self.position:
            self.sync_soon()

    def on_removed(self, position: Position) -> None:
        """The history begins anew, which is no divergence."""
        if self.position and self.position.revision < position.revision:
            self._begin_at(position, _NEVER)

    def sync_soon(self) -> None:
        if not self._is_sync_wanted:
            self._is_sync_wanted = True
            self._kernel.background.errand(self._sync_if_following())

    async def _sync_if_following(self) -> None:
        try:
            async with self._syncing:
                self._is_sync_wanted = False
                if self.position:
                    await self._catch_up()
        except BaseException:
            self._is_sync_wanted = False
            raise

    async def confirm(self, oldest: float) -> None:
        """Follow the space, and be sure of all its changes until `oldest` at least."""
        async with self._syncing:
            if self.position is None:
                await self._kernel.gate.require_redis()
                await self._kernel.signals.join(f"space:{self.name}")
                asked_at, self._newest_since_asking = time.monotonic(), 0
                head = (await self._kernel.scripts.call(store.TEND, {"space": self.name})).head
                self._begin_at(head, asked_at)
                if self._newest > head.revision:
                    await self._catch_up()
            elif self.confirmed_at < oldest:
                await self._catch_up()

    async def _catch_up(self) -> None:
        await self._kernel.gate.require_redis()
        while start := self.position:
            asked_at, self._newest_since_asking = time.monotonic(), 0
            args = {"after": start, "prefix": "", "limit": BATCH_ITEMS, "max_bytes": store.SCRIPT_BYTES, "is_own": True}
            page = await self._kernel.scripts.call(store.CHANGES, {"space": self.name, **args})
            if page.through is None:
                self.divergences.add("its history does not go on from where this sidecar was")
                self._begin_at(page.head, asked_at)
                if self._newest == page.head.revision:
                    return
            elif self._take_in(page, page.through, start):
                self.confirmed_at, self._newest = asked_at, max(page.head.revision, self._newest_since_asking)
                return

    def _take_in(self, page: store.Changes, through: Position, start: Position) -> bool:
        """True if that was all."""
        stamp = start.stamp
        for change in page.changes:
            change.after_stamp, stamp = stamp, change.stamp
            if self.position and change.revision > self.position.revision:
                self.divergences.fetched(change.revision)
                # Its time left is not known here, so a key that expires is fetched when it is next read.
                self._apply(change, change.expires_at or 0)
                if change.size > store.PUSHED_BYTES:
                    change.value = change.patch = None
                self._advance(change)
        return through == page.head

    def _begin_at(self, position: Position | None, confirmed_at: float) -> None:
        self.stir()
        self.position, self.confirmed_at = position, confirmed_at
        # A change may have overtaken the reply that gave this position.
        self._newest = max(position.revision, self._newest_since_asking) if position else 0
        self._forget_keys()
        self._recent.clear()

    def _forget_keys(self) -> None:
        """Also those whose reading is still under way."""
        self._life, self._life_began_at = object(), time.monotonic()

    def after_outage(self) -> None:
        """Redis may have gone back in time. A follower keeps its position, and finds out whether that still holds."""
        if self.position is None:
            self._begin_at(None, _NEVER)
        else:
            self._forget_keys()  # some may be newer than the position
            self.confirmed_at = _NEVER
            self.sync_soon()

    async def stop_following(self) -> None:
        async with self._syncing:
            if not self.watchers:
                self._begin_at(None, _NEVER)
                await self._kernel.signals.leave(f"space:{self.name}")


def render(item: Change) -> bytes:
    return orjson.dumps(item.item_view(), option=orjson.OPT_APPEND_NEWLINE)
