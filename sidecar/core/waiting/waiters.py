"""Every `wait=`: listen, try, sleep.

A sidecar with callers waiting for a topic joins that topic's NATS queue group, so a wake reaches one sidecar, which
wakes only as many callers as there is work for. A wake that cannot be used is passed on.
"""

import asyncio
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TypeVar

import msgspec
from nats.aio.msg import Msg

from sidecar.core.formats.names import digest
from sidecar.core.log.recent import Recent
from sidecar.core.namespace import Namespace
from sidecar.core.nats.link import Listener, NatsLink
from sidecar.core.redis.script_protocol import Reply
from sidecar.core.tasks.background import Background

T = TypeVar("T")

_decode = msgspec.msgpack.Decoder(tuple[int, bytes]).decode


@dataclass(eq=False, slots=True)
class Waiter:
    woken: bool = False
    asleep: "asyncio.Future[None] | None" = None

    def wake(self) -> None:
        self.woken = True
        self.rouse()

    def rouse(self) -> None:
        if self.asleep and not self.asleep.done():
            self.asleep.set_result(None)


@dataclass
class _Group:
    """The callers at this sidecar who wait for one topic."""

    listener: Listener
    listening: bool = False
    waiters: dict[Waiter, None] = field(default_factory=dict)  # a set in order of arrival


class Waiters:
    def __init__(self, link: NatsLink, namespace: Namespace, background: Background, recent: Recent) -> None:
        # A wake may carry the `recent` events that the woken caller will need next, which saves it a round trip.
        self._recent = recent
        self._link = link
        self._namespace = namespace
        self._background = background
        self._groups: dict[str, _Group] = {}
        self._closed = False

    async def until(
        self, topic: str, attempt: Callable[[], Awaitable[T]], wait: float, waiter: Waiter | None = None
    ) -> T:
        """The first true result of `attempt`, or its last one once `wait` seconds have passed.

        A caller that brings its own `waiter` can be woken by that.
        """
        loop = asyncio.get_running_loop()
        deadline = loop.time() + wait
        if wait <= 0 or topic not in self._groups:
            # While there is a backlog, this is all it takes.
            result = await attempt()
            if result or wait <= 0:
                return result
        waiter = waiter or Waiter()
        owes_wake = False
        group = await self._join(topic, waiter)
        try:
            if not group.listening:
                await self._link.sync()
                group.listening = True
            while True:
                owes_wake, waiter.woken = waiter.woken, False
                result = await attempt()
                owes_wake = False
                if result or self._closed or loop.time() >= deadline:
                    return result
                if not waiter.woken:
                    await _sleep(waiter, deadline)
                if not waiter.woken or self._closed:
                    return result
        finally:
            del group.waiters[waiter]
            if (owes_wake or waiter.woken) and not self.wake(topic, 1):
                self._background.errand(self._pass_on(topic, msgspec.msgpack.encode((1, b""))))

    async def _join(self, topic: str, waiter: Waiter) -> _Group:
        group = self._groups.get(topic)
        is_new = group is None
        if group is None:
            listener = Listener(self._subject(topic), partial(self._on_wake, topic), queue="waiters")
            group = self._groups[topic] = _Group(listener)
        group.waiters[waiter] = None
        if is_new:
            await self._link.listen(group.listener)
        return group

    def wake(self, topic: str, count: int) -> bool:
        """Wake callers of this sidecar, longest waiting first. False if it has none."""
        group = self._groups.get(topic)
        if group is None or not group.waiters:
            return False
        for waiter in group.waiters:
            if count <= 0:
                break
            if not waiter.woken:
                waiter.wake()
                count -= 1
        return True

    def wake_all(self, topic: str | None = None) -> None:
        """For news that is not work, such as an outage or a deleted subscription."""
        for name, group in self._groups.items():
            if topic in (None, name):
                self.wake(name, len(group.waiters))

    def close(self) -> None:
        """End every wait, now and from now on."""
        self._closed = True
        for group in self._groups.values():
            for waiter in group.waiters:
                waiter.rouse()

    def topics(self) -> list[str]:
        return [topic for topic, group in self._groups.items() if group.waiters]

    async def leave_idle_topics(self) -> None:
        for topic in list(self._groups):
            await self._leave_if_idle(topic)

    async def on_reply(self, reply: Reply) -> None:
        for wake in reply.wakes:
            message = msgspec.msgpack.encode((wake.count, self._recent.pack(wake.hint) if wake.hint else b""))
            await self._link.hint(self._subject(wake.topic), message)

    async def _on_wake(self, topic: str, message: Msg) -> None:
        count, cargo = _decode(message.data)
        if not self.wake(topic, count):
            # Leaving cancels the task that this handler runs in.
            self._background.errand(self._pass_on(topic, message.data))
        elif cargo:
            self._recent.unpack(cargo)

    async def _pass_on(self, topic: str, wake: bytes) -> None:
        await self._leave_if_idle(topic)
        await self._link.hint(self._subject(topic), wake)

    async def _leave_if_idle(self, topic: str) -> None:
        if (group := self._groups.get(topic)) and not group.waiters:
            del self._groups[topic]
            await self._link.unlisten(group.listener)

    def _subject(self, topic: str) -> str:
        return self._namespace.subject(f"wake.{digest(topic)}")


async def _sleep(waiter: Waiter, deadline: float) -> None:
    loop = asyncio.get_running_loop()
    waiter.asleep = loop.create_future()
    alarm = loop.call_at(deadline, waiter.rouse)
    try:
        await waiter.asleep
    finally:
        alarm.cancel()
