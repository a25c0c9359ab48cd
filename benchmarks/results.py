"""What a scenario returns."""

from dataclasses import dataclass, field
from statistics import median
from typing import Literal

Bound = Literal["at least", "at most"]


@dataclass
class Figure:
    metric: str
    subject: str
    values: list[float]  # one for each round
    sidecar_ratio: float | None = None  # the sidecar's value over this one
    median: float = field(init=False)

    def __post_init__(self) -> None:
        self.median = median(self.values)


@dataclass
class Target:
    name: str
    value: float
    bound: Bound
    limit: float
    met: bool = field(init=False)

    def __post_init__(self) -> None:
        self.met = self.value >= self.limit if self.bound == "at least" else self.value <= self.limit


@dataclass
class Result:
    title: str
    figures: list[Figure]
    targets: list[Target] = field(default_factory=list)
    cpu_us_per_handoff: dict[str, dict[str, float]] = field(default_factory=dict)
    handoffs: dict[str, int] = field(default_factory=dict)

    def of(self, metric: str) -> dict[str, Figure]:
        """By subject."""
        return {figure.subject: figure for figure in self.figures if figure.metric == metric}
