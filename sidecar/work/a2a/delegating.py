"""Has an outside agent work a delivery. All that must outlive an attempt is a step of that work."""

import asyncio
import logging
import time
from contextlib import suppress
from functools import partial
from typing import TypeVar

import aiohttp
import msgspec
import orjson
from msgspec import Raw, Struct

from sidecar.api.http.outbound import connector
from sidecar.core import timing
from sidecar.core.errors import NotFound, SidecarError
from sidecar.core.formats.documents import NULL, as_object
from sidecar.core.formats.fields import Duration, Name
from sidecar.core.formats.names import digest
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Script
from sidecar.core.tasks.background import happens_within, outlast_outages, pauses
from sidecar.messaging.queues.models import A2A_FEATURE, Delivery, DeliveryLost, Extend, Nack, Outcome
from sidecar.messaging.queues.service import Queues
from sidecar.messaging.transports.callback_post import Target, Verdict
from sidecar.work.a2a.protocol import Code, Json, State
from sidecar.work.a2a.remote import Broken, Busy, Message, Refusal, Remote, Task, Trouble
from sidecar.work.a2a.values import parts_of, parts_of_work, text_of, value_of
from sidecar.work.steps.reading import StepReader
from sidecar.work.steps.service import StepService

log = logging.getLogger(__name__)

T = TypeVar("T")

# The steps' names, which `callback_work_removed.lua` has too.
_MESSAGE, _TASK = "a2a.message", "a2a.task"
_LONGEST_WATCH_SECONDS = 30
# A message that was under way at the cancel may take this long to become a task that can be found.
_LATE_TASK_MS = 60_000


class _Intent(Struct):
    """Recorded before the message is sent, so that a later attempt knows what to look for."""

    agent: str  # a hash of the callback's URL, which may have a key in it
    message_id: str
    context_id: str | None = None


class _Cancel(Struct):
    member: str
    age_ms: int
    intent: str
    task_id: str | None = None


_TAKE_CANCELS = Script("take_a2a_cancels", list[_Cancel])


class Delegator:
    def __init__(self, kernel: Kernel, queues: Queues, steps: StepService, reader: StepReader) -> None:
        self.kernel = kernel
        self.queues = queues
        self.steps = steps
        self.reader = reader
        self.draining = asyncio.Event()
        kernel.on_drain.append(self.draining.set)

    async def work(self, session: aiohttp.ClientSession, target: Target, delivery: Delivery) -> Verdict:
        traceparent = delivery.extra.get("traceparent")
        remote = Remote(session, target, str(traceparent) if traceparent else None)
        attempt = _Attempt(self, remote, target, delivery)
        try:
            await remote.read_card(self.queues.subscriptions.is_listed)
            return await attempt.run()
        except Trouble as trouble:
            # While the agent has the task, a look that fails says nothing about the work.
            if isinstance(trouble, Busy) or (isinstance(trouble, Broken) and attempt.is_following):
                delay = trouble.delay if isinstance(trouble, Busy) else None
                return Nack(error=str(trouble), outcome=Outcome.BUSY, delay=delay)
            is_gone = isinstance(trouble, Refusal) and trouble.code == Code.TASK_NOT_FOUND
            return _afresh(str(trouble)) if is_gone else Nack(error=str(trouble))
        except DeliveryLost:
            return None
        except SidecarError as error:
            return Nack(error=f"The work cannot go to the outside agent. {error.detail}")

    async def pass_cancels_on(self, subscription: str, target: Target) -> None:
        """A cancel is noted in Redis, since no sidecar may hold its work at the time. It stays until it is through."""
        if not self.kernel.formats.is_in_use(A2A_FEATURE):
            return
        through: list[str] = []
        while due := await self.kernel.scripts.call(_TAKE_CANCELS, {"subscription": subscription, "through": through}):
            try:
                async with aiohttp.ClientSession(connector=connector(), cookie_jar=aiohttp.DummyCookieJar()) as session:
                    remote = await Remote(session, target, None).read_card(self.queues.subscriptions.is_listed)
                    through = [it.member for it in due if await _cancel(remote, target, it)]
            except Trouble as trouble:
                log.warning("a cancel is not passed on yet", extra={"subscription": subscription, "why": str(trouble)})
                return


async def _cancel(remote: Remote, target: Target, cancel: _Cancel) -> bool:
    """False if it is to be tried again."""
    try:
        intent = msgspec.json.decode(cancel.intent, type=_Intent)
        task_id = cancel.task_id and msgspec.json.decode(cancel.task_id, type=str)
    except msgspec.DecodeError:
        return True  # a worker's own step of that name
    if intent.agent != digest(target.url):
        return True
    with suppress(Broken):  # which must not hold up the others
        if not task_id and (found := await remote.find(intent.message_id, intent.context_id)):
            task_id = found.id
        if task_id:
            await remote.cancel(task_id)
        return bool(task_id) or cancel.age_ms > _LATE_TASK_MS
    return False


def _afresh(error: str, outcome: Outcome = Outcome.RETRY) -> Nack:
    """The next attempt begins a new task."""
    delay = Duration(0) if outcome is Outcome.BUSY else None
    return Nack(error=error.strip(), outcome=outcome, delay=delay, forget_steps=[Name(_MESSAGE), Name(_TASK)])


class _Attempt:
    def __init__(self, delegator: Delegator, remote: Remote, target: Target, delivery: Delivery) -> None:
        self._delegator = delegator
        self._remote = remote
        self._agent = digest(target.url)
        self._delivery = delivery
        self._claim = delivery.claim
        self._has_extended_at = time.monotonic()
        # An outside task that is making progress may take longer than `ack_timeout`.
        lasts = self._claim.expires_at / 1000 - delegator.kernel.now()
        self._extend_after = min(max(lasts, 0) / 4, _LONGEST_WATCH_SECONDS)
        self.is_following = False

    async def run(self) -> Verdict:
        intent = await self._recorded(_MESSAGE, _Intent)
        if intent and intent.agent != self._agent:
            return _afresh("The callback has changed to another agent.", Outcome.BUSY)
        task_id = await self._recorded(_TASK, str) if intent else None
        if intent and not task_id and (found := await self._remote.find(intent.message_id, intent.context_id)):
            task_id = await self._record(_TASK, found.id)
        if task_id:
            self.is_following = True
            task = await self._remote.get(task_id)
            if task.status.state is State.CANCELED:  # by this work's timeout, say, and now it is retried
                return _afresh("The outside agent's earlier task was cancelled.", Outcome.BUSY)
            return await self._follow(task)

        intent = intent or await self._record(_MESSAGE, self._new_intent())
        parts = parts_of_work(self._delivery.body, self._delivery.extra, self._remote.takes_only_text)
        context = {"contextId": intent.context_id} if intent.context_id else {}
        answer = await self._remote.send({"messageId": intent.message_id, "parts": parts, **context})
        if isinstance(answer, Message):
            return self._ack([answer.parts])
        await self._record(_TASK, answer.id)
        self.is_following = True
        return await self._follow(answer)

    def _new_intent(self) -> _Intent:
        """Work about one subject is one conversation, which no other tenant's shares."""
        claim, head = self._claim, self._claim.head
        context = head.subject and digest(claim.incarnation, head.tenant or "", head.subject)
        return _Intent(self._agent, digest("a2a", claim.id), context)

    async def _follow(self, task: Task) -> Verdict:
        waits = pauses(*timing.A2A_POLL_SECONDS)
        while True:
            state, message = task.status.state, task.status.message
            said = [message.parts] if message else []
            if state is State.COMPLETED:
                return self._ack([it.parts for it in task.artifacts or ()] or said)
            if state in (State.FAILED, State.CANCELED, State.REJECTED, State.AUTH_REQUIRED):
                error = f"The outside agent's task is {state.name}. {self._remote.quote(text_of(said))}"
                if state is State.AUTH_REQUIRED:
                    return Nack(error=error.strip())
                return _afresh(error, Outcome.DEAD if state is State.REJECTED else Outcome.RETRY)
            if state is State.INPUT_REQUIRED and not _has_its_answer(task):
                is_answered, verdict = await self._ask(task, value_of(said))
                if not is_answered:
                    return verdict
            await self._wait(task, min(next(waits), self._extend_after))
            if self._delegator.kernel.draining:  # any sidecar can follow it, so no shutdown waits for it
                return Nack(error="The sidecar is stopping.", outcome=Outcome.BUSY, delay=Duration(0))
            task = await self._remote.get(task.id)

    async def _wait(self, task: Task, at_least: float) -> None:
        if time.monotonic() - self._has_extended_at >= self._extend_after:
            extend = partial(self._delegator.queues.settler.extend, self._claim.id, Extend(), never_shorten=True)
            await outlast_outages(extend)
            self._has_extended_at = time.monotonic()
        draining = self._delegator.draining
        watching = asyncio.create_task(self._remote.watch(task.id, self._extend_after))
        stopping = asyncio.create_task(draining.wait())
        try:
            await happens_within(draining, at_least)
            await asyncio.wait([watching, stopping], return_when=asyncio.FIRST_COMPLETED)
        finally:
            watching.cancel()
            stopping.cancel()

    async def _ask(self, task: Task, question: Raw) -> tuple[bool, Verdict]:
        """Make the agent's question an approval. True once it has been sent its answer, or else the verdict."""
        status = task.status
        asked_at = [task.id, status.timestamp, status.message and status.message.message_id]
        key = digest(orjson.dumps(asked_at).decode())
        name, sent = f"a2a.question.{key[:12]}", f"a2a.answer.{key[:12]}"
        if await self._recorded(sent, str):
            return True, None
        body = {"approval": question, "caller": Raw(b"true")}
        taken = await outlast_outages(partial(self._delegator.steps.take, self._claim.id, name, body, None))
        if taken.step is None or taken.step.state == "waiting":
            return False, None  # suspended
        if taken.step.state != "done":
            await self._remote.cancel(task.id)
            return False, _afresh(f"The outside agent's question got no answer. {taken.step.error or ''}", Outcome.DEAD)
        if not task.has_had(key):
            parts = parts_of(await self._recorded(name, Raw) or NULL, self._remote.takes_only_text)
            message: Json = {"messageId": key, "taskId": task.id, "parts": parts}
            await self._remote.send(message | ({"contextId": task.context_id} if task.context_id else {}))
        await self._record(sent, key)
        return True, None

    def _ack(self, groups: list[list[dict[str, Raw]]]) -> Verdict:
        return {"result": value_of(groups)} if self._claim.generation else {}

    async def _recorded(self, name: str, kind: type[T]) -> T | None:
        try:
            view = await outlast_outages(partial(self._delegator.reader.one, self._claim.id, name))
            return msgspec.json.decode(as_object(Raw(orjson.dumps(view)))["result"], type=kind)
        except NotFound:
            return None
        except msgspec.DecodeError:
            raise Trouble(f"The work has a step '{name}' that is not the sidecar's own.") from None

    async def _record(self, name: str, value: T) -> T:
        body = {"result": Raw(msgspec.json.encode(value))}
        await outlast_outages(partial(self._delegator.steps.take, self._claim.id, name, body, None))
        return value


def _has_its_answer(task: Task) -> bool:
    """An agent may move its question into the history on taking the answer, and change its state only later."""
    history = task.history or []
    return not task.status.message and len(history) > 1 and history[-1].role == "ROLE_USER"
