"""What a check has found."""

import re
from typing import Literal

from msgspec import Struct

from sidecar.core.nats.sizes import describe_size

_NEARLY_FULL = 0.8


class Finding(Struct):
    area: str
    level: Literal["ok", "note", "warning", "error"]
    says: str
    mend: str | None = None


class Findings:
    """Those of one area."""

    def __init__(self, area: str) -> None:
        self.area = area
        self.all: list[Finding] = []
        self._about_lost_writes: list[Finding] = []

    def ok(self, says: str) -> None:
        self.all.append(Finding(self.area, "ok", says))

    def note(self, says: str, mend: str) -> None:
        self.all.append(Finding(self.area, "note", says, mend))

    def may_lose_writes(self, says: str, mend: str) -> None:
        """A warning that the journal makes needless."""
        self.warning(says, mend)
        self._about_lost_writes.append(self.all[-1])

    def drop_lost_writes(self) -> None:
        self.all = [finding for finding in self.all if finding not in self._about_lost_writes]

    def warning(self, says: str, mend: str) -> None:
        self.all.append(Finding(self.area, "warning", says, mend))

    def error(self, says: str, mend: str) -> None:
        self.all.append(Finding(self.area, "error", says, mend))

    def version(self, product: str, version: str, oldest: tuple[int, int]) -> None:
        if tuple(map(int, re.findall(r"[0-9]+", version)[:2])) >= oldest:
            self.ok(f"{product} {version} answers.")
        else:
            self.error(f"{product} {version} is too old.", f"Upgrade it to {oldest[0]}.{oldest[1]} or later.")

    def room(self, what: str, used: int, limit: int, mend: str) -> None:
        says = f"{what} uses {describe_size(used)} of {describe_size(limit)}."
        if used > _NEARLY_FULL * limit:
            self.warning(says, mend)
        else:
            self.ok(says)
