"""How to reach a backend. Files are read at each connect, so that rotated ones are picked up."""

import base64
import re
import ssl
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple
from urllib.parse import unquote, urlsplit

_JWT = re.compile(r"BEGIN NATS USER JWT-+\s+(\S+)")
_SEED = re.compile(r"BEGIN USER NKEY SEED-+\s+(\S+)")


class Tls(NamedTuple):
    ca: Path | None = None  # in place of the system's authorities
    cert: Path | None = None
    key: Path | None = None

    def context(self) -> ssl.SSLContext:
        context = ssl.create_default_context(cafile=self.ca)
        if self.cert:
            context.load_cert_chain(self.cert, self.key, password="")
        return context


@dataclass(frozen=True, repr=False)
class Login:
    """What is set here wins over what the URL has."""

    url: str
    user: str | None = None
    password: str | None = None
    token: str | None = None
    credentials: Path | None = None
    tls: Tls = field(default_factory=Tls)


def nats_options(login: Login) -> dict[str, Any]:
    """For the client's `connect`. Raises OSError or ValueError if a file is of no use."""
    servers = [urlsplit(url) for url in login.url.split(",")]
    options: dict[str, Any] = {"servers": [f"{it.scheme}://{it.netloc.rpartition('@')[2]}" for it in servers]}
    # The library would send those in a URL still percent-encoded.
    for server in servers:
        if server.password is not None or (server.username and login.password):
            options |= {"user": unquote(server.username or ""), "password": unquote(server.password or "")}
        elif server.username:
            options["token"] = unquote(server.username)
    given = {"user": login.user, "password": login.password, "token": login.token}
    options |= {name: value for name, value in given.items() if value}
    if any(login.tls):
        options["tls"] = login.tls.context()
    return options | (read_credentials(login.credentials) if login.credentials else {})


def read_credentials(path: Path) -> dict[str, Any]:
    """The library's own reader never returns from a file that has no JWT."""
    import nkeys  # late, since it loads libsodium

    text = path.read_text(encoding="utf-8-sig", errors="replace")
    jwt, seed = _JWT.search(text), _SEED.search(text)
    if not (jwt and seed):
        raise ValueError(f"{path} is not a credentials file with a user's JWT and seed")
    try:
        keys = nkeys.from_seed(bytearray(seed[1].encode()))
    except (nkeys.NkeysError, ValueError, IndexError):
        raise ValueError(f"the seed in {path} is damaged") from None
    return {
        "user_jwt_cb": jwt[1].encode,
        "signature_cb": lambda nonce: base64.b64encode(keys.sign(nonce.encode())),
    }
