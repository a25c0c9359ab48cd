"""What a run was asked to do."""

from dataclasses import dataclass
from typing import Literal

Durability = Literal["redis", "journal"]
DURABILITIES: tuple[Durability, ...] = ("redis", "journal")


@dataclass(frozen=True)
class Options:
    scenarios: tuple[str, ...]
    contenders: tuple[str, ...]
    rounds: int
    slice_seconds: float
    settle_ms: float
    callers: int
    batch_callers: int
    idle_seconds: float
    watch_seconds: float
    size: float
    durability: Durability

    def sized(self, full: int, least: int = 1) -> int:
        return max(least, round(full * self.size))
