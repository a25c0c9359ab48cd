"""Where a namespace's data lives in Redis and NATS."""

import re
import secrets

from sidecar.core.formats.names import digest

# The layout of everything stored. A sidecar refuses a namespace whose format it does not know.
FORMAT = 1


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
