"""Finds the Redis server that holds a namespace: a single one, a Sentinel's master or a Cluster's slot owner."""

from typing import Any
from urllib.parse import SplitResult, unquote, urlsplit

from redis.asyncio.cluster import ClusterNode, RedisCluster
from redis.asyncio.connection import AbstractConnection, Connection, SSLConnection, parse_url
from redis.asyncio.sentinel import Sentinel

from sidecar.core.logins import Login

_DISCOVERY_SECONDS = 1.0


async def open_connection(login: Login, key: str) -> AbstractConnection:
    """A bare connection to the server that owns `key`. It never retries, so no script runs twice unseen."""
    parts = urlsplit(login.url)
    scheme, _, topology = parts.scheme.partition("+")
    credentials, at, _ = parts.netloc.rpartition("@")
    master, _, database = parts.path.strip("/").partition("/") if topology == "sentinel" else ("", "", parts.path[1:])
    options: dict[str, Any] = dict(parse_url(f"{scheme}://{credentials}{at}host/{database}?{parts.query}"))
    del options["host"]
    ca, cert, cert_key = (str(path) if path else None for path in login.tls)
    given = {"username": login.user, "password": login.password}
    given |= {"ssl_ca_certs": ca, "ssl_certfile": cert, "ssl_keyfile": cert_key}
    options |= {name: value for name, value in given.items() if value}
    secure = options.pop("connection_class", None) is not None
    if topology == "sentinel":
        host, port = await _ask_sentinels(_servers(parts, 26379), unquote(master), options, secure)
    elif topology == "cluster":
        host, port = await _ask_cluster(_servers(parts, 6379), key, options, secure)
    else:
        host, port = _servers(parts, 6379)[0]
    options |= {"host": host, "port": port, "protocol": 2, "socket_timeout": None, "socket_keepalive": True}
    connection = SSLConnection(**options) if secure else Connection(**options)
    try:
        await connection.connect()  # type: ignore[no-untyped-call]
    except BaseException:
        await connection.disconnect(nowait=True)
        raise
    return connection


def _servers(url: SplitResult, default_port: int) -> list[tuple[str, int]]:
    servers = (urlsplit("//" + server) for server in url.netloc.rpartition("@")[2].split(","))
    return [(server.hostname or "", server.port or default_port) for server in servers]


async def _ask_sentinels(
    servers: list[tuple[str, int]], master: str, options: dict[str, Any], secure: bool
) -> tuple[str, int]:
    own_options = {name: value for name, value in options.items() if name.startswith("ssl_")} | {
        "ssl": secure,
        "username": options.pop("sentinel_username", None),
        "password": options.pop("sentinel_password", None),
        "socket_timeout": _DISCOVERY_SECONDS,
        "socket_connect_timeout": _DISCOVERY_SECONDS,
        "retry": None,
    }
    sentinel = Sentinel(servers, sentinel_kwargs=own_options)
    try:
        host, port = await sentinel.discover_master(master)
    finally:
        for client in sentinel.sentinels:
            await client.aclose()
    return host, port


async def _ask_cluster(
    servers: list[tuple[str, int]], key: str, options: dict[str, Any], secure: bool
) -> tuple[str, int]:
    timeouts: dict[str, Any] = {"socket_timeout": _DISCOVERY_SECONDS, "socket_connect_timeout": _DISCOVERY_SECONDS}
    nodes = [ClusterNode(host, port) for host, port in servers]
    async with RedisCluster(
        startup_nodes=nodes, ssl=secure, require_full_coverage=False, **options | timeouts
    ) as cluster:
        owner = cluster.get_node_from_key(key)
    assert owner
    return owner.host, int(owner.port)
