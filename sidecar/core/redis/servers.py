"""Finds the Redis server that holds a namespace: a single one, a Sentinel's master or a Cluster's slot owner."""

import re
from functools import partial
from typing import Any, NamedTuple
from urllib.parse import SplitResult, parse_qsl, unquote, urlencode, urlsplit

from redis.asyncio.cluster import ClusterNode, RedisCluster
from redis.asyncio.connection import AbstractConnection, Connection, SSLConnection, parse_url
from redis.exceptions import RedisError

from sidecar.core.formats.names import shown
from sidecar.core.logins import Login
from sidecar.core.redis.sentinels import Sentinels, Server, View

_DISCOVERY_SECONDS = 1.0
_OBJECTS = {"credential_provider", "redis_connect_func", "command_packer", "event_dispatcher", "retry", "parser_class"}
_HINTS = {"ssl_cert_reqs": "it must be none, optional or required", "decode_responses": "replies are not text"}


class Primary(NamedTuple):
    connection: AbstractConnection
    named_by: tuple[Sentinels, View] | None


def check_options(login: Login) -> None:
    """Raises ValueError if no connection could be made with the URL's options. It repeats no value."""
    parts = urlsplit(login.url)
    given = parse_qsl(parts.query)
    if _are_usable(login, parts):
        return
    alone = [name for name, value in given if not _are_usable(login, parts._replace(query=urlencode({name: value})))]
    # These are of no use alone, so they are only named if nothing else is at fault.
    faulty = [name for name in alone if name not in ("ssl_certfile", "ssl_keyfile")] or alone or [it for it, _ in given]
    hint = _HINTS.get(faulty[0], "redis-py does not know it, or cannot use its value")
    if faulty[0].startswith("ssl_") and not parts.scheme.startswith("rediss"):
        hint = "it needs a URL that begins with rediss"
    raise ValueError(f"the option {shown(faulty[0])} is of no use: {hint}")


def _are_usable(login: Login, parts: SplitResult) -> bool:
    try:
        options, secure = _options(login, parts)
        if parts.scheme.endswith("+sentinel"):
            _sentinels([], "", options, secure)
        connection = _connection(options, secure, ("host", 0))
        connection.pack_command("PING", "any")
        if isinstance(connection, SSLConnection):
            connection.ssl_context.get()
    except (RedisError, OSError, TypeError, ValueError, LookupError, AttributeError):
        return not parts.query
    # redis-py takes these, and fails only when it connects.
    return not (
        options.get("decode_responses")
        or options.get("socket_read_size", 1) <= 0
        or not re.fullmatch("[!-~]*", options.get("client_name", ""))
        or any(name in _OBJECTS for name, _ in parse_qsl(parts.query))
    )


def _options(login: Login, parts: SplitResult) -> tuple[dict[str, Any], bool]:
    """Those of a connection, and whether it has TLS."""
    scheme, _, topology = parts.scheme.partition("+")
    credentials, at, _ = parts.netloc.rpartition("@")
    database = parts.path.strip("/").partition("/")[2] if topology == "sentinel" else parts.path[1:]
    options: dict[str, Any] = dict(parse_url(f"{scheme}://{credentials}{at}host/{database}?{parts.query}"))
    del options["host"]
    ca, cert, cert_key = (str(path) if path else None for path in login.tls)
    given = {"username": login.user, "password": login.password}
    given |= {"ssl_ca_certs": ca, "ssl_certfile": cert, "ssl_keyfile": cert_key}
    given |= {"ssl_cert_reqs": options.get("ssl_cert_reqs", "").lower()}
    options |= {name: value for name, value in given.items() if value}
    return options, options.pop("connection_class", None) is not None


async def open_connection(login: Login, key: str) -> Primary:
    """A bare connection to the server that owns `key`. It never retries, so no script runs twice unseen."""
    parts = urlsplit(login.url)
    topology, master = parts.scheme.partition("+")[2], parts.path.strip("/").partition("/")[0]
    options, secure = _options(login, parts)
    named_by = None
    if topology == "sentinel":
        sentinels = _sentinels(_servers(parts, 26379), unquote(master), options, secure)
        view = await sentinels.find_primary()
        server, named_by = view.primary, (sentinels, view)
    elif topology == "cluster":
        server = await _ask_cluster(_servers(parts, 6379), key, options, secure)
    else:
        server = _servers(parts, 6379)[0]
    connection = _connection(options, secure, server)
    try:
        await connection.connect()  # type: ignore[no-untyped-call]
    except BaseException:
        await connection.disconnect(nowait=True)
        raise
    return Primary(connection, named_by)


def _servers(url: SplitResult, default_port: int) -> list[Server]:
    servers = (urlsplit("//" + server) for server in url.netloc.rpartition("@")[2].split(","))
    return [(server.hostname or "", server.port or default_port) for server in servers]


def _sentinels(servers: list[Server], master: str, options: dict[str, Any], secure: bool) -> Sentinels:
    own_options = {name: value for name, value in options.items() if name.startswith("ssl_")} | {
        "username": options.pop("sentinel_username", None),
        "password": options.pop("sentinel_password", None),
        "decode_responses": True,
    }
    return Sentinels(servers, master, partial(_connection, own_options, secure))


def _connection(options: dict[str, Any], secure: bool, server: Server) -> AbstractConnection:
    options = options | {"host": server[0], "port": server[1], "protocol": 2}
    options |= {"socket_timeout": None, "socket_keepalive": True}
    return SSLConnection(**options) if secure else Connection(**options)


async def _ask_cluster(servers: list[Server], key: str, options: dict[str, Any], secure: bool) -> Server:
    timeouts: dict[str, Any] = {"socket_timeout": _DISCOVERY_SECONDS, "socket_connect_timeout": _DISCOVERY_SECONDS}
    nodes = [ClusterNode(host, port) for host, port in servers]
    async with RedisCluster(
        startup_nodes=nodes, ssl=secure, require_full_coverage=False, **options | timeouts
    ) as cluster:
        owner = cluster.get_node_from_key(key)
    assert owner
    return owner.host, int(owner.port)
