"""The scripts about the stores, with the types of their results."""

from msgspec import Struct

from sidecar.core.redis.script_protocol import Page, Script
from sidecar.core.redis.scripts import Scripts


class Reading(Page[tuple[int, str]]):
    """Its items are backlogs: the first sequence of each, and its name in words."""

    now: int
    samples: list[str]
    drops_oldest: list[str]
    refusing: list[str]
    memory: int | None = None  # unless this user may not ask
    max_memory: int = 0
    backlog: tuple[str, int] | None = None  # the one that reaches furthest back, in words, and its first sequence


class Due(Struct):
    """What a tick says is to be done. Nothing is, unless the audit trail has moved on from `position`."""

    position: int
    sample: bool
    trail: bool


_READ = Script("read_stores", Reading, ungated=True, unjournalled=True)  # the doctor opens no gate
RECORD = Script("record_stores", bool, routine=True)


async def read(scripts: Scripts) -> Reading:
    pages = await scripts.pages(_READ, {})
    if backlogs := [backlog for page in pages for backlog in page.items]:
        sequence, phrase = min(backlogs)
        pages[0].backlog = phrase, sequence
    return pages[0]
