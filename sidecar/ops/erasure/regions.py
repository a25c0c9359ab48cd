"""An erasure's messages between regions."""

from contextlib import aclosing
from functools import partial

import msgspec
from msgspec import Struct

from sidecar.core.kernel import Kernel
from sidecar.core.log.log import Log
from sidecar.messaging.regions.copies import stamps_from
from sidecar.messaging.regions.models import Kind
from sidecar.messaging.regions.rights import PeerRights
from sidecar.ops.erasure import store
from sidecar.ops.erasure.models import NAME, Origin
from sidecar.work.state.models import SPACES


class Notice(Struct, omit_defaults=True):
    """A page of an erasure's runs, of which the last has `agent` and the rest; or the answer, with `is_done`."""

    id: str
    runs: list[str] = []
    agent: str | None = None
    tenant: str | None = None
    logged: int = 0  # the microsecond of the last event that it covers of the tenant
    began: int = 0  # a fence
    spaces: list[str] = []
    is_done: bool = False


def kind(kernel: Kernel, rights: PeerRights) -> Kind:
    return Kind("erasure", "erasure_regions", partial(_prepare, kernel, rights), partial(_tell_again, kernel))


async def _prepare(kernel: Kernel, rights: PeerRights, region: str, body: bytes) -> Notice:
    """It needs no right, since it covers only what that region has sent."""
    notice = msgspec.msgpack.decode(body, type=Notice)
    notice.spaces = [space for space in notice.spaces if rights[region].may(SPACES(space))]
    await kernel.formats.require(NAME)
    return notice


async def _tell_again(kernel: Kernel, region: str) -> None:
    if await kernel.formats.has_been_used(NAME):
        await kernel.scripts.call(store.TELL_AGAIN, {"region": region})


async def last_covered(log: Log, origin: Origin) -> int:
    """The sequence here that stands for the moment when the erasure began at its origin."""
    state = (await log.info()).state
    bound = state.last_seq
    async with aclosing(stamps_from(log, origin.region, state)) as copies:
        async for sequence, stamp in copies:
            if stamp <= origin.logged:
                break
            bound = sequence - 1
    return bound
