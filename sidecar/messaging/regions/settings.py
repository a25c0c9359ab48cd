"""The table `regions` in the settings."""

import logging
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Self

import msgspec
from pydantic import ByteSize, TypeAdapter, ValidationError

from sidecar.core.errors import SidecarError
from sidecar.core.formats.fields import Duration, Field, Pattern
from sidecar.core.formats.models import Model, convert
from sidecar.core.formats.names import check_region, shown
from sidecar.core.formats.patterns import MOST_PATTERNS, SYSTEM_PREFIX
from sidecar.core.nats.sizes import GIB, MIB
from sidecar.core.settings import Settings, SettingsError, load_settings

log = logging.getLogger(__name__)


class Size(int, Field):
    @classmethod
    def parse(cls, value: object) -> Self:
        try:
            size = TypeAdapter(ByteSize).validate_python(value)
        except ValidationError:
            size = ByteSize(0)
        if not MIB <= size <= 1024 * GIB:
            raise ValueError(f"must be a size from 1MiB to 1TiB, not {shown(value)}")
        return cls(size)

    def to_json(self) -> object:
        return int(self)


class PeerSettings(Model):
    """How to reach another region's NATS, what goes there, and what that region may do here."""

    nats_url: str | None = None
    """Required, or `nats_url_file`. Its NATS; several with commas."""
    nats_url_file: str | None = None
    """A file that has `nats_url`."""
    nats_user: str | None = None
    """This region's own user at that NATS."""
    nats_password: str | None = None
    """That user's password."""
    nats_password_file: str | None = None
    """A file that has it."""
    nats_token: str | None = None
    """In place of a user."""
    nats_token_file: str | None = None
    """A file that has that token."""
    nats_credentials: str | None = None
    """In place of a user: the path of a file with a JWT and its seed."""
    nats_tls_ca: str | None = None
    """The PEM file of a private authority."""
    nats_tls_cert: str | None = None
    """The PEM file of a client certificate."""
    nats_tls_key: str | None = None
    """That certificate's key."""
    send: list[Pattern] = msgspec.field(default_factory=list)
    """The types of the events that go there."""
    max_bytes: Size = Size(GIB)
    """Once this much is held for it, writes that would travel there get a 507. From `1MiB` to `1TiB`."""
    retention: Duration = Duration(3 * 86400)
    """How long what it has confirmed is kept, in case it goes back to a backup."""
    allow: dict[str, list[str]] | None = None
    """What it may do here: `publish`, `tasks`, `spaces`, `leases`, `once`, `budgets` and `tenants`, as in a policy.
    Without this, it may do whatever some policy allows, or all if there is none."""

    def nats_settings(self) -> Settings:
        """The login as if it were the sidecar's own, so that it has the same checks and the same files."""
        fields = msgspec.structs.asdict(self).items()
        given = {f"SIDECAR_{name.upper()}": value for name, value in fields if name.startswith("nats_") and value}
        settings = load_settings(given, {}, log.warning)
        if not settings.nats_url:
            raise SettingsError("SIDECAR_NATS_URL must be set")
        return settings


@contextmanager
def about_peer(name: str) -> Iterator[None]:
    """Have an error name the peer's setting, and not the sidecar's own."""
    try:
        yield
    except SettingsError as error:
        raise SettingsError(str(error).replace("SIDECAR_NATS_", f"SIDECAR_REGIONS__{name.upper()}__NATS_")) from None


def peers_in(settings: Settings) -> dict[str, PeerSettings]:
    table, peers = settings.table("regions"), {}
    if table and not settings.region:
        raise SettingsError("SIDECAR_REGION must name this region, since SIDECAR_REGIONS names others")
    for given, values in table.items():
        try:
            name, peer = check_region(given), convert(PeerSettings, values)
            if name == settings.region or name in peers:
                raise ValueError("two regions have this name. List only the other regions, each once.")
            if len(peer.send) > MOST_PATTERNS:
                raise ValueError(f"'send': at most {MOST_PATTERNS} patterns.")
            if any(pattern.startswith(SYSTEM_PREFIX) for pattern in peer.send):
                raise ValueError(f"'send': types under '{SYSTEM_PREFIX}' are each region's own.")
        except (ValueError, SidecarError) as error:
            raise SettingsError(f"SIDECAR_REGIONS: {shown(given)}: {error}") from None
        peers[name] = peer
    return peers
