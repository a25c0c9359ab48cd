"""The primitives, joined to each other. Features are handed this and take what they need."""

from collections.abc import AsyncIterator, Callable, Iterable
from contextlib import asynccontextmanager
from pathlib import Path

from sidecar.core.clock import Clock
from sidecar.core.journal import JOURNAL
from sidecar.core.journal.appender import Appender
from sidecar.core.journal.durability import Durability, Wanted
from sidecar.core.journal.journal import Journal
from sidecar.core.journal.messages import JournalStream
from sidecar.core.journal.rebuilder import Rebuilder
from sidecar.core.journal.rivals import Rivals
from sidecar.core.journal.snapshots import Snapshots
from sidecar.core.log.blobs import Blobs
from sidecar.core.log.copies import Copies
from sidecar.core.log.intake import Intake
from sidecar.core.log.log import Log
from sidecar.core.log.tail import Tail
from sidecar.core.logins import Login
from sidecar.core.meter import Meter
from sidecar.core.namespace import Namespace, random_id
from sidecar.core.nats.link import NatsLink
from sidecar.core.nats.streams import Retention, Streams
from sidecar.core.redis.link import RedisLink
from sidecar.core.redis.lua_library import LuaLibrary, OnFirstUse
from sidecar.core.redis.scripts import Scripts
from sidecar.core.safety.formats import Formats
from sidecar.core.safety.gate import Gate
from sidecar.core.safety.rollbacks import Rollbacks
from sidecar.core.tasks.background import Background
from sidecar.core.tasks.ticker import JITTER, Tick, Ticker
from sidecar.core.tasks.timers import Timers
from sidecar.core.waiting.lines import Lines
from sidecar.core.waiting.signals import Signals
from sidecar.core.waiting.waiters import Waiters


class Kernel:
    def __init__(
        self,
        *,
        agent: str,
        namespace: str,
        nats: Login,
        redis: Login | None,
        retention: Retention,
        durability: Wanted,
        min_replicas: int,
        tick: float,
        lua_folders: Iterable[Path],
        on_first_use: Iterable[OnFirstUse],
    ) -> None:
        self.agent = agent
        self.instance = random_id()[:16]
        self.namespace = Namespace(namespace)
        self.draining = False
        self.on_drain: list[Callable[[], None]] = []
        self.background = Background()
        self.meter = Meter()
        # With replies under the namespace's subjects, a NATS user needs no right that shows it other namespaces.
        self.nats = NatsLink(nats, f"sidecar {self.instance}", self.namespace.subject("inbox"))
        self.redis = RedisLink(redis, f"{self.namespace.key_prefix}meta")
        self.lua = LuaLibrary([JOURNAL.lua, *lua_folders], [JOURNAL, *on_first_use])
        self.streams = Streams(self.nats, self.namespace, retention, wants_journal=durability == "journal")
        self.signals = Signals(self.nats, self.namespace, self.instance)
        stream = JournalStream(self.namespace, self.streams.journal)
        appender = Appender(self.nats, stream, self.signals, self.background)
        self.scripts = Scripts(
            self.redis, self.lua, self.namespace, agent, self.instance, min_replicas, self.meter, appender
        )
        rebuilder = Rebuilder(self.scripts, stream, self.instance)
        rivals = Rivals(self.scripts, appender, self.signals, self.background, self.instance)
        self.journal = Journal(self.scripts, self.redis, self.streams, stream, appender, rebuilder, rivals)
        self.log = Log(self.nats, self.namespace, self.streams.log, self.background)
        self.tail = Tail(self.nats, self.namespace, self.log, self.background)
        self.gate = Gate(self.nats, self.redis, self.scripts, self.streams, self.log, self.journal)
        self.formats = Formats(self.gate, self.scripts, self.streams, self.lua)
        self.snapshots = Snapshots(self.scripts, self.streams.journal, self.gate.suspect_if_open)
        self.durability = Durability(durability, self.scripts, self.formats, self.journal, self.snapshots, self.log)
        self.timers = Timers(self.scripts, self.gate, self.signals, self.background, horizon=tick * JITTER + 2)
        self.waiters = Waiters(self.nats, self.namespace, self.background, self.log.recent)
        self.ticker = Ticker(tick, self.gate, self.scripts, self.log, self.timers, self.waiters, self.background)
        self.lines = Lines(self.scripts, self.gate, self.signals, self.background)
        self.intake = Intake(self.gate, self.log, self.scripts, self.background)
        self.copies = Copies(self.namespace, self.streams.copies, self.scripts, self.intake, self.gate)
        self.blobs = Blobs(self.nats, self.namespace, self.streams, self.scripts)
        self.clock = Clock(self.scripts, self.copies)
        self.now = self.clock.now
        appender.on_suspicion.append(self.gate.suspect_if_open)
        self._join()

    def _join(self) -> None:
        self.nats.on_change.append(self.gate.suspect)
        self.redis.on_change.append(self.gate.suspect)
        self.log.on_suspicion.append(self.gate.suspect_if_open)
        self.scripts.on_closed.append(self.gate.suspect_if_open)
        self.signals.on("reopened", lambda _: self.gate.suspect())
        self.gate.on_change += [self.waiters.wake_all, self.tail.wake_all]
        self.gate.before_opening.append(self.durability.before_opening)
        self.scripts.on_reply += [self.waiters.on_reply, self.timers.on_reply]
        self.scripts.on_stored += [self.signals.on_reply, self.intake.on_reply]
        self.ticker.on_tick(self.durability.reconcile)
        self.ticker.on_tick(self._look_at_journal)
        self.ticker.on_tick(self.lines.reconcile)
        self.ticker.on_tick(lambda _: self.tail.stop_listening_if_idle())
        self.scripts.on_outbox.append(self.intake.relay)
        self.timers.on("outbox", self.intake.on_timer)
        self.timers.on("held_entries", self.intake.drop_held)
        self.timers.on("copies", self.copies.flush)
        self.timers.on("compare_copies", self.copies.compare)
        self.timers.on("blobs", self.blobs.on_timer)
        self.timers.on("journal", self.snapshots.tend)
        self.timers.on("rebuilt", self.snapshots.announce_rebuild)
        self.timers.on("rollback", Rollbacks(self.scripts).announce)

    async def _look_at_journal(self, tick: Tick) -> None:
        if tick.report.upkeep and self.journal.is_recording and not await self.journal.looks_whole():
            self.gate.suspect_if_open()

    @asynccontextmanager
    async def connected(self) -> AsyncIterator[None]:
        """Keep both backends connected, and nothing more."""
        async with self.background.running():
            await self.signals.start()
            for loop in (self.nats.run, self.redis.run, self.scripts.run):
                self.background.loop(loop())
            yield

    def start(self) -> None:
        """Open the gate when that is safe, and take part in the namespace's upkeep."""
        for loop in (self.gate.run, self.ticker.run, self.timers.run):
            self.background.loop(loop())

    def renew_logins(self, nats: Login, redis: Login | None) -> None:
        """They serve the next connect. A connection that is open stays so for as long as its server lets it."""
        self.nats.renew_login(nats)
        self.redis.renew_login(redis)

    def begin_drain(self) -> None:
        self.draining = True
        self.waiters.close()
        self.lines.close()
        for end_waits in self.on_drain:
            end_waits()
        self.tail.wake_all()
