"""Where the sidecar is and which token it wants, worked out without loading the daemon's settings."""

import os
from pathlib import Path

from sidecar.cli.output import Failure
from sidecar.core.formats.hosts import Address, parse_address
from sidecar.core.formats.paths import cannot_read

DEFAULT_URL = "http://127.0.0.1:7400"

_LOOPBACK_FOR = {"0.0.0.0": "127.0.0.1", "::": "::1"}


def find_url(probes_only: bool = False) -> str:
    """SIDECAR_URL, or else where a sidecar with this environment listens."""
    if url := _variable("url"):
        return url
    if probes_only and (url := _listener("ops_listen")):
        return url
    if path := _setting("socket"):
        return f"unix:{path}"
    if not _setting("listen"):
        return DEFAULT_URL
    if url := _listener("listen"):
        return url
    raise Failure("SIDECAR_LISTEN is off, so there is no API to call. Set SIDECAR_URL or SIDECAR_SOCKET.")


def find_token() -> str | None:
    token, path = _variable("api_token"), _variable("api_token_file")
    if not (token or path):
        token, path = _from_file("api_token"), _from_file("api_token_file")
    if token and path:
        raise Failure("SIDECAR_API_TOKEN and SIDECAR_API_TOKEN_FILE are both set; keep one")
    if path:
        token = _read(path, "SIDECAR_API_TOKEN_FILE").strip()
    if not (token.isascii() and token.isprintable()):
        raise Failure("SIDECAR_API_TOKEN: must be printable ASCII text")
    return token or None


def has_backend_urls() -> bool:
    return all(_setting(name) or _setting(f"{name}_file") for name in ("nats_url", "redis_url"))


def _listener(name: str) -> str:
    """Empty if it is off."""
    text = _setting(name)
    if text.lower() in ("", "off", "false"):
        return ""
    try:
        host, port = parse_address(text)
    except ValueError as error:
        raise Failure(f"SIDECAR_{name.upper()}: {error}") from None
    return f"http://{Address(_LOOPBACK_FOR.get(host, host), port)}"


def _setting(name: str) -> str:
    return _variable(name) or _from_file(name)


def _variable(name: str) -> str:
    return os.environ.get(f"SIDECAR_{name.upper()}", "").strip()


def _from_file(name: str) -> str:
    if not (path := _variable("config")):
        return ""
    import tomllib

    try:
        return str(tomllib.loads(_read(path, "SIDECAR_CONFIG")).get(name, "")).strip()
    except tomllib.TOMLDecodeError as error:
        raise Failure(f"SIDECAR_CONFIG: {path} is not valid TOML: {error}") from None


def _read(path: str, setting: str) -> str:
    try:
        return Path(path).expanduser().read_text(encoding="utf-8-sig", errors="replace")
    except OSError as error:
        raise Failure(f"{setting}: {cannot_read(path, error)}") from None
