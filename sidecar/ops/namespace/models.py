"""The namespace, as the API and the command line have it."""

from msgspec import Struct

from sidecar.core.formats.fields import Choice
from sidecar.core.formats.models import Model


class Durability(Choice):
    REDIS = "redis"
    JOURNAL = "journal"


class DurabilityChange(Model):
    durability: Durability


class Blocker(Struct):
    """A sidecar that could not work the namespace after an upgrade."""

    id: str
    agent: str
    host: str
    version: str


class JournalView(Struct):
    bytes: int
    limit_bytes: int
    snapshot_bytes: int | None
    snapshot_limit_bytes: int
    snapshot_at: str | None
    tail_bytes: int
    full: str | None


class NamespaceView(Struct):
    name: str
    format: int
    durability: str
    features: list[str]
    waiting_for: list[Blocker]
    durability_pending: str | None = None
    journal: JournalView | None = None
