"""When a schedule is due. A slot is such a time, in milliseconds since 1970."""

import re
from collections.abc import Iterator
from datetime import datetime
from functools import cache
from itertools import islice, takewhile
from typing import NamedTuple, Protocol
from zoneinfo import ZoneInfo, available_timezones

from sidecar.core.formats.names import shown

_ALIASES = {
    "@yearly": "0 0 1 1 *",
    "@annually": "0 0 1 1 *",
    "@monthly": "0 0 1 * *",
    "@weekly": "0 0 * * 0",
    "@daily": "0 0 * * *",
    "@midnight": "0 0 * * *",
    "@hourly": "0 * * * *",
}
# How many values each field has. A longer step starts anew with the field, so `*/90` minutes would be hourly.
_FIELD_SIZES = {"minute": 60, "hour": 24, "day of the month": 31, "month": 12, "weekday": 7}
# The last field's range up to Sunday, as in SAT-SUN, which cronsim takes only with a 7.
_TO_SUNDAY = re.compile(r"\b([1-6]|MON|TUE|WED|THU|FRI|SAT)-(?:SUN|0)\b(?=\S*$)", re.IGNORECASE)
_LONGEST_LINE = 1000  # one that lists every value has under 500
_LAST_SLOT = 253_370_764_800_000  # the year 9999, at whose end `datetime` overflows


class Slots(Protocol):
    def after(self, moment: int) -> Iterator[int]: ...

    def last(self, most: int, after: int, through: int) -> list[int]:
        """The latest slots in this stretch of time, oldest first."""


class Every(NamedTuple):
    """The multiples of a period, so that they are the same whenever and wherever the schedule is made."""

    period_ms: int

    def after(self, moment: int) -> Iterator[int]:
        return iter(range((moment // self.period_ms + 1) * self.period_ms, _LAST_SLOT, self.period_ms))

    def last(self, most: int, after: int, through: int) -> list[int]:
        return list(range((after // self.period_ms + 1) * self.period_ms, through + 1, self.period_ms)[-most:])


class Cron(NamedTuple):
    line: str
    timezone: str

    def after(self, moment: int) -> Iterator[int]:
        from cronsim import CronSim

        if moment >= _LAST_SLOT:
            return
        start = datetime.fromtimestamp(moment // 1000, ZoneInfo(self.timezone))
        for time in CronSim(_ALIASES.get(self.line) or _TO_SUNDAY.sub(r"\1-7", self.line), start):
            slot = int(time.timestamp()) * 1000
            if slot >= _LAST_SLOT:
                return
            # Two times in a gap of the clock are one slot, and one in a repeated hour may have passed already.
            if slot > moment:
                yield (moment := slot)

    def last(self, most: int, after: int, through: int) -> list[int]:
        # Looks back twice as far each time, so that a long absence costs no more than a short one.
        span = 60_000 * most
        while True:
            found = list(takewhile(through.__ge__, self.after(max(after, through - span))))
            if len(found) >= most or through - span <= after:
                return found[-most:]
            span *= 2


def check_cron(line: str) -> str:
    """The line with single spaces. Raises ValueError unless it fires at some time."""
    from cronsim import CronSimError

    if len(line) > _LONGEST_LINE:
        raise ValueError(f"it has {len(line)} characters, and the limit is {_LONGEST_LINE}")
    line = " ".join(line.split())
    if line.startswith("@"):
        if line.lower() not in _ALIASES:
            raise ValueError(f"{shown(line)} is not one of {', '.join(_ALIASES)}")
        return line.lower()
    if len(line.split()) != 5 or not line.isascii():
        raise ValueError(f"{shown(line)} must have five fields: minute, hour, day of the month, month and weekday")
    try:
        fires = list(islice(Cron(line, "UTC").after(0), 1))
    except CronSimError as error:
        field = str(error).lower().removeprefix("bad ").replace("day-of-week", "weekday")
        if field == "day-of-month":
            field = "day of the month, or none of its months has that day, so it never fires"
        raise ValueError(f"{shown(line)} has a bad {field}") from None
    for (field, size), value in zip(_FIELD_SIZES.items(), line.split(), strict=True):
        if any(int(step) > size for step in re.findall(r"/(\d+)", value)):
            raise ValueError(f"{shown(line)} has a step of over {size} in its {field}; for such a period, use 'every'")
    if not fires:
        raise ValueError(f"{shown(line)} never fires")
    return line


@cache
def _zones() -> dict[str, str]:
    # "localtime" is each machine's own.
    return {name.lower(): name for name in available_timezones() - {"localtime"}}


def check_timezone(name: str) -> str:
    """The name as the database spells it."""
    if name == "UTC":
        return name
    if found := _zones().get(name.strip().lower()):
        return found
    raise ValueError(f"{shown(name)} is not an IANA time zone such as Europe/Berlin")
