"""The settings and the connections that `backup`, `restore` and `mirror` work with."""

import asyncio
import logging
import time
from collections.abc import Awaitable, Callable
from typing import Any, TypeVar

import orjson
from nats.aio.msg import Msg

from sidecar.cli.hosting import one_line_errors, read_settings
from sidecar.cli.output import Failure
from sidecar.core.credentials import nats_login, redis_login
from sidecar.core.errors import BackendUnavailable, SidecarError
from sidecar.core.journal.messages import JournalStream
from sidecar.core.namespace import Namespace, random_id
from sidecar.core.nats.link import Listener, NatsLink
from sidecar.core.nats.stream import Stream, StreamInfo
from sidecar.core.nats.streams import Retention, Streams
from sidecar.core.redis.link import RedisLink

T = TypeVar("T")

RIGHTS = "Has the user the rights in docs/guides/backup.md?"  # NATS meets a missing right with silence

_CONNECT_SECONDS = 5
_ANSWER_SECONDS = 15
_PAUSE_SECONDS = 0.05


class Refused(Failure):
    def __init__(self, doing: str, error: dict[str, Any]) -> None:
        super().__init__(f"NATS refused to {doing}: {error.get('description')}.")
        self.code = error.get("err_code")


class Session:
    def __init__(self, needs_redis: bool = False) -> None:
        with one_line_errors():
            self.settings = settings = read_settings()
            for name in ("nats_url", "redis_url") if needs_redis else ("nats_url",):
                if not getattr(settings, name):
                    raise Failure(f"SIDECAR_{name.upper()} must be set. `sidecar dev` prints those of its servers.")
            self.namespace = namespace = Namespace(settings.namespace)
            self.nats = NatsLink(nats_login(settings), "sidecar backup", namespace.subject("inbox"))
            self.redis = RedisLink(redis_login(settings) if needs_redis else None, f"{namespace.key_prefix}meta")
        logging.disable(logging.WARNING)  # the error says all that matters
        self.streams = Streams(self.nats, namespace, Retention(), wants_journal=False)
        self.journal = JournalStream(namespace, self.streams.journal)
        self._links: list[NatsLink | RedisLink] = [self.nats, self.redis] if needs_redis else [self.nats]

    def run(self, work: Callable[[], Awaitable[T]]) -> T:
        try:
            return asyncio.run(self._connected(work))
        except SidecarError as error:
            raise Failure(error.detail) from None

    async def _connected(self, work: Callable[[], Awaitable[T]]) -> T:
        # No task group, which would wrap the work's error.
        tasks = [asyncio.create_task(link.run()) for link in self._links]
        try:
            deadline = time.monotonic() + _CONNECT_SECONDS
            while fault := next((link.fault for link in self._links if link.fault), None):
                if time.monotonic() > deadline:
                    raise Failure(fault)
                await asyncio.sleep(_PAUSE_SECONDS)
            return await work()
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)

    async def patiently(self, step: Callable[[], Awaitable[T]]) -> T:
        """Outlasts an election. `step` must be safe to repeat."""
        deadline = time.monotonic() + _ANSWER_SECONDS
        while True:
            try:
                return await step()
            except BackendUnavailable as outage:
                if time.monotonic() > deadline:
                    raise Failure(f"{outage.detail} {RIGHTS}") from None
            await asyncio.sleep(4 * _PAUSE_SECONDS)

    async def info(self, stream: Stream) -> StreamInfo | None:
        return await self.patiently(stream.info)

    def inbox(self) -> str:
        return self.namespace.subject(f"inbox.{random_id()}")

    async def ask(self, doing: str, subject: str, request: bytes, seconds: float = _ANSWER_SECONDS) -> dict[str, Any]:
        """A request to JetStream that may take longer than the link's own deadline. Some answers are empty."""
        answers: asyncio.Queue[Msg | None] = asyncio.Queue()

        def on_change() -> None:
            answers.put_nowait(None)

        listener = Listener(self.inbox(), answers.put)
        self.nats.on_change.append(on_change)
        try:
            await self.nats.listen(listener)
            await self.nats.hint(subject, request, listener.subject)
            answer = None if self.nats.fault else await asyncio.wait_for(answers.get(), seconds)
        except TimeoutError:
            raise Failure(f"NATS did not answer the request to {doing}. {RIGHTS}") from None
        finally:
            self.nats.on_change.remove(on_change)
            await self.nats.unlisten(listener)
        if answer is None:
            raise Failure(f"The connection to NATS was lost amid the request to {doing}.")
        if not answer.data and answer.headers:
            raise BackendUnavailable(f"No NATS server answers the request to {doing}.")
        if answer.data.startswith(b"-ERR"):
            raise Refused(doing, {"description": answer.data.decode(errors="replace")})
        document: dict[str, Any] = orjson.loads(answer.data or b"{}")
        if "error" in document:
            raise Refused(doing, document["error"])
        return document
