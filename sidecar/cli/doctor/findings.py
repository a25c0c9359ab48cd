"""What a check has found."""

import re
from typing import Literal

from msgspec import Struct

_NEARLY_FULL = 0.8


class Finding(Struct):
    area: str
    level: Literal["ok", "warning", "error"]
    says: str
    mend: str | None = None


class Findings:
    """Those of one area."""

    def __init__(self, area: str) -> None:
        self.area = area
        self.all: list[Finding] = []

    def ok(self, says: str) -> None:
        self.all.append(Finding(self.area, "ok", says))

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
        says = f"{what} uses {size(used)} of {size(limit)}."
        if used > _NEARLY_FULL * limit:
            self.warning(says, mend)
        else:
            self.ok(says)


def size(count: int) -> str:
    return f"{count / 2**30:.1f} GiB" if count >= 2**30 else f"{count / 2**20:.1f} MiB"
