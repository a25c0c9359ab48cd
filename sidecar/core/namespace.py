"""Where a namespace's data lives in Redis and NATS."""

import re
import secrets
from typing import NamedTuple

from sidecar.core.formats.names import digest

# The layouts of stored data that this release reads. A namespace has the first until a feature needs a later one.
FORMATS = (1, 2)


class Level(NamedTuple):
    """What a sidecar must know to work a namespace: its format, and the features in use that need more than 1."""

    format: int = FORMATS[0]
    features: frozenset[str] = frozenset()

    def __str__(self) -> str:
        return f"format {self.format}" + (f" with {', '.join(sorted(self.features))}" if self.features else "")

    def merged(self, other: "Level") -> "Level":
        return Level(max(self.format, other.format), self.features | other.features)


class Namespace:
    def __init__(self, name: str) -> None:
        self.name = name
        # Lower case only, because NATS names a folder after each stream and some file systems fold case.
        self.slug = name if re.fullmatch(r"[a-z0-9-]{1,48}", name) else f"x_{digest(name)}"
        # The braces put every key in one Redis Cluster slot.
        self.key_prefix = f"sidecar:{{{self.slug}}}:"

    def subject(self, suffix: str) -> str:
        return f"sidecar.{self.slug}.{suffix}"

    def stream(self, role: str) -> str:
        return f"sidecar_{self.slug}_{role}"


def random_id() -> str:
    return secrets.token_hex(16)
