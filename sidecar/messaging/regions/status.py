"""How a link is doing, from Redis, the chain of packs, the log and the sidecar that carries it."""

from contextlib import aclosing

import msgspec

from sidecar.core.kernel import Kernel
from sidecar.messaging.regions import store
from sidecar.messaging.regions.carrying import ask_carrier
from sidecar.messaging.regions.cursors import Confirmed
from sidecar.messaging.regions.models import Peer, PeerStatus
from sidecar.messaging.regions.packing import Packer

_MOST_COUNTED = 1000  # of the events that are not packed yet


async def status_of(kernel: Kernel, packer: Packer, peer: Peer) -> PeerStatus:
    name = packer.name
    record = await kernel.scripts.call(store.READ, {"name": name})
    confirmed = msgspec.json.decode(record.confirmed or "{}", type=Confirmed)
    status = PeerStatus(name, max_bytes=peer.max_bytes, refused=record.refused, last_refusal=record.last_refusal)
    status.warnings = await kernel.scripts.call(store.WARNINGS, {"name": name})
    status.pending, status.held_bytes = record.queued + bool(record.snapshot), record.queued_bytes
    waiting_since = [record.queued_since / 1e6] if record.queued_since else []

    logged = record.logged or peer.since
    if (first := await packer.chain.at_or_after(1)) and (last := await packer.chain.last()):
        logged = max(logged, min(last.logged, kernel.log.highest_seen))
        status.pending += last.count - max(confirmed.count, first.count)
        status.held_bytes += last.bytes - max(confirmed.bytes, first.bytes)
        if oldest := await packer.chain.at_or_after(max(confirmed.sequence, first.sequence) + 1):
            waiting_since.append(oldest.time / 1000)
    unpacked: list[float] = []
    async with aclosing(packer.events(logged, (await kernel.log.info()).state.last_seq)) as entries:
        async for entry in entries:
            unpacked.append(entry.logged_at or kernel.now())
            if len(unpacked) == _MOST_COUNTED:
                break
    status.pending += len(unpacked)
    status.lag = round(max(0, kernel.now() - min(waiting_since + unpacked, default=kernel.now())), 3)

    if report := await ask_carrier(kernel, name):
        status.connected, status.problem = report.problem is None, report.problem
        status.clock_offset = report.clock_offset and round(report.clock_offset, 3)
        status.round_trip = report.round_trip and round(report.round_trip, 3)
    else:
        status.problem = f"No sidecar with [regions.{name}] is running."
    return status
