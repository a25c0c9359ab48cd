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


def origin_of(url: str) -> str:
    """As a browser sends it: in lower case, and without its scheme's default port."""
    with suppress(ValueError):
        parts = urlsplit(url)
        default_port = {"http": 80, "https": 443}.get(parts.scheme)
        if default_port and parts.hostname and not set(parts.netloc) & set("@* ") and not set(url) & set("?#"):
            address = str(Address(parts.hostname.encode("idna").decode(), parts.port or default_port))
            return f"{parts.scheme}://{address.removesuffix(f':{default_port}')}"
    raise ValueError("must be http:// or https:// and a host, such as https://app.example, with no login or query")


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
