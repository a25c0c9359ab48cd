"""This sidecar's open WebSockets, and the deliveries that are tied to each."""

from typing import TYPE_CHECKING

from aiohttp import web

from sidecar.api.assembly import Assembly
from sidecar.api.operation import Listener
from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.kernel import Kernel
from sidecar.messaging.queues.service import Queues
from sidecar.messaging.transports.tether import Held

if TYPE_CHECKING:
    from sidecar.api.socket.connection import Connection
    from sidecar.api.socket.routes import Routes


class Sockets:
    def __init__(self, kernel: Kernel, queues: Queues, assembly: Assembly) -> None:
        self._kernel = kernel
        self._queues = queues
        self._assembly = assembly
        self._routes: Routes | None = None
        self._open: set[Connection] = set()

    async def serve(self, request: web.Request, caller: Enforcer) -> web.WebSocketResponse:
        from sidecar.api.socket.connection import Connection  # many sidecars never need these
        from sidecar.api.socket.routes import Routes

        self._routes = self._routes or Routes(self._assembly.served_on(Listener.API))
        connection = Connection(request, self._routes, caller)
        held = Held(self._kernel, self._queues, lambda lost: connection.push({"lost": lost}))
        self._open.add(connection)
        try:
            async with held.holding():
                try:
                    await connection.serve(held)
                finally:
                    if not connection.has_ended_well:
                        held.note_crash()
        finally:
            self._open.discard(connection)
        return connection.socket

    def stop(self) -> None:
        for connection in self._open:
            self._kernel.background.errand(connection.close())
