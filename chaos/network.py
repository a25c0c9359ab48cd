"""Relays on the connections between servers, so that a fault can part them."""

import asyncio
from collections import Counter
from collections.abc import Iterable, Iterator
from contextlib import AsyncExitStack, contextmanager
from types import SimpleNamespace

from sidecar.cli.local.servers import Server
from tests.harness.relay import Relay


class _Inlet(Relay):
    """The way to one port of a server. It tells its callers apart by their loopback addresses."""

    def __init__(self, port: int) -> None:
        super().__init__(SimpleNamespace(scheme="tcp", port=port))
        self.refused: Counter[str | None] = Counter()  # None is everybody
        self._callers: dict[asyncio.StreamWriter, str] = {}

    def refuse(self, caller: str | None) -> None:
        self.refused[caller] += 1
        for writer, address in self._callers.items():
            if caller in (None, address):
                writer.transport.abort()

    async def _connect(self, reader: asyncio.StreamReader, writer: asyncio.StreamWriter) -> None:
        address = (writer.get_extra_info("peername") or [None])[0]
        if address is None or self.refused[None] or self.refused[address]:
            return
        self._callers[writer] = address
        try:
            await super()._connect(reader, writer)
        finally:
            del self._callers[writer]


class Network:
    def __init__(self, connections: AsyncExitStack) -> None:
        self._connections = connections
        self._inlets: list[tuple[Server | None, Server, _Inlet]] = []
        self._addresses: dict[Server, str] = {}

    def address_for(self, server: Server) -> str:
        """For the server to make its own connections from."""
        return self._addresses.setdefault(server, f"127.0.0.{len(self._addresses) + 2}")

    async def relay(self, server: Server, port: int, only_for: Server | None = None) -> int:
        """A port that leads to this port of the server. A caller that cannot pick its address needs its own."""
        inlet = await self._connections.enter_async_context(_Inlet(port))
        self._inlets.append((only_for, server, inlet))
        return int(inlet.port)

    @contextmanager
    def isolated(self, server: Server) -> Iterator[None]:
        """From all other servers, in both directions. Sidecars still reach it."""
        ways: list[tuple[_Inlet, str | None]] = []
        for source, target, inlet in self._inlets:
            if server in (source, target):
                ways.append((inlet, None))
            elif server in self._addresses:
                ways.append((inlet, self._addresses[server]))
        with _refusing(ways):
            yield

    @contextmanager
    def parted(self, caller: Server, server: Server, port: int) -> Iterator[None]:
        """The caller alone cannot connect to this port, which `relay` gave for the server."""
        inlets = [inlet for _, target, inlet in self._inlets if target == server and inlet.port == port]
        with _refusing([(inlet, self._addresses[caller]) for inlet in inlets]):
            yield


@contextmanager
def _refusing(ways: Iterable[tuple[_Inlet, str | None]]) -> Iterator[None]:
    for inlet, caller in ways:
        inlet.refuse(caller)
    try:
        yield
    finally:
        for inlet, caller in ways:
            inlet.refused[caller] -= 1
