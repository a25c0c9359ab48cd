"""SIDECAR_A2A_CLIENTS: who may call which agents."""

import hashlib
from pathlib import Path
from typing import Annotated, NamedTuple

from msgspec import Meta

from sidecar.core.errors import Forbidden, InvalidRequest, Unauthorized
from sidecar.core.formats.fields import Name, Token
from sidecar.core.formats.models import Model, convert
from sidecar.core.formats.names import check_name, shown
from sidecar.core.formats.paths import cannot_read
from sidecar.core.formats.tenants import TenantName
from sidecar.core.settings import Settings, SettingsError

TABLE = "a2a_clients"
_NAME_BYTES = 48  # with a message's id, it must fit into an approval's `resolved_by`


class ClientSettings(Model):
    subscriptions: Annotated[list[Name], Meta(min_length=1)]
    """The agents that it may call. A last `*` stands for any rest."""
    token: Token | None = None
    """What it sends as a bearer token. Its tasks outlast a new token, but not a new name."""
    token_file: str | None = None
    """In place of `token`: a file that has it, and is read again when it changes."""
    tenant: TenantName | None = None
    """The tenant of its tasks, for fair turns, caps and erasure."""

    @property
    def path(self) -> Path | None:
        return Path(self.token_file.strip()).expanduser() if self.token_file else None

    def read_token(self) -> str:
        if bool(self.token) == bool(self.path):
            raise ValueError("it needs either 'token' or 'token_file'")
        try:
            return Token.parse(self.path.read_text("utf-8-sig") if self.path else self.token)
        except OSError as error:
            raise ValueError(f"'token_file': {cannot_read(str(self.path), error)}") from None
        except ValueError:
            raise ValueError("'token_file' does not hold a token") from None


class Caller(NamedTuple):
    """A client at one agent. Ids are its own, and so are the tasks that it sees."""

    client: str
    agent: str
    tenant: str | None = None


class Clients:
    def __init__(self, settings: Settings) -> None:
        self.read(settings)

    def read(self, settings: Settings) -> None:
        # By hash, so that the time of a look-up tells nothing of a token.
        by_hash: dict[bytes, tuple[str, ClientSettings]] = {}
        for name, values in settings.table(TABLE).items():
            try:
                entry = convert(ClientSettings, values)
                found, _ = by_hash.setdefault(_hash(entry.read_token()), (check_name(name, _NAME_BYTES), entry))
                if found != name:
                    raise ValueError(f"it has the same token as {shown(found)}")
            except (InvalidRequest, ValueError) as error:
                raise SettingsError(f"SIDECAR_A2A_CLIENTS: {shown(name)}: {error}") from None
        self._by_hash = by_hash

    def secret_files(self) -> list[Path | None]:
        return [entry.path for _, entry in self._by_hash.values()]

    def admit(self, authorization: str, agent: str) -> Caller:
        scheme, _, token = authorization.partition(" ")
        found = self._by_hash.get(_hash(token.strip()))
        if not found or scheme.lower() != "bearer":
            raise Unauthorized("Send your token for this agent in the header 'Authorization: Bearer <token>'.")
        name, entry = found
        if not any(agent.startswith(it[:-1]) if it.endswith("*") else agent == it for it in entry.subscriptions):
            raise Forbidden(f"Your token is not for the agent {shown(agent)}.")
        return Caller(name, agent, entry.tenant)


def _hash(token: str) -> bytes:
    return hashlib.sha256(token.encode(errors="replace")).digest()
