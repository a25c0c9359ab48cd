"""The only door to Redis. Calls made at about the same time travel, and run, as one batch."""

import asyncio
import logging
import re
import time
from collections import deque
from collections.abc import Awaitable, Callable
from contextlib import suppress
from contextvars import ContextVar
from functools import partial
from typing import Any, NamedTuple, TypeVar

import msgspec
from redis.exceptions import NoScriptError, OutOfMemoryError, ResponseError

from sidecar.core import timing
from sidecar.core.errors import OUTAGES, BackendUnavailable, ScriptFailed, SidecarError, StorageFull
from sidecar.core.journal import JOURNAL
from sidecar.core.journal.appender import Appender
from sidecar.core.meter import Meter
from sidecar.core.namespace import FORMATS, Level, Namespace
from sidecar.core.redis.link import RedisLink
from sidecar.core.redis.lua_library import LuaLibrary
from sidecar.core.redis.replication import Replication, Unconfirmed
from sidecar.core.redis.script_protocol import Batch, Call, Failure, OutboxItem, Page, Reply, Result, Script
from sidecar.core.tasks.background import outlast_outages

log = logging.getLogger(__name__)

T = TypeVar("T")
P = TypeVar("P", bound=Page[Any])

# These, and the work budget in `tx.lua`, bound how long one batch holds Redis.
_BATCH_CALLS = 128
BATCH_BYTES = 512 * 1024

_REDIS_FULL = (
    "Redis has reached its maxmemory. Work off the backlog, drop dead letters, purge state or give Redis more memory."
)
_CLOSED = "The namespace is closed while its backends are checked; /readyz says why."
_NO_RIGHT = re.compile("ACL failure|The user executing the script can't")  # the second up to Redis 7.0

# The agent of another region whose call this task serves. Scripts take it for `tx.agent`.
VISITOR: ContextVar[str | None] = ContextVar("visitor", default=None)

_encode = msgspec.msgpack.Encoder().encode
_decode_reply = msgspec.msgpack.Decoder(Reply).decode


class _Pending(NamedTuple):
    call: Call
    script: Script[Any]
    result: "asyncio.Future[Result]"


class Scripts:
    def __init__(
        self,
        link: RedisLink,
        library: LuaLibrary,
        namespace: Namespace,
        agent: str,
        instance: str,
        min_replicas: int,
        meter: Meter,
        appender: Appender,
    ) -> None:
        self.epoch: str | None = None
        self.full: str | None = None
        # For hints, which may go out before the journal has the batch; and for what shows its writes, which may not.
        self.on_reply: list[Callable[[Reply], Awaitable[None]]] = []
        self.on_stored: list[Callable[[Reply], Awaitable[None]]] = []
        self.on_closed: list[Callable[[], None]] = []
        # Called before any script runs on a new connection, whose server may have lost writes.
        self.on_connect: list[Callable[[], None]] = []
        # Awaited with what a script has emitted, before its caller gets the result.
        self.on_outbox: list[Callable[[OutboxItem], Awaitable[None]]] = []
        # By a refusal's code: what removes its cause, given its fields. `call` then runs the script again.
        self.remedies: dict[str, Callable[[dict[str, Any]], Awaitable[None]]] = {}
        self._link = link
        self.library = library
        self.program = library.join()
        self._features: str | None = None  # see `Batch`
        self._unverified: list[str] | None = None
        self._meter = meter
        self._meta_key = f"{namespace.key_prefix}meta".encode()
        self._agent = agent
        self._instance = instance
        self._pending: deque[_Pending] = deque()
        self._has_pending = asyncio.Event()
        self._clock_offset_ms: float | None = None
        self._replication = Replication(link, min_replicas) if min_replicas else None
        self._seen = ""
        self._highest_fence = 0
        self._is_arriving = True
        self._appender = appender
        link.on_change.append(self._on_link_change)
        appender.on_needs_batch.append(self._has_pending.set)

    @property
    def unconfirmed(self) -> str | None:
        """Why scripts are refused although Redis answers."""
        return self._replication.fault if self._replication else None

    @property
    def has_clock(self) -> bool:
        return self._clock_offset_ms is not None

    def now(self) -> float:
        """Unix time on Redis's clock, which `tx.now` is on; this machine's until Redis has answered once."""
        if self._clock_offset_ms is None:
            return time.time()
        return asyncio.get_running_loop().time() + self._clock_offset_ms / 1000

    def _on_link_change(self) -> None:
        self._is_arriving = True
        if self._link.fault:
            unknown = f"{self._link.fault} The outcome is unknown; repeat the call."
            self._appender.forget_pieces(BackendUnavailable(unknown))
        else:
            for callback in self.on_connect:
                callback()

    def can_run(self, level: Level) -> bool:
        return level.format in FORMATS and level.features <= self.library.on_first_use.keys()

    def run_features(self, features: frozenset[str]) -> None:
        """Use the program that has the Lua of these features."""
        if features != self.program.features:
            self.program = self.library.join(features)
            self._features = " ".join(sorted(features)) or None
            self._unverified = [name for feature in features for name in self.library.extra_commands[feature]] or None

    def _switch_program(self, in_use: str) -> bool:
        features = frozenset(in_use.split())
        # If Redis has fewer than the program, it has lost writes, and the gate decides what is in use.
        if not self.program.features <= features <= self.library.on_first_use.keys():
            return False
        self.run_features(features)
        self._features = in_use or None
        return True

    def _report_closed(self) -> None:
        for callback in self.on_closed:
            callback()

    async def call(self, script: Script[T], args: object = None, receipt: str | None = None) -> T:
        """Run a script and put what it emits into the log. With `receipt`, a repeat gets the first result."""
        while (result := await self.submit(script, args, receipt)).refusal and result.refusal.code in self.remedies:
            await self.remedies[result.refusal.code](result.refusal.fields)
        return await self.finish(script, result)

    async def pages(self, script: Script[P], args: dict[str, Any]) -> list[P]:
        """Run a script again from each page's cursor, until it is through. Other scripts run in between."""
        pages = [await self.call(script, args)]
        while pages[-1].cursor is not None:
            pages.append(await self.call(script, args | {"cursor": pages[-1].cursor}))
        return pages

    async def collect(self, script: Script[Page[T]], args: dict[str, Any]) -> list[T]:
        return [item for page in await self.pages(script, args) for item in page.items]

    def submit(self, script: Script[Any], args: object = None, receipt: str | None = None) -> "asyncio.Future[Result]":
        """The first half of `call`, for those who start many at once. Calls run in the order of submission."""
        if self._link.fault:
            raise BackendUnavailable(self._link.fault)
        if self.unconfirmed and not script.ungated:
            raise BackendUnavailable(self.unconfirmed)
        if self._appender.fault and not script.unjournalled:
            raise BackendUnavailable(self._appender.fault)
        # Redis would refuse it, and that answer would close a gate that has opened meanwhile.
        if self.epoch is None and not (script.ungated or script.unjournalled):
            raise BackendUnavailable(_CLOSED)
        result = asyncio.get_running_loop().create_future()
        flags = (script.ungated, script.unjournalled, script.grows, script.routine)
        call = Call(script.name, msgspec.Raw(_encode(args)), receipt, *flags, VISITOR.get())
        self._pending.append(_Pending(call, script, result))
        self._has_pending.set()
        return result

    async def finish(self, script: Script[T], result: Result) -> T:
        if result.closed:
            self._report_closed()
            raise BackendUnavailable(_CLOSED)
        if result.failed:
            with suppress(*OUTAGES):  # a timer relays what is left in the outbox
                await self._relay(result)
            raise ScriptFailed
        if refusal := result.refusal:
            raise SidecarError.by_code[refusal.code](refusal.detail, **refusal.fields)
        if result.outbox:
            await self._relay(result)
        return script.decoder.decode(result.value)

    async def _relay(self, result: Result) -> None:
        if result.outbox:
            visitor = VISITOR.set(None)  # to admit events is this sidecar's own work
            try:
                for relay in self.on_outbox:
                    await relay(result.outbox)
            finally:
                VISITOR.reset(visitor)

    async def run(self) -> None:
        while True:
            await self._has_pending.wait()
            self._has_pending.clear()
            while (batch := self._take_batch()) or self._appender.needs_batch:
                self._appender.needs_batch = False
                try:
                    await self._run_batch(batch)
                except OUTAGES as outage:
                    _fail_all(batch, outage)

    def _take_batch(self) -> list[_Pending]:
        batch: list[_Pending] = []
        size = 0
        while self._pending and len(batch) < _BATCH_CALLS and size < BATCH_BYTES:
            # Such a script may close or wipe Redis, which must not fall between another's writes and their record.
            if batch and (batch[0].call.unjournalled or self._pending[0].call.unjournalled):
                break
            pending = self._pending.popleft()
            if self.unconfirmed and not pending.call.ungated:
                _fail(pending, BackendUnavailable(self.unconfirmed))
            if not pending.result.done():
                batch.append(pending)
                size += len(pending.call.args)
        return batch

    async def _run_batch(self, batch: list[_Pending]) -> None:
        try:
            reply = await self._evaluate(batch, is_full=False)
            self.full = reply.full
        except OutOfMemoryError:
            self.full = _REDIS_FULL
            for pending in batch:
                if pending.script.grows:
                    _fail(pending, StorageFull(_REDIS_FULL))
            batch = [pending for pending in batch if not pending.script.grows]
            reply = await self._evaluate(batch, is_full=True)
        self._pending.extendleft(reversed(batch[len(reply.results) :]))
        for callback in self.on_reply:
            await callback(reply)
        if report := reply.journal:
            await self._appender.follow(report, all(pending.script.routine for pending in batch))
        if not (report and report.waits):
            await self._answer(batch, reply)
            return
        batch = batch[: len(reply.results)]
        for pending, result in zip(batch, reply.results, strict=True):
            if result.early and not pending.result.done():
                pending.result.set_result(result)
        self._appender.hold(
            report, partial(self._answer_held, batch, reply, time.monotonic()), partial(_fail_all, batch)
        )

    async def _answer_held(self, batch: list[_Pending], reply: Reply, since: float) -> None:
        self._meter.observe("journal_wait_seconds", time.monotonic() - since)
        await self._answer(batch, reply)

    async def _answer(self, batch: list[_Pending], reply: Reply) -> None:
        # To lose what neither replicas nor the journal had confirmed breaks no promise.
        report = reply.journal
        is_stored = not report or (report.phase != "closed" and (report.waits or report.last == report.stored))
        if reply.seen and is_stored and (reply.unconfirmed or not self._replication):
            self._seen = reply.seen
        for callback in self.on_stored:
            await callback(reply)
        for pending, result in zip(batch, reply.results, strict=False):
            if not pending.result.done():
                pending.result.set_result(result)

    async def _evaluate(self, batch: list[_Pending], is_full: bool) -> Reply:
        clock = asyncio.get_running_loop().time
        calls = [pending.call for pending in batch]
        request = Batch(self._agent, self._instance, FORMATS[-1], calls, self._highest_fence, self.epoch)
        request.full = _REDIS_FULL if is_full else None
        is_routine = all(pending.script.routine for pending in batch)
        if not is_routine:
            self._link.note_work()
        if self._replication and batch:
            request.confirm = self._replication.request(is_routine)
        if self._is_arriving:
            request.arriving = self._seen
        while True:
            if self._clock_offset_ms is not None:
                request.not_after = int((clock() + timing.BACKEND_DEADLINE_SECONDS) * 1000 + self._clock_offset_ms)
            request.features, request.unverified = self._features, self._unverified
            if JOURNAL.feature in self.program.features:
                request.journal = request.journal or self._appender.request()
            program = self.program.when_full if is_full else self.program.usual
            arguments = (b"1", self._meta_key, _encode(request))
            answer = await self._link.execute(b"EVALSHA", program.sha, *arguments)
            if isinstance(answer, NoScriptError):
                answer = await self._link.execute(b"EVAL", program.source, *arguments)
            if isinstance(answer, ResponseError):
                if request.journal:
                    self._appender.put_back(request.journal)
                raise self._explain(answer, is_full)
            try:
                reply = _decode_reply(answer)
            except msgspec.ValidationError as error:
                scripts = ", ".join(sorted({call.script for call in request.calls}))
                self._report(Failure("(closing)", f"the reply to {scripts} is malformed: {error}"))
                raise ScriptFailed from None
            for failure in reply.failures:
                self._report(failure)
            self._clock_offset_ms = reply.now - clock() * 1000
            if reply.features is not None:
                request.cannot_switch = not self._switch_program(reply.features)
            # Late although it was answered in time: Redis's clock is not where we thought, and nothing has run.
            elif not reply.late:
                break
        if reply.verified and request.unverified is self._unverified:
            self._unverified = None
        # Unless the connection has been given up since it answered, or Redis has yet to catch up with the journal.
        is_closed = reply.journal is not None and reply.journal.phase == "closed"
        self._is_arriving = bool(self._link.fault) or is_closed or reply.arrive_again
        if self._replication and reply.unconfirmed:
            try:
                await self._replication.confirm(reply.unconfirmed)
            except Unconfirmed:
                self._report_closed()
                raise
        if reply.seen and (reply.unconfirmed or not self._replication):
            self._highest_fence = max(self._highest_fence, int(reply.seen.rpartition(" ")[2]))
        return reply

    def _report(self, failure: Failure) -> None:
        log.error("a script failed", extra={"script": failure.script, "reason": self.program.locate(failure.error)})
        self._meter.count("script_failures", failure.script)
        if _NO_RIGHT.search(failure.error):
            self._report_closed()  # the gate stays closed for as long as the right is missing

    def _explain(self, error: ResponseError, is_full: bool) -> Exception:
        if isinstance(error, OutOfMemoryError) and not is_full:
            return error
        reason = self.program.locate(str(error)).rstrip(".")
        if "No space left" in reason:
            return StorageFull(f"Redis cannot write to its disk: {reason}.")
        # A replica, a moved slot, missing rights: another server, or a later try, may do better.
        self._link.drop(f"Redis refused the call: {reason}.")
        return BackendUnavailable(self._link.fault)


async def take_back(undo: Callable[[], Awaitable[object]]) -> None:
    """Undo what a call may have granted although its caller never heard. `undo` says whether it found anything."""
    # A call that is still on its way to Redis may run until its deadline.
    certain_at = time.monotonic() + timing.BACKEND_DEADLINE_SECONDS

    async def attempt() -> object:
        try:
            return await undo()
        except ScriptFailed:
            return False  # a repeat may fail for ever, and what was granted expires

    while True:
        is_certain = time.monotonic() >= certain_at
        if await outlast_outages(attempt) or is_certain:
            return
        await asyncio.sleep(certain_at - time.monotonic() + 0.01)


def _fail_all(batch: list[_Pending], outage: SidecarError) -> None:
    for pending in batch:
        _fail(pending, type(outage)(outage.detail))


def _fail(pending: _Pending, error: Exception) -> None:
    if not pending.result.done():
        pending.result.set_exception(error)
