"""Which sidecar carries a link, and what that one does.

The choice is made over NATS and costs Redis nothing. It only spares work: packs and cursors are both moved by
compare-and-set, so two carriers do no harm.
"""

import asyncio
from contextlib import suppress

import msgspec
from msgspec import Struct
from nats.aio.msg import Msg

from sidecar.core import timing
from sidecar.core.errors import OUTAGES, BackendUnavailable
from sidecar.core.kernel import Kernel
from sidecar.core.nats.link import Listener
from sidecar.core.tasks.background import happens_within, pauses
from sidecar.messaging.regions.connections import Connections
from sidecar.messaging.regions.packing import Packer
from sidecar.messaging.regions.peers import Peers
from sidecar.messaging.regions.sending import Sender

_CONFIRM_SECONDS = 0.1
_FULL_PACK = 200  # messages; after such a pack, more is likely to wait


class Report(Struct):
    """A carrier's view of its link."""

    instance: str
    is_able: bool  # it reaches its own backends and the peer's NATS
    problem: str | None
    clock_offset: float | None
    round_trip: float | None


_decode_report = msgspec.msgpack.Decoder(Report).decode


async def ask_carrier(kernel: Kernel, peer: str) -> Report | None:
    # Within the connection's own deadline, at which it would take a frozen carrier for a silent server.
    with suppress(BackendUnavailable, TimeoutError):
        async with asyncio.timeout(timing.BACKEND_DEADLINE_SECONDS * 0.8):
            if data := (await kernel.nats.request(kernel.namespace.subject(f"carrier.{peer}"))).data:
                return _decode_report(data)
    return None


class Carrier:
    def __init__(self, kernel: Kernel, connections: Connections, peers: Peers, packer: Packer, tick: float) -> None:
        self._kernel = kernel
        self._connections = connections
        self._peers = peers
        self._packer = packer
        self._name = packer.name
        self._tick = tick
        self._link = connections.links[packer.name]
        self._listener = Listener(kernel.namespace.subject(f"carrier.{packer.name}"), self._on_message)
        self._sender: Sender | None = None
        self._trouble: str | None = None  # of packing
        self._has_work = asyncio.Event()
        self._changed = asyncio.Event()
        self._is_outranked = False
        self._is_stopped = False
        self._link.on_change.append(self._on_link_change)
        peers.definitions.on_change.append(lambda _: self._changed.set())
        kernel.gate.on_change += [packer.forget, self._changed.set]
        kernel.signals.on("region_queued", lambda name: self._has_work.set() if name == self._name else None)

    def _on_link_change(self) -> None:
        if self._sender:
            self._sender.interrupt()

    @property
    def _is_wanted(self) -> bool:
        is_peer = self._name in self._peers.active and self._peers.region == self._connections.region
        return is_peer and not self._is_stopped

    def stop(self) -> None:
        self._is_stopped = True
        self._changed.set()

    @property
    def _is_able(self) -> bool:
        return not (self._link.fault or self._kernel.gate.reason)

    async def run(self) -> None:
        await self._kernel.signals.join("regions")
        while True:
            self._changed.clear()
            if self._is_wanted and not self._kernel.gate.reason:
                other = await ask_carrier(self._kernel, self._name)
                if other is None or (self._is_able and not other.is_able):
                    await self._carry()
            await happens_within(self._changed, timing.LINK_STANDBY_SECONDS)

    async def _carry(self) -> None:
        sender = self._sender = Sender(self._kernel, self._connections, self._packer, self._tick)
        self._is_outranked = False
        self._packer.forget()
        work = (sender.run(), self._pack(sender), self._follow_log(), self._pass_on_confirmations(sender))
        tasks = [self._kernel.background.loop(it) for it in work]
        try:
            await self._kernel.nats.listen(self._listener)
            while self._is_wanted and not self._is_outranked:
                await self._kernel.nats.hint(self._listener.subject, self._report(sender))
                self._changed.clear()
                await happens_within(self._changed, self._tick)
                self._has_work.set()
                if sender.confirmed and self._is_wanted:
                    with suppress(*OUTAGES):
                        await self._packer.expire(sender.confirmed)
        finally:
            self._sender = None
            for task in tasks:
                task.cancel()
            await self._kernel.nats.unlisten(self._listener)

    def _report(self, sender: Sender) -> bytes:
        problem = sender.problem or self._trouble
        report = Report(self._kernel.instance, self._is_able, problem, sender.clock_offset, sender.round_trip)
        return msgspec.msgpack.encode(report)

    async def _on_message(self, message: Msg) -> None:
        """A question, or another carrier's word that it is one."""
        if self._sender and message.reply:
            await self._kernel.nats.hint(message.reply, self._report(self._sender))
        elif message.data and (other := _decode_report(message.data)).instance != self._kernel.instance:
            self._is_outranked = (other.is_able, other.instance) > (self._is_able, self._kernel.instance)
            self._changed.set()

    async def _pack(self, sender: Sender) -> None:
        waits = pauses()
        while True:
            self._has_work.clear()
            try:
                packed = await self._packer.pack(sender.confirmed)
            except OUTAGES as outage:
                self._trouble = outage.detail
                await asyncio.sleep(next(waits))
                continue
            waits, self._trouble = pauses(), None
            if packed is None:
                sender.stir()  # another sidecar may have packed it
                await self._has_work.wait()
                continue
            sender.offer(packed)
            if packed[1].size < _FULL_PACK:
                await asyncio.sleep(sender.pace)

    async def _pass_on_confirmations(self, sender: Sender) -> None:
        while True:
            await sender.has_confirmed.wait()
            sender.has_confirmed.clear()
            self._has_work.set()
            await asyncio.sleep(_CONFIRM_SECONDS)

    async def _follow_log(self) -> None:
        log = self._kernel.log
        while True:
            seen = log.highest_seen
            self._has_work.set()
            try:
                if patterns := self._peers.patterns.get(self._name):
                    await self._kernel.tail.wait(patterns, None, seen, self._tick)
                    await asyncio.sleep(0)
                else:
                    await asyncio.sleep(self._tick)
            except OUTAGES:
                await asyncio.sleep(timing.LINK_STANDBY_SECONDS)
