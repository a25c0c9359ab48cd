"""The public listener: who is let in, how often and how many at a time, and which web pages may read its replies."""

import ipaddress
import math
import resource
import socket
import ssl
import time
from collections import Counter, OrderedDict
from collections.abc import Iterable, Iterator
from contextlib import AbstractAsyncContextManager, contextmanager, suppress
from typing import cast

from aiohttp import web
from aiohttp.typedefs import Handler

from sidecar.api.http.app import build_app
from sidecar.api.http.bodies import StrangersBodies
from sidecar.api.http.replies import problem_reply
from sidecar.api.http.strangers import Connection, serving_strangers
from sidecar.api.pipeline import Endpoint
from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.errors import Forbidden, SidecarError, TooManyRequests
from sidecar.core.formats.hosts import origin_of
from sidecar.core.formats.limits import PUBLIC_REQUEST_BYTES
from sidecar.core.formats.names import shown
from sidecar.core.settings import Settings

# Connections that have not sent their request yet, or have had their reply.
IDLE_CONNECTIONS = 512
# A client that has been quiet may send this many seconds' worth of requests at once.
_BURST_SECONDS = 4
_REMEMBERED_CLIENTS = 10_000
# The open files that the rest of the process keeps for itself.
_OTHER_FILES = 1024

# A link's URL is its secret, and a reply has the text of users and models.
_ALWAYS = {"X-Content-Type-Options": "nosniff", "Referrer-Policy": "no-referrer"}


def serving_the_public(
    endpoints: Iterable[Endpoint],
    caller: Enforcer,
    settings: Settings,
    listening: socket.socket,
    tls: ssl.SSLContext | None,
) -> AbstractAsyncContextManager[None]:
    bodies, clients, origins = StrangersBodies("request", PUBLIC_REQUEST_BYTES), Clients(settings), Origins(settings)

    @web.middleware
    async def admit(request: web.Request, handler: Handler) -> web.StreamResponse:
        if not request.transport:
            raise ConnectionResetError
        try:
            with clients.admitted(request), cast(Connection, request.transport.get_protocol()).without_deadline():
                origins.check(request)
                bodies.check_length(request)
                if request.method == "OPTIONS" and "Access-Control-Request-Method" in request.headers:
                    return _preflight(request)
                return await handler(request)
        except SidecarError as refusal:
            return problem_reply(refusal)

    _allow_open_files(settings.public_connections + IDLE_CONNECTIONS + _OTHER_FILES)
    app = build_app(endpoints, caller, read_body=lambda request, _most: bodies.read(request))
    app.middlewares.append(admit)
    app.on_response_prepare.append(origins.add_headers)
    return serving_strangers(app, listening, tls, most_idle=IDLE_CONNECTIONS, cancels_handlers=True)


def _allow_open_files(wanted: int) -> None:
    """Under the usual soft limit of 1,024, strangers could take the files that the API and the backends need."""
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= soft < wanted:
        resource.setrlimit(resource.RLIMIT_NOFILE, (wanted if hard < 0 else min(wanted, hard), hard))


class Clients:
    """Each client's rate and open requests, at this sidecar."""

    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._open: Counter[str] = Counter()
        self._total = 0
        # When each client's token bucket will be full again.
        self._full_at: OrderedDict[str, float] = OrderedDict()

    @contextmanager
    def admitted(self, request: web.Request) -> Iterator[None]:
        client, settings = self._client_of(request), self._settings
        self._take_token(client)
        if self._open[client] >= settings.public_client_connections:
            raise TooManyRequests(f"A client may have {settings.public_client_connections} requests open at a time.")
        if self._total >= settings.public_connections:
            raise TooManyRequests("This server has as many open requests as it takes; try again.")
        self._open[client] += 1
        self._total += 1
        try:
            yield
        finally:
            self._total -= 1
            self._open[client] -= 1
            if not self._open[client]:
                del self._open[client]

    def _take_token(self, client: str) -> None:
        now, rate = time.monotonic(), self._settings.public_rate
        full_at = max(now, self._full_at.get(client, now))
        if (wait := full_at - now - max(0, _BURST_SECONDS - 1 / rate)) > 0:
            refusal = TooManyRequests(f"A client may send {rate:g} requests a second.")
            refusal.retry_after = math.ceil(wait)
            raise refusal
        self._full_at[client] = full_at + 1 / rate
        self._full_at.move_to_end(client)
        if len(self._full_at) > _REMEMBERED_CLIENTS:
            self._full_at.popitem(last=False)

    def _client_of(self, request: web.Request) -> str:
        """Its address, or for IPv6 its /64, since one host may have all of that."""
        # Each proxy appends its own peer, so only the last `public_proxies` entries are not the client's invention.
        hops = [*",".join(request.headers.getall("X-Forwarded-For", ())).split(","), request.remote or ""]
        for hop in hops[-1 - self._settings.public_proxies :]:
            with suppress(ValueError):
                address = ipaddress.ip_address(_without_port(hop.strip()))
                if isinstance(address, ipaddress.IPv4Address):
                    return str(address)
                return str(address.ipv4_mapped or address.packed[:8].hex())
        return ""


def _without_port(hop: str) -> str:
    if hop.startswith("["):
        return hop[1:].partition("]")[0]
    return hop.partition(":")[0] if hop.count(":") == 1 else hop


class Origins:
    """CORS. No reply depends on a cookie, so none allows credentials."""

    def __init__(self, settings: Settings) -> None:
        self._allowed = {*settings.public_origins, *([origin_of(settings.public_url)] if settings.public_url else [])}

    def _allows(self, request: web.Request, origin: str) -> bool:
        is_own = origin.lower().partition("://")[2] == request.headers.get("Host", "?").lower()
        return is_own or not self._allowed.isdisjoint(("*", origin.lower()))

    def check(self, request: web.Request) -> None:
        origin = request.headers.get("Origin")
        if origin is not None and not self._allows(request, origin):
            raise Forbidden(f"The Origin {shown(origin)} is not in SIDECAR_PUBLIC_ORIGINS.")

    async def add_headers(self, request: web.Request, response: web.StreamResponse) -> None:
        response.headers.update(_ALWAYS)
        response.headers.setdefault("Cache-Control", "no-store")
        response.headers.add("Vary", "Origin")
        response.headers.popall("Server", None)
        origin = request.headers.get("Origin")
        if origin and _is_plain(origin) and self._allows(request, origin):
            response.headers["Access-Control-Allow-Origin"] = origin
            response.headers["Access-Control-Expose-Headers"] = "*"


def _is_plain(value: str) -> bool:
    """Whether a request's header can go back in the reply."""
    return value.isascii() and value.isprintable()


def _preflight(request: web.Request) -> web.Response:
    asked = request.headers.get("Access-Control-Request-Headers", "")
    headers = {
        "Access-Control-Allow-Methods": "GET, POST",
        "Access-Control-Allow-Headers": asked if _is_plain(asked) else "",
        "Access-Control-Max-Age": "600",
    }
    return web.Response(status=204, headers=headers)
