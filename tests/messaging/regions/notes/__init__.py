"""A toy kind of message: a note, which the receiver appends to a list."""

import msgspec

from sidecar.api.feature import Feature, Parts
from sidecar.core.errors import Forbidden
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Script
from sidecar.features import FEATURES
from sidecar.messaging.regions.models import Kind


async def send(sidecar, *texts, to=None, owner=None):
    await _send(sidecar.daemon.kernel, texts, to, owner)


async def _send(kernel, texts, to, owner=None):
    await kernel.scripts.call(Script("send_notes", bool), {"to": to, "texts": texts, "owner": owner})


async def received(fleet, region, snapshots=False):
    async with fleet.redis_client() as redis:
        texts = [it.decode() for it in await redis.lrange(fleet.key(f"notes:{region}"), 0, -1)]
    return [it for it in texts if snapshots or it != "snapshot"]


def build(kernel: Kernel) -> Parts:
    async def prepare(_, body):
        if (text := msgspec.msgpack.decode(body)) == "forbidden":
            raise Forbidden("Not that one.")
        if text == "faulty":
            raise KeyError(text)
        return text

    async def snapshot(region):
        await _send(kernel, ["snapshot"], region)

    return Parts([Kind("note", "note_kind", prepare, snapshot)])


WITH_NOTES = (*FEATURES, Feature("notes", build))
