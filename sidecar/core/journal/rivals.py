"""Finds out whether another Redis serves the namespace, so that two primaries do not take turns for ever."""

import asyncio

from sidecar.core import timing
from sidecar.core.journal.appender import Appender
from sidecar.core.journal.status import READ
from sidecar.core.redis.script_protocol import Signal
from sidecar.core.redis.scripts import Scripts
from sidecar.core.tasks.background import Background, happens_within
from sidecar.core.waiting.signals import Signals


class Rivals:
    def __init__(
        self, scripts: Scripts, appender: Appender, signals: Signals, background: Background, instance: str
    ) -> None:
        self._scripts = scripts
        self._appender = appender
        self._signals = signals
        self._instance = instance
        self._asked: str | None = None
        self._answered = asyncio.Event()
        signals.on("who_serves", lambda question: background.errand(self._answer(*question)))
        signals.on("serving", self._on_answer)

    async def is_served(self, term: str) -> bool:
        """Whether some sidecar reaches a Redis that is in this term. A wrong no is safe: the marker shuts that out."""
        self._asked = term
        self._answered.clear()
        await self._signals.tell_others([Signal("who_serves", (term, self._instance))])
        return await happens_within(self._answered, timing.RIVAL_SECONDS)

    def _on_answer(self, term: str) -> None:
        if term == self._asked:
            self._answered.set()

    async def _answer(self, term: str, asker: str) -> None:
        # Redis is asked, since it may be the asker's own, and have lost the term since its last reply.
        if self._appender.term == term and (await self._scripts.call(READ, {})).term == term:
            await self._signals.tell_others([Signal("serving", term, asker)])
