"""Network addresses."""

import ipaddress
from contextlib import suppress
from functools import lru_cache
from typing import NamedTuple
from urllib.parse import urlsplit

from sidecar.core.formats.names import shown


class Address(NamedTuple):
    host: str
    port: int

    def __str__(self) -> str:
        return f"[{self.host}]:{self.port}" if ":" in self.host else f"{self.host}:{self.port}"


def parse_address(text: str) -> Address:
    """`host:port`, `[::1]:port`, `:port` for every interface, or a bare port for loopback."""
    with suppress(ValueError):
        parts = urlsplit("//127.0.0.1:" + text if text.isdigit() else "//" + text)
        if parts.port is not None and not (parts.path or parts.username or parts.query):
            return Address(parts.hostname or "0.0.0.0", parts.port)
    raise ValueError(f"{shown(text)} is not an address such as 127.0.0.1:7400, or 'off'")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower().removesuffix(".") == "localhost"


@lru_cache(maxsize=64)
def is_loopback_authority(authority: str) -> bool:
    """For a `Host` header."""
    try:
        parts = urlsplit("//" + authority)
    except ValueError:
        return False
    return parts.netloc == authority and "@" not in authority and is_loopback(parts.hostname or "")
