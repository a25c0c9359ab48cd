"""Which way a call goes: straight to the peer's NATS, or through a sidecar of this region that has `regions`."""

from functools import cached_property, partial

import msgspec
from msgspec import Raw

from sidecar.api.assembly import Assembly
from sidecar.api.call import Undo
from sidecar.api.params import checked
from sidecar.core.errors import BackendUnavailable, Forbidden, InvalidRequest
from sidecar.core.formats.documents import MALFORMED
from sidecar.core.formats.names import check_name, shown
from sidecar.core.kernel import Kernel
from sidecar.core.namespace import random_id
from sidecar.core.redis.scripts import VISITOR
from sidecar.messaging.regions.calls.answering import Answerer
from sidecar.messaging.regions.calls.asking import Asker
from sidecar.messaging.regions.calls.operations import OPERATION, TravellingOperations
from sidecar.messaging.regions.calls.wire import Request, encode
from sidecar.messaging.regions.connections import Connections
from sidecar.messaging.regions.peers import Peers
from sidecar.messaging.regions.procedures import CLOCK, Caller, Granted, Served
from sidecar.messaging.regions.rights import PeerRights


class Router:
    def __init__(
        self, kernel: Kernel, assembly: Assembly, connections: Connections, peers: Peers, rights: PeerRights
    ) -> None:
        self._kernel = kernel
        self._assembly = assembly
        self._connections = connections
        self._peers = peers
        self._rights = rights
        nobody = f"No sidecar with [regions.{connections.region}] is running in its namespace of this name."
        prefix = connections.subject("call")
        self._direct = {name: Asker(kernel, link, prefix, nobody) for name, link in connections.links.items()}

    async def listen(self) -> None:
        kernel, subject = self._kernel, self._kernel.namespace.subject
        for name in self._direct:
            inbox = self._connections.inbox(name)
            await Answerer(kernel, subject(f"from.{name}.call"), inbox, partial(self._decide, name)).listen()
            await Answerer(kernel, subject(f"via.{name}"), subject("inbox"), partial(self._pass_on, name)).listen()

    async def ask(self, region: str, procedure: str, arguments: object) -> tuple[Raw, Undo | None]:
        nobody = f"This sidecar has no [regions.{region}], and none that has it is running here."
        asker = self._direct.get(region) or Asker(
            self._kernel, self._kernel.nats, self._kernel.namespace.subject(f"via.{region}"), nobody
        )
        return await asker.ask(Request(random_id(), region, self._kernel.agent, procedure, Raw(encode(arguments))))

    async def _pass_on(self, region: str, request: Request) -> Granted:
        return Granted(*await self._direct[region].ask(request))

    @cached_property
    def _served(self) -> dict[str, Served]:
        own = Served(OPERATION, TravellingOperations(self._assembly).run), Served(CLOCK, self._read_clock)
        return {it.procedure.name: it for it in (*own, *self._assembly.services.all(Served))}

    async def _read_clock(self, _: Caller, __: None) -> float:
        await self._kernel.gate.require_redis()
        return self._kernel.now()

    async def _decide(self, region: str, request: Request) -> Granted:
        if region not in self._peers.definitions.by_name:
            await self._peers.definitions.reload()
        if (own := self._peers.region) is None:
            raise BackendUnavailable(f"The settings of {shown(request.to)} are being applied. Repeat the call.")
        if request.to != own:
            raise InvalidRequest(f"The nats_url of {shown(request.to)} leads to the region {own}.")
        if region not in self._peers.active:
            raise Forbidden(f"The region {region} is not a peer of {own}, or has been retired there.")
        if (served := self._served.get(request.procedure)) is None:
            raise InvalidRequest(f"A sidecar of {request.to} does not know {shown(request.procedure)}. Upgrade it.")
        try:
            arguments = msgspec.msgpack.decode(request.arguments, type=served.procedure.arguments)
        except MALFORMED as error:
            raise InvalidRequest(f"The call is malformed: {error}.") from None
        agent = f"{checked('The calling agent', check_name, request.agent)}@{region}"
        VISITOR.set(agent)  # the task is this call's own
        result = await served.handler(Caller(region, agent, self._rights[region]), arguments)
        granted = result if isinstance(result, Granted) else Granted(result, None)
        return Granted(granted.result, granted.undo and partial(_undo_as, agent, granted.undo))


async def _undo_as(agent: str, undo: Undo) -> None:
    VISITOR.set(agent)
    await undo()
