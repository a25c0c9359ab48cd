"""How long single commands hold Redis, by its SLOWLOG."""

from collections import defaultdict
from collections.abc import Iterator
from contextlib import contextmanager

import redis

from benchmarks.lab import Lab

MOST_SCRIPT_MS = 50

_THRESHOLD_MICROSECONDS = 200
_ENTRIES = 1_000_000


class SlowLog:
    def __init__(self, lab: Lab) -> None:
        self.longest_ms: dict[str, list[float]] = defaultdict(list)
        self._redis = lab.cleanup.enter_context(redis.Redis.from_url(lab.redis.url, socket_timeout=60))
        self._redis.config_set("slowlog-log-slower-than", _THRESHOLD_MICROSECONDS)
        self._redis.config_set("slowlog-max-len", _ENTRIES)

    @contextmanager
    def watching(self, phase: str) -> Iterator[None]:
        """Notes the longest command meanwhile, or the threshold if none reached it."""
        self._redis.slowlog_reset()
        yield
        durations = [entry["duration"] for entry in self._redis.slowlog_get(_ENTRIES)]
        self.longest_ms[phase].append(max(durations, default=_THRESHOLD_MICROSECONDS) / 1e3)
