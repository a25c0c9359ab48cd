"""The times of a schedule, held against a walk through every minute."""

from datetime import UTC, datetime, timedelta
from itertools import islice, takewhile
from zoneinfo import ZoneInfo

from hypothesis import given, settings
from hypothesis import strategies as st

from sidecar.work.schedules.slots import Cron, Every, check_cron

# The day before a change of the clocks, also by half an hour and at midnight.
CHANGES = [
    ("Europe/Berlin", "2030-03-30"),
    ("Europe/Berlin", "2030-10-26"),
    ("America/New_York", "2030-11-02"),
    ("Australia/Lord_Howe", "2030-04-05"),
    ("Australia/Lord_Howe", "2030-10-04"),
    ("America/Havana", "2030-03-09"),
]
DAYS = 3


def by_the_minute(minutes, hours, zone, start):
    """A fixed time fires when the wall clock first reaches or passes it."""
    highest = start.astimezone(zone).replace(tzinfo=None)
    for step in range(1, DAYS * 1440):
        moment = start + timedelta(minutes=step)
        wall, is_due = moment.astimezone(zone).replace(tzinfo=None), False
        while highest < wall:
            highest += timedelta(minutes=1)
            is_due = is_due or (highest.minute in minutes and highest.hour in hours)
        if is_due:
            yield int(moment.timestamp() * 1000)


@settings(max_examples=60)
@given(
    st.sampled_from(CHANGES),
    st.sets(st.sampled_from([0, 15, 30, 59]), min_size=1),
    st.sets(st.sampled_from([0, 1, 2, 3, 23]), min_size=1),
)
def test_a_fixed_time_fires_once_a_day_whatever_the_clocks_do(change, minutes, hours):
    start = datetime.fromisoformat(change[1]).replace(tzinfo=UTC)
    expected = list(by_the_minute(minutes, hours, ZoneInfo(change[0]), start))
    cron = Cron(f"{','.join(map(str, minutes))} {','.join(map(str, hours))} * * *", change[0])
    begin, end = int(start.timestamp() * 1000), expected[-1]

    assert list(takewhile(lambda slot: slot <= end, cron.after(begin))) == expected
    assert cron.last(4, begin, end) == expected[-4:]
    for moment in range(begin, end, 20 * 60_000):  # each start gives the same next slot
        assert next(cron.after(moment)) == next(slot for slot in expected if slot > moment)


@given(st.integers(1000, 10**9), st.integers(0, 2 * 10**12), st.integers(0, 10**10), st.integers(1, 5))
def test_the_last_slots_of_a_period_are_those_before_the_next(period, after, span, most):
    last = Every(period).last(most, after, after + span)
    assert len(last) == min(most, (after + span) // period - after // period)
    if last:
        assert list(islice(Every(period).after(last[0] - 1), most + 1))[: len(last)] == last
        assert next(Every(period).after(last[-1])) > after + span


@settings(max_examples=300)
@given(st.lists(st.text("0123*/-,L#WMONJAN ", min_size=1, max_size=5) | st.just("*"), min_size=4, max_size=6))
def test_any_line_is_refused_in_words_or_fires(fields):
    try:
        line = check_cron(" ".join(fields))
    except ValueError as error:
        assert "'" in str(error)
    else:
        assert next(Cron(line, "Asia/Kathmandu").after(0)) > 0


def test_a_range_of_weekdays_may_end_on_sunday():
    def times(weekdays):
        return list(islice(Cron(check_cron(f"0-0 1-1 * * {weekdays}"), "UTC").after(0), 8))

    for written, meant in {"sat-Sun": "6,0", "MON-SUN": "*", "2,5-0": "2,5,6,0", "SUN-SUN": "0"}.items():
        assert times(written) == times(meant), written
