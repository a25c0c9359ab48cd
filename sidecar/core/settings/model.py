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
    namespace: _Name = "default"
    region: Annotated[str, AfterValidator(check_region)] | None = None
    nats_url: Annotated[SecretStr, BeforeValidator(_nats_urls)] | None = None
    redis_url: Annotated[SecretStr, AfterValidator(_redis_url)] | None = None
    nats_user: str | None = None
    nats_password: _Password | None = None
    nats_token: _Password | None = None
    nats_credentials: _Path | None = None
    nats_tls_ca: _Path | None = None
    nats_tls_cert: _Path | None = None
    nats_tls_key: _Path | None = None
    redis_user: str | None = None
    redis_password: _Password | None = None
    redis_tls_ca: _Path | None = None
    redis_tls_cert: _Path | None = None
    redis_tls_key: _Path | None = None
    redis_min_replicas: Annotated[int, Field(ge=0, le=100)] = 0
    data_dir: _Path | None = None

    listen: _Listener = Address("127.0.0.1", 7400)
    socket: _Path | None = None
    ops_listen: _Listener = None
    ingress_listen: _Listener = None
    ingress_tls_cert: _Path | None = None
    ingress_tls_key: _Path | None = None
    ingress_client_ca: _Path | None = None
    public_listen: _Listener = None
    public_url: Annotated[str, AfterValidator(_public_url)] | None = None
    public_origins: Annotated[list[Annotated[str, AfterValidator(_origin)]], BeforeValidator(split_list)] = []
    public_tls_cert: _Path | None = None
    public_tls_key: _Path | None = None
    public_connections: Annotated[int, Field(ge=1, le=100_000)] = 2000
    public_client_connections: Annotated[int, Field(ge=1)] = 200
    public_rate: Annotated[float, Field(ge=0.01, allow_inf_nan=False)] = 50
    public_proxies: Annotated[int, Field(ge=0, le=10)] = 0
    api_token: Annotated[SecretStr, AfterValidator(_token)] | None = None
    callback_hosts: Annotated[list[str], BeforeValidator(split_list)] = []

    # These belong to the namespace: unset, a sidecar takes the namespace's value.
    dedup_window: Annotated[float, _at_least(900)] | None = None
    log_retention: Annotated[float, _at_least(1)] | None = None
    audit_retention: Annotated[float, _at_least(3600)] | None = None
    log_max_bytes: _StoreSize | None = None
    audit_max_bytes: _StoreSize | None = None
    artifact_retention: Annotated[float, _at_least(1)] | None = None
    artifact_max_bytes: _StoreSize | None = None
    blob_max_bytes: _StoreSize | None = None
    archive_max_bytes: _StoreSize | None = None
    output_retention: Annotated[float, _at_least(1)] | None = None
    output_max_bytes: _StoreSize | None = None
    log_when_full: _WhenFull | None = None
    audit_when_full: _WhenFull | None = None
    artifact_when_full: _WhenFull | None = None
    nats_replicas: Annotated[int, Field(ge=1, le=5)] | None = None
    durability: Annotated[Literal["redis", "journal"], _lower_case] | None = None
    journal_max_bytes: Annotated[ByteSize, Field(ge=16 * 1024 * 1024, le=2**52)] | None = None

    state_cache_bytes: _StoreSize = ByteSize(16 * 1024 * 1024)
    run_retention: Annotated[float, _at_least(1)] = 30 * 86400
    usage_retention: Annotated[float, _at_least(86400)] = 90 * 86400
    job_retention: Annotated[float, _at_least(1)] = 7 * 86400
    watchdog_tick: Annotated[float, _at_least(0.05)] = 60
    watchdog_stale: Annotated[float, _at_least(0.1)] = 300
    tick: Annotated[float, _at_least(0.1)] = 12
    drain_timeout: Annotated[float, _at_least(0)] = 25
    metrics: Annotated[Literal["all", "own", "off"], _lower_case] = "all"
    trace_calls: bool = False
    log_level: Annotated[Literal["debug", "info", "warning", "error"], _lower_case] = "info"
    log_format: Annotated[Literal["auto", "json", "text"], _lower_case] = "auto"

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
