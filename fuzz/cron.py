"""Lines of cron, against a reference that tries each day and each minute."""

import re
from collections.abc import Iterator
from datetime import UTC, datetime, timedelta
from itertools import islice

from sidecar.work.schedules.slots import Cron, check_cron

_START = datetime(2030, 3, 30, tzinfo=UTC)  # a day before Berlin's clocks go forward
_RANGES = ((0, 59), (0, 23), (1, 31), (1, 12), (0, 7))
_DAYS = 800


def _values(field: str, low: int, high: int) -> set[int]:
    found: set[int] = set()
    for term in field.split(","):
        span, _, step = term.partition("/")
        first, _, last = (f"{low}-{high}" if span == "*" else span).partition("-")
        end = int(last or (high if step else first))
        is_to_sunday = high == 7 and end == 0 < int(first)
        found |= set(range(int(first), (7 if is_to_sunday else end) + 1, int(step or 1)))
    return found


def _plain_slots(line: str) -> Iterator[int]:
    fields = line.split()
    minutes, hours, days, months, weekdays = (_values(it, *ends) for it, ends in zip(fields, _RANGES, strict=True))
    combine = all if "*" in (fields[2][0], fields[4][0]) else any
    for day in (_START + timedelta(it) for it in range(_DAYS)):
        if day.month in months and combine((day.day in days, day.isoweekday() % 7 in {it % 7 for it in weekdays})):
            yield from (
                int(day.timestamp() + 3600 * hour + 60 * minute) * 1000
                for hour in sorted(hours)
                for minute in sorted(minutes)
            )


def cron(data: bytes) -> None:
    try:
        line = check_cron(data.decode(errors="replace"))
    except ValueError:
        return
    assert check_cron(line) == line
    before = int(_START.timestamp()) * 1000 - 1
    local = Cron(line, "Europe/Berlin")
    slots = list(islice(local.after(before), 4))
    assert slots == sorted({before, *slots})[1:]
    assert not slots or local.last(2, before, slots[-1]) == slots[-2:]
    if re.fullmatch(r"[0-9*,/ -]+", line):
        expected = list(islice(_plain_slots(line), 8))
        assert list(islice(Cron(line, "UTC").after(before), len(expected))) == expected


LINES = [b"*/15 2 * * 1-5", b"5,10-20/3 0 1,31 */2 6-0", b"0 0 L FEB SAT-SUN", b"3/20 0 * * 5#2", b"@Daily"]
