"""Every setting, with its default and its check."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Annotated, Any, Literal
from urllib.parse import urlsplit

from pydantic import AfterValidator, BeforeValidator, ByteSize, Field, PrivateAttr, SecretStr
from pydantic_settings import BaseSettings, PydanticBaseSettingsSource, SettingsConfigDict

from sidecar.core.formats.durations import describe_duration, parse_duration
from sidecar.core.formats.hosts import Address, origin_of, parse_address
from sidecar.core.formats.names import check_name, check_region

SECRETS = ("api_token", "nats_url", "nats_password", "nats_token", "redis_url", "redis_password")

_NATS_SCHEMES = ("nats", "tls")
_REDIS_SCHEMES = ("redis", "rediss", "redis+sentinel", "rediss+sentinel", "redis+cluster", "rediss+cluster")


def split_list(value: object) -> object:
    return [item.strip() for item in value.split(",") if item.strip()] if isinstance(value, str) else value


def _at_least(shortest: float) -> BeforeValidator:
    def check(value: object) -> float:
        seconds = parse_duration(value)
        if seconds < shortest:
            raise ValueError(f"must be at least {describe_duration(shortest)}")
        return seconds

    return BeforeValidator(check)


def _listener(value: object) -> Address | None:
    if value is None or isinstance(value, Address):
        return value
    return None if value is False or str(value).lower() == "off" else parse_address(str(value))


def _check_url(url: str, schemes: tuple[str, ...]) -> None:
    # The message never repeats the URL, which may hold a password.
    complaint = f"must be a URL such as {schemes[0]}://host:port, with one of the schemes {', '.join(schemes)}"
    try:
        parts = urlsplit(url)
        servers = [urlsplit("//" + server) for server in parts.netloc.rpartition("@")[2].split(",")]
        valid = parts.scheme in schemes and all(server.hostname and server.port != 0 for server in servers)
    except ValueError:
        valid = False
    if not valid:
        raise ValueError(complaint)


def _nats_urls(value: object) -> str:
    urls = split_list(value)
    if not isinstance(urls, list) or not urls:
        raise ValueError("must be a URL, or several with commas")
    for url in urls:
        _check_url(str(url), _NATS_SCHEMES)
    return ",".join(urls)


def _redis_url(url: SecretStr) -> SecretStr:
    _check_url(url.get_secret_value(), _REDIS_SCHEMES)
    parts = urlsplit(url.get_secret_value())
    if parts.scheme.endswith("+sentinel"):
        if not parts.path.strip("/"):
            raise ValueError("must end in the master's name: redis+sentinel://host:port,host:port/master")
    elif not re.fullmatch(r"/?[0-9]*", parts.path):
        raise ValueError("may end only in a database's number, such as /0")
    elif "+" not in parts.scheme and "," in parts.netloc.rpartition("@")[2]:
        raise ValueError("may name several servers only with redis+sentinel:// or redis+cluster://")
    return url


def _public_url(url: str) -> str:
    origin_of(url)
    return url.rstrip("/")


def _origin(text: str) -> str:
    if urlsplit(text).path.strip("/") not in ("", text):
        raise ValueError("must be origins, such as https://app.example, which have no path")
    return text if text == "*" else origin_of(text)


def _token(token: SecretStr) -> SecretStr:
    text = token.get_secret_value()
    if not (text and text.isascii() and text.isprintable()):
        raise ValueError("must be printable ASCII text, and not empty")
    return token


_Name = Annotated[str, AfterValidator(check_name)]
_Listener = Annotated[Address | None, BeforeValidator(_listener)]
_Path = Annotated[Path, AfterValidator(Path.expanduser)]
_Password = Annotated[SecretStr, Field(min_length=1)]
_StoreSize = Annotated[ByteSize, Field(ge=1024 * 1024, le=2**60)]
_lower_case = BeforeValidator(lambda value: str(value).lower())
_WhenFull = Annotated[Literal["refuse", "drop_oldest"], _lower_case]


class Settings(BaseSettings):
    model_config = SettingsConfigDict(extra="allow", frozen=True, coerce_numbers_to_str=True)

    # The extra fields are the features' tables. `load_settings` lets no other name through.
    __pydantic_extra__: dict[str, dict[_Name, dict[str, Any]]] = Field(init=False)

    agent: _Name | None = None
    """Required. The agent's name, which its replicas share."""
    namespace: _Name = "default"
    """Agents see only their own namespace."""
    region: Annotated[str, AfterValidator(check_region)] | None = None
    """This region's name. Needed where `regions` names others."""
    nats_url: Annotated[SecretStr, BeforeValidator(_nats_urls)] | None = None
    """Required. `nats://` or `tls://`; several with commas."""
    redis_url: Annotated[SecretStr, AfterValidator(_redis_url)] | None = None
    """Required. `redis://user:password@host:6379/0`, `redis+sentinel://host:26379,host:26379/master` or
    `redis+cluster://host:6379,host:6379`, with `rediss` for TLS. redis-py's options may follow a `?`, and so may
    `sentinel_username` and `sentinel_password`. Its `maxmemory-policy` must be `noeviction`."""
    nats_user: str | None = None
    """This and the other logins win over what a URL has."""
    nats_password: _Password | None = None
    """That user's password."""
    nats_token: _Password | None = None
    """In place of a user."""
    nats_credentials: _Path | None = None
    """In place of a user: the path of a file with a JWT and its seed."""
    nats_tls_ca: _Path | None = None
    """The PEM file of a private authority. Like the next two, it makes TLS required."""
    nats_tls_cert: _Path | None = None
    """The PEM file of a client certificate."""
    nats_tls_key: _Path | None = None
    """That certificate's key."""
    redis_user: str | None = None
    """An ACL user."""
    redis_password: _Password | None = None
    """That user's password, or the server's only one."""
    redis_tls_ca: _Path | None = None
    """The PEM file of a private authority, for a `rediss` URL."""
    redis_tls_cert: _Path | None = None
    """The PEM file of a client certificate."""
    redis_tls_key: _Path | None = None
    """That certificate's key."""
    redis_min_replicas: Annotated[int, Field(ge=0, le=100)] = 0
    """How many replicas must confirm a write. Give every sidecar the same. The journal makes it needless."""
    data_dir: _Path | None = None
    """Where `dev` and `demo` keep their servers' files; by default in your data folder."""

    listen: _Listener = Address("127.0.0.1", 7400)
    """The API and the probes, or `off`. Beyond loopback it needs a token."""
    socket: _Path | None = None
    """The path of a Unix socket with the same, and mode 0660."""
    ops_listen: _Listener = None
    """The probes and metrics alone, for an orchestrator that cannot reach loopback: `0.0.0.0:7401`."""
    ingress_listen: _Listener = None
    """Providers' webhooks alone: `0.0.0.0:7402`."""
    ingress_tls_cert: _Path | None = None
    """A PEM file that makes the ingress speak TLS."""
    ingress_tls_key: _Path | None = None
    """Its key, unless that is in the same file."""
    ingress_client_ca: _Path | None = None
    """The PEM file of the authority behind senders' client certificates."""
    public_listen: _Listener = None
    """Links to output and A2A alone: `0.0.0.0:7403`."""
    public_url: Annotated[str, AfterValidator(_public_url)] | None = None
    """That listener's address from outside. Give it also to the sidecars that only make links."""
    public_origins: Annotated[list[Annotated[str, AfterValidator(_origin)]], BeforeValidator(split_list)] = []
    """The other origins whose pages may read it, with commas, or `*`."""
    public_tls_cert: _Path | None = None
    """A PEM file that makes it speak TLS."""
    public_tls_key: _Path | None = None
    """Its key, unless that is in the same file."""
    public_connections: Annotated[int, Field(ge=1, le=100_000)] = 2000
    """Its open requests, streams included. One more is a 429. The limit of open files is raised to fit."""
    public_client_connections: Annotated[int, Field(ge=1)] = 200
    """The same, for one client."""
    public_rate: Annotated[float, Field(ge=0.01, allow_inf_nan=False)] = 50
    """Requests a second from one client, who may save up four seconds' worth."""
    public_proxies: Annotated[int, Field(ge=0, le=10)] = 0
    """How many proxies of yours stand before it and add to `X-Forwarded-For`."""
    api_token: Annotated[SecretStr, AfterValidator(_token)] | None = None
    """The API then needs `Authorization: Bearer <token>`, on the Unix socket too."""
    callback_hosts: Annotated[list[str], BeforeValidator(split_list)] = []
    """Hosts, or `host:port`, that callbacks and status requests may go to besides loopback, with commas."""

    # These belong to the namespace: unset, a sidecar takes the namespace's value.
    dedup_window: Annotated[float, _at_least(900)] | None = None
    """The namespace's: how long an event's identity is remembered; 24h, and at least 15m. Since other agents may rely
    on it, a shorter value than the namespace has is ignored with a warning."""
    log_retention: Annotated[float, _at_least(1)] | None = None
    """The namespace's: how long finished events stay in the log; 7d, and never less than the dedup window."""
    audit_retention: Annotated[float, _at_least(3600)] | None = None
    """The namespace's: how long the audit trail is kept; 400d."""
    log_max_bytes: _StoreSize | None = None
    """The namespace's: the log's limit; 4GiB. At 90% publishing is a 507, and the rest is kept for acks."""
    audit_max_bytes: _StoreSize | None = None
    """The namespace's: the audit trail's limit; 2GiB. When it is reached, publishing is a 507."""
    artifact_retention: Annotated[float, _at_least(1)] | None = None
    """The namespace's: how long an artifact is kept after it was last uploaded or named; 30d."""
    artifact_max_bytes: _StoreSize | None = None
    """The namespace's: the artifacts' limit; 4GiB. At 95%, uploading is a 507."""
    blob_max_bytes: _StoreSize | None = None
    """The namespace's: the limit of large step results, recorded calls and waiting events; as the log's."""
    archive_max_bytes: _StoreSize | None = None
    """The namespace's: the limit of the archive of ended runs; as the log's."""
    output_retention: Annotated[float, _at_least(1)] | None = None
    """The namespace's: how long output is kept; 7d."""
    output_max_bytes: _StoreSize | None = None
    """The namespace's: output's limit, at which the oldest is dropped; a quarter of the log's."""
    log_when_full: _WhenFull | None = None
    """The namespace's: `refuse`, or `drop_oldest`, which spares the dedup window and what a queue needs."""
    audit_when_full: _WhenFull | None = None
    """Likewise. It spares the records since the oldest unfinished event, which a recovery needs."""
    artifact_when_full: _WhenFull | None = None
    """Likewise. It spares what unfinished work names, and what was used within the dedup window."""
    nats_replicas: Annotated[int, Field(ge=1, le=5)] | None = None
    """The namespace's: how many servers hold each stream; 1, and at most 5. It is never lowered."""
    durability: Annotated[Literal["redis", "journal"], _lower_case] | None = None
    """The namespace's: `redis`, or `journal`, which `dev` uses. `redis` does not end a journal."""
    journal_max_bytes: Annotated[ByteSize, Field(ge=16 * 1024 * 1024, le=2**52)] | None = None
    """The namespace's: the journal's limit; half the log's, and at least 64MiB. It can be set from 16MiB."""

    state_cache_bytes: _StoreSize = ByteSize(16 * 1024 * 1024)
    """Memory for cached state. A space that has not been read for an hour is no longer followed."""
    run_retention: Annotated[float, _at_least(1)] = 30 * 86400
    """How long a run that this sidecar submitted is kept after its end."""
    usage_retention: Annotated[float, _at_least(86400)] = 90 * 86400
    """How long a day's usage is kept; at least 1d."""
    job_retention: Annotated[float, _at_least(1)] = 7 * 86400
    """How long a job that this sidecar registered is kept after its end."""
    watchdog_tick: Annotated[float, _at_least(0.05)] = 60
    """How often it looks for silent deliveries."""
    watchdog_stale: Annotated[float, _at_least(0.1)] = 300
    """After how long a delivery that it dispatched, or a run that it submitted, counts as silent."""
    tick: Annotated[float, _at_least(0.1)] = 12
    """How often it makes up for lost pushes, with one request to each backend. Every fifth tick trims."""
    drain_timeout: Annotated[float, _at_least(0)] = 25
    """How long a shutdown waits for deliveries and proxied calls."""
    metrics: Annotated[Literal["all", "own", "off"], _lower_case] = "all"
    """`own` leaves out the namespace's gauges. With `off`, its part of the signals is missing too."""
    trace_calls: bool = False
    """With traces on, give every API call a span too."""
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _lower_case] = "info"
    """`debug`, `info`, `warning` or `error`."""
    log_format: Annotated[Literal["auto", "json", "text"], _lower_case] = "auto"
    """`json`, `text`, or `auto` for text on a terminal. Logs go to standard error."""

    # The secrets that came from files, and from which.
    _secret_files: dict[str, str] = PrivateAttr(default_factory=dict)
    # OpenTelemetry's variables are not settings of ours: no file and no SIDECAR_ variable can give them.
    _otel: dict[str, str] = PrivateAttr(default_factory=dict)

    @property
    def otel(self) -> dict[str, str]:
        return self._otel

    def table(self, name: str) -> dict[str, dict[str, Any]]:
        """The entries of a feature's table, such as `subscriptions`. The feature checks them, as it would a request."""
        return self.__pydantic_extra__[name]

    def __repr_args__(self) -> Iterator[tuple[str | None, Any]]:
        # A table may hold a secret, such as a provider's key.
        return (field for field in super().__repr_args__() if field[0] not in self.__pydantic_extra__)

    @property
    def is_ingress_only(self) -> bool:
        return bool(self.ingress_listen) and not (self.listen or self.socket or self.public_listen)

    @classmethod
    def settings_customise_sources(
        cls,
        settings_cls: type[BaseSettings],
        init_settings: PydanticBaseSettingsSource,
        env_settings: PydanticBaseSettingsSource,
        dotenv_settings: PydanticBaseSettingsSource,
        file_secret_settings: PydanticBaseSettingsSource,
    ) -> tuple[PydanticBaseSettingsSource, ...]:
        # `loading` reads both sources. The library's TOML source refuses a BOM and skips a missing file. Its
        # environment source cannot warn of a misspelling, and takes a nested value such as 1e3 or null for JSON.
        return (init_settings,)
