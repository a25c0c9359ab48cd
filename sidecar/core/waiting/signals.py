"""Small messages from a script to one sidecar, to those that have joined a topic, or to all.

They may be lost, so each has a slower fallback.
"""

import hashlib
from collections import defaultdict
from collections.abc import Callable
from typing import Any

import msgspec
from nats.aio.msg import Msg

from sidecar.core.namespace import Namespace
from sidecar.core.nats.link import Listener, NatsLink
from sidecar.core.redis.script_protocol import Reply, Signal

_EVERYONE = "all"
_TOPIC = "topic."
_PER_MESSAGE = 16  # a signal may carry a whole definition, and a message must stay under NATS's limit

_decode = msgspec.msgpack.Decoder(tuple[str, list[Signal]]).decode


def audience_of(topic: str) -> str:
    """As `tx.topic`."""
    return _TOPIC + hashlib.sha1(topic.encode()).hexdigest()


class Signals:
    def __init__(self, link: NatsLink, namespace: Namespace, instance: str) -> None:
        self._link = link
        self._namespace = namespace
        self._instance = instance
        self._joined: dict[str, Listener] = {}
        self._handlers: dict[str, list[Callable[[Any], object]]] = defaultdict(list)

    async def start(self) -> None:
        for audience in (_EVERYONE, self._instance):
            await self._link.listen(Listener(self._namespace.subject(f"signal.{audience}"), self._on_message))

    async def join(self, topic: str) -> None:
        """Hear what other sidecars' scripts say to `tx.topic(topic)`. Our own are always heard."""
        if topic not in self._joined:
            subject = self._namespace.subject(f"signal.{audience_of(topic)}")
            self._joined[topic] = Listener(subject, self._on_message)
            await self._link.listen(self._joined[topic])
        if not self._link.fault:
            await self._link.sync()

    async def leave(self, topic: str) -> None:
        if listener := self._joined.pop(topic, None):
            await self._link.unlisten(listener)

    def on(self, channel: str, handler: Callable[[Any], object]) -> None:
        self._handlers[channel].append(handler)

    async def on_reply(self, reply: Reply) -> None:
        if reply.signals:
            self._handle([signal for signal in reply.signals if self._is_for_us(signal)])
            await self.tell_others([signal for signal in reply.signals if signal.to != self._instance])

    def _is_for_us(self, signal: Signal) -> bool:
        return signal.to is None or signal.to == self._instance or signal.to.startswith(_TOPIC)

    async def tell_others(self, signals: list[Signal]) -> None:
        by_audience: dict[str, list[Signal]] = defaultdict(list)
        for signal in signals:
            by_audience[signal.to or _EVERYONE].append(signal)
        for audience, group in by_audience.items():
            for start in range(0, len(group), _PER_MESSAGE):
                message = msgspec.msgpack.encode((self._instance, group[start : start + _PER_MESSAGE]))
                await self._link.hint(self._namespace.subject(f"signal.{audience}"), message)

    async def _on_message(self, message: Msg) -> None:
        sender, signals = _decode(message.data)
        if sender != self._instance:
            self._handle(signals)

    def _handle(self, signals: list[Signal]) -> None:
        for signal in signals:
            for handler in self._handlers.get(signal.channel, ()):
                handler(signal.payload)
