"""Finding dead letters by subscription and by group. A group is a subscription's letters that have a like error."""

import asyncio
import re
import sys
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass, field
from functools import lru_cache
from typing import NamedTuple

from sidecar.core.formats.names import digest
from sidecar.core.redis.scripts import Scripts
from sidecar.messaging.queues import store
from sidecar.messaging.queues.models import Letter

MOST_GROUPED = 100_000
EXAMPLES = 3

_IDS_AT_ONCE = 2000
_OUTLINES_AT_ONCE = 100
_REMEMBER_SECONDS = 60
_SHORTEST_OWN_NAME = 4  # a shorter id or subject may well be a word of the message
_VARYING = re.compile(
    r"(?P<code>\b(?:http(?:/[\d.]+)?|status|code|errno|error|signal)[\"' :=]{1,4}\d{1,3}\b"
    r"|(?:\A|(?:\b(?:returned|answered|failed|with|got)|error|exception|_code)[\"' :=(]{1,4})[45]\d\d\b)"
    r"|\b[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}\b"
    r"|(?<![a-z0-9])[a-z]*+\d[a-z0-9]*+(?:[.,]\d[a-z0-9]*+)*+",
    re.IGNORECASE,
)


def likeness(error: str, own_names: Sequence[str | None] = ()) -> str:
    """The error without what differs from event to event: its own names, and words with digits other than codes."""
    for name in own_names:
        if name and len(name) >= _SHORTEST_OWN_NAME:
            error = error.replace(name, "0")
    return _without_numbers(error)


@lru_cache(maxsize=64)  # most letters repeat a few long errors
def _without_numbers(error: str) -> str:
    return _VARYING.sub(lambda found: found["code"] or "#", error.strip())


class _Membership(NamedTuple):
    group: str
    wording: int  # a hash of the exact error

    @classmethod
    def of(cls, letter: Letter) -> "_Membership":
        head, error = letter.head, letter.error or ""
        like = likeness(error, (head.subject, head.id, head.run) if head else ())
        return cls(sys.intern(digest(letter.subscription, like)), hash(error))


@dataclass(slots=True)
class Group:
    id: str
    wording: int
    varies: bool = False
    ids: list[str] = field(default_factory=list)  # oldest first
    # Its first letters and its last, without their events.
    outlines: list[Letter] = field(default_factory=list)


class Grouping(NamedTuple):
    groups: list[Group]  # those that were asked for
    group_count: int
    grouped: int  # how many letters are in any group
    letters: store.LetterCount


class DeadGroups:
    def __init__(self, scripts: Scripts) -> None:
        self._scripts = scripts
        # By id. A letter never changes, so a dashboard that asks again and again has only the new ones read.
        self._known: dict[str, _Membership] = {}
        self._forgetting: asyncio.TimerHandle | None = None

    async def find(
        self, subscription: str | None, group: str | None, after: str, through: str | None, limit: int | None
    ) -> list[str]:
        """The ids of matching letters, oldest first."""
        found: list[str] = []
        step = min(limit, _IDS_AT_ONCE) if limit and not group else _IDS_AT_ONCE
        async for ids in self._scan(subscription, after, through, step):
            found += [id for id, it in await self._memberships(ids) if it.group == group] if group else ids
            if limit and len(found) >= limit:
                break
        return found[:limit]

    async def summarise(self, subscription: str | None, skip: int, limit: int) -> Grouping:
        """The groups among the oldest `MOST_GROUPED` letters, largest first."""
        letters = await self._scripts.call(store.COUNT_DEAD, {"subscription": subscription})
        groups: dict[str, Group] = {}
        grouped = 0
        async for ids in self._scan(subscription, "0", letters.through, _IDS_AT_ONCE):
            for id, it in await self._memberships(ids[: MOST_GROUPED - grouped]):
                group = groups.get(it.group) or groups.setdefault(it.group, Group(it.group, it.wording))
                group.ids.append(id)
                group.varies |= it.wording != group.wording
                grouped += 1
            if grouped == MOST_GROUPED:
                break
        ranked = sorted(groups.values(), key=lambda it: -len(it.ids))
        chosen = ranked[skip : skip + limit]
        await asyncio.gather(*map(self._add_outlines, chosen))
        return Grouping([it for it in chosen if it.outlines], len(ranked), grouped, letters)

    async def _add_outlines(self, group: Group) -> None:
        while group.ids and not group.outlines:
            ids = group.ids[:EXAMPLES] + group.ids[EXAMPLES:][-1:]
            group.outlines = await self._scripts.collect(store.OUTLINE_DEAD, {"ids": ids})
            if not group.outlines:  # retried or dropped since the scan
                group.ids = group.ids[EXAMPLES:-1]

    async def _scan(
        self, subscription: str | None, after: str, through: str | None, step: int
    ) -> AsyncIterator[list[str]]:
        args = {"subscription": subscription, "through": through, "limit": step}
        while ids := await self._scripts.call(store.DEAD_IDS, args | {"after": after}):
            yield ids
            if len(ids) < step:
                return
            after = ids[-1]

    async def _memberships(self, ids: list[str]) -> list[tuple[str, _Membership]]:
        """Of those that still exist."""
        if len(self._known) > 2 * MOST_GROUPED:
            self._forget()
        if self._forgetting:
            self._forgetting.cancel()
        self._forgetting = asyncio.get_running_loop().call_later(_REMEMBER_SECONDS, self._forget)

        known = self._known  # stays whole, even if it is forgotten meanwhile
        new = [id for id in ids if id not in known]
        for start in range(0, len(new), _OUTLINES_AT_ONCE):
            outlines = await self._scripts.collect(store.OUTLINE_DEAD, {"ids": new[start : start + _OUTLINES_AT_ONCE]})
            known.update((letter.id, _Membership.of(letter)) for letter in outlines)
        return [(id, known[id]) for id in ids if id in known]

    def _forget(self) -> None:
        self._known = {}
