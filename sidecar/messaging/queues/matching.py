"""Which subscriptions take an event type, without trying each of them."""

from collections import defaultdict
from functools import lru_cache
from itertools import takewhile

from sidecar.core.formats.patterns import Patterns
from sidecar.core.log.definitions import Definitions
from sidecar.messaging.queues.models import Subscription

# By the tokens before a pattern's first wildcard, and then by the pattern: the subscriptions that have it.
_Index = dict[tuple[str, ...], dict[str, list[str]]]


class Matcher:
    def __init__(self, subscriptions: Definitions[Subscription]) -> None:
        self.names_for = lru_cache(maxsize=4096)(self._match)
        self._subscriptions = subscriptions
        self._index: _Index | None = None
        subscriptions.on_change.append(self._forget)

    def _forget(self, _: str | None) -> None:
        self._index = None
        self.names_for.cache_clear()

    def _build_index(self) -> _Index:
        index: _Index = defaultdict(lambda: defaultdict(list))
        for name, subscription in self._subscriptions.by_name.items():
            for pattern in subscription.record.types.split():
                index[_literal_start(pattern)][pattern].append(name)
        return index

    def _match(self, event_type: str) -> tuple[str, ...]:
        if self._index is None:
            self._index = self._build_index()
        tokens = tuple(event_type.split("."))
        found: set[str] = set()
        for length in range(len(tokens) + 1):
            for pattern, names in self._index.get(tokens[:length], {}).items():
                if Patterns([pattern]).match(event_type):
                    found.update(names)
        return tuple(sorted(found))


@lru_cache(maxsize=16384)  # the index is built anew after each change
def _literal_start(pattern: str) -> tuple[str, ...]:
    return tuple(takewhile(lambda token: token not in ("*", ">"), pattern.split(".")))
