from dataclasses import dataclass, field


@dataclass
class Finding:
    """What one check made of a history."""

    violations: list[str] = field(default_factory=list)
    evidence: dict[str, int] = field(default_factory=dict)
    too_little: list[str] = field(default_factory=list)

    @property
    def passed(self) -> bool:
        return not self.violations and not self.too_little

    def violated(self, what: str) -> None:
        self.violations.append(what)

    def rests_on(self, what: str, count: int, least: int = 1) -> None:
        """A check that saw nothing has shown nothing."""
        self.evidence[what] = count
        if count < least:
            self.too_little.append(f"too little to check: {count} {what}, and it takes {least}")
