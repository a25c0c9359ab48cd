"""The scripts about the stores, with the types of their results."""

from msgspec import Struct

from sidecar.core.redis.script_protocol import Script


class Reading(Struct):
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


READ = Script("read_stores", Reading, ungated=True)  # the doctor opens no gate
RECORD = Script("record_stores", bool, routine=True)
