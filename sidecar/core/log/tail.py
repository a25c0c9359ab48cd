"""The end of the log, for those who wait there for events of some types or of one run."""

import asyncio
from collections import OrderedDict
from collections.abc import Iterator
from itertools import accumulate, takewhile
from typing import NamedTuple

from nats.aio.msg import Msg

from sidecar.core.formats.limits import BATCH_ITEMS
from sidecar.core.formats.patterns import Patterns
from sidecar.core.log.entries import Head
from sidecar.core.log.log import Log
from sidecar.core.namespace import Namespace
from sidecar.core.nats.link import Listener, NatsLink
from sidecar.core.tasks.background import Background, happens_within
from sidecar.core.waiting.followers import Followers

_REMEMBERED = 2048
_RECEIPT_SECONDS = 0.005


class _Seen(NamedTuple):
    type: str
    head: Head | None = None  # NATS announces only the type


class Tail:
    def __init__(self, link: NatsLink, namespace: Namespace, log: Log, background: Background) -> None:
        self.followers = Followers(background, self._look, _keys_of, _REMEMBERED)
        self._link = link
        self._log = log
        self._prefix = namespace.subject("stored.")
        self._listener = Listener(self._prefix + ">", self._on_stored)
        self._listening = False
        self._followers_of_runs = 0
        self._announced: OrderedDict[int, _Seen] = OrderedDict()
        self._grown = asyncio.Event()
        log.on_growth.append(self._note)
        log.on_reset.append(self.wake_all)

    async def wait(self, types: Patterns, run: str | None, after: int, timeout: float) -> int:
        """Return when the log may have such an event beyond `after`, with the sequence up to which it has none."""

        def wants(seen: _Seen) -> bool:
            return (run is None or seen.head is None or seen.head.run == run) and types.match(seen.type)

        if not self._listening:
            self._listening = True
            await self._link.listen(self._listener)
            await self._log.info()
            return after  # the gate or a drain may have called `wake_all` meanwhile
        self._followers_of_runs += bool(run)
        try:
            return await self.followers.wait([run] if run else list(map(_key_of, types.tokens)), wants, after, timeout)
        finally:
            self._followers_of_runs -= bool(run)

    def wake_all(self) -> None:
        self._announced.clear()
        self.followers.wake_all()

    async def stop_listening_if_idle(self) -> None:
        if self._listening and not self.followers:
            self._listening = False
            self.wake_all()
            await self._link.unlisten(self._listener)

    async def _on_stored(self, message: Msg) -> None:
        sequence = int((message.headers or {}).get("Nats-Sequence", 0))
        if sequence not in self._announced:
            self._remember(sequence, _Seen(message.subject.removeprefix(self._prefix)))
        self._log.saw(sequence)

    def _note(self, sequence: int, head: Head | None) -> None:
        if head and self._listening:
            self._remember(sequence, _Seen(head.type, head))
        self._grown.set()

    def _remember(self, sequence: int, seen: _Seen) -> None:
        self._announced[sequence] = seen
        if len(self._announced) > _REMEMBERED:
            self._announced.popitem(last=False)

    async def _look(self, after: int) -> list[tuple[int, _Seen | None]]:
        while self._log.highest_seen <= after:
            self._grown.clear()
            await self._grown.wait()
        if self._followers_of_runs and self._log.appends_under_way:
            # NATS may announce this sidecar's own event before its receipt, which brings the run and spares a fetch.
            self._grown.clear()
            await happens_within(self._grown, _RECEIPT_SECONDS)
        end = min(self._log.highest_seen, after + BATCH_ITEMS)
        news = [(sequence, self._announced.get(sequence)) for sequence in range(after + 1, end + 1)]
        if all(seen and (seen.head or not self._followers_of_runs) for _, seen in news):
            return news
        news = [(it.sequence, _Seen(it.head.type, it.head)) async for it in self._log.scan(after, end) if it.head]
        return [*news, (end, None)]


def _key_of(pattern: list[str]) -> str:
    """What every type that it matches has among its keys: the start before a wildcard, or else one token."""
    start = ".".join(takewhile(lambda token: token not in "*>", pattern))
    return start or next((token for token in pattern if token not in "*>"), "")


def _keys_of(seen: _Seen) -> Iterator[str]:
    tokens = seen.type.split(".")
    yield from ("", *accumulate(tokens, "{}.{}".format), *tokens[1:])
    if seen.head and seen.head.run:
        yield seen.head.run
