"""When a store fills, from how it has grown and how long it keeps its data. No I/O."""

import math
from typing import NamedTuple

from msgspec import Struct

HOUR = 3600
DAY = 24 * HOUR
# Growth over less time than this says nothing.
_SHORTEST_SECONDS = 10
# Without a retention, a store must grow for longer to show a trend: Redis keeps each ack for 15 minutes.
_SHORTEST_TREND_SECONDS = HOUR / 2


class Sample(Struct, array_like=True, frozen=True):
    """A store at one moment. Redis has no sequences."""

    time: float
    bytes: int
    first_seq: int = 0
    last_seq: int = 0


class Forecast(NamedTuple):
    bytes_per_second: float | None = None  # None if it is too early to say
    seconds_left: float = math.inf


class Usage(NamedTuple):
    now: Sample
    capacity: float  # the bytes at which it refuses
    history: list[Sample]
    oldest: float | None = None  # when its oldest data was stored
    kept: float | None = None  # for how many seconds data stays; None if age removes nothing

    def forecast(self) -> Forecast:
        """By the last day's growth, or by the last hour's if that fills the store sooner and within a day."""
        daily, hourly = self._at(self._rate(DAY)), self._at(self._rate(HOUR))
        return hourly if hourly.seconds_left < min(daily.seconds_left, DAY) else daily

    def _rate(self, window: float) -> float | None:
        now = self.now
        # A sample with higher sequences is of a stream that has been lost since.
        known = [it for it in self.history if it.last_seq <= now.last_seq and it.first_seq <= now.first_seq]
        if self.oldest is not None and self.kept is not None:
            # The stream itself shows that all it holds came since then, so a forecast needs no sample.
            known.append(Sample(self.oldest, 0, now.first_seq, now.first_seq))
        shortest = _SHORTEST_SECONDS if self.kept else _SHORTEST_TREND_SECONDS
        if (then := self._nearest(known, window, shortest)) is None:
            return None
        if self.kept:
            # What has come in: the growth, and what has made way for it.
            gone = min((now.first_seq - then.first_seq) / (then.last_seq - then.first_seq + 1 or 1), 1)
            return max(now.bytes - then.bytes * (1 - gone), 0) / (now.time - then.time)
        # A step up that has levelled off since is no trend.
        halfway = self._nearest(known, (now.time - then.time) / 2, _SHORTEST_SECONDS) or then
        return max(min((now.bytes - it.bytes) / (now.time - it.time) for it in (then, halfway)), 0)

    def _nearest(self, samples: list[Sample], age: float, least_age: float) -> Sample | None:
        old_enough = (it for it in samples if self.now.time - it.time >= least_age)
        return min(old_enough, key=lambda it: abs(math.log((self.now.time - it.time) / age)), default=None)

    def _at(self, rate: float | None) -> Forecast:
        room = self.capacity - self.now.bytes
        if room <= 0 or not rate:
            return Forecast(rate, 0 if room <= 0 else math.inf)
        if self.kept is None:
            return Forecast(rate, room / rate)
        # It grows until its oldest data is due, then trades old for new, and is level once all has been replaced.
        age = max(0 if self.oldest is None else self.now.time - self.oldest, _SHORTEST_SECONDS)
        growing = max(self.kept - age, 0)
        if rate * growing > room:
            return Forecast(rate, room / rate)
        if rate * self.kept <= self.capacity:
            return Forecast(rate)
        at_turn = self.now.bytes * min(self.kept / age, 1) + rate * growing
        share = (self.capacity - at_turn) / (rate * self.kept - at_turn)
        return Forecast(rate, growing + share * (self.kept - growing))
