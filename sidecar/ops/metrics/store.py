"""The metrics scripts, with the types of their results."""

from msgspec import Struct

from sidecar.core.redis.script_protocol import Page, Script


class Minute(Struct):
    now: int
    fields: list[str]  # names and values in turn


GAUGES = Script("read_gauges", Page[tuple[str, float, list[str]]])
RECORD = Script("record_signals", bool, grows=True)
MINUTE = Script("read_signals", Minute)
BACKLOG = Script("read_backlog", list[str])
