"""What the viewer sees."""

import sys
import time

from rich.console import Console
from rich.text import Text

from sidecar.cli.demo.verdict import Check, Evidence

_COLOURS = {
    "planner": "blue",
    "researcher": "cyan",
    "writer": "magenta",
    "fra": "blue",
    "sin": "cyan",
    "sao": "magenta",
}


class Narrator:
    def __init__(self) -> None:
        self._console = Console(soft_wrap=True)
        self._began = time.monotonic()

    def heading(self, text: str) -> None:
        self._console.print()
        self._console.print(Text(text, "bold"))

    def aside(self, text: str) -> None:
        self._console.print(Text(f"  {text}"))

    def step(self, who: str, what: str, style: str = "") -> None:
        clock = f"{time.monotonic() - self._began:6.1f}s  "
        colour = _COLOURS.get(who.partition("-")[0], "bold")
        self._console.print(Text.assemble((clock, "dim"), (f"{who:<14}", colour), (what, style)))

    def result(self, evidence: Evidence) -> None:
        self.heading("The report, from the run's live output")
        for line in evidence.streamed.splitlines():
            self.aside(line)

    def verdict(self, checks: list[Check], further: str) -> bool:
        """True if all passed."""
        self.heading("Checking the outcome")
        for claim, faults in checks:
            self._console.print(Text.assemble(("  FAIL  ", "bold red") if faults else ("  ok    ", "green"), claim))
            for fault in faults:
                self.aside(f"        {fault}")
        if any(check.faults for check in checks):
            print("\nThe demo's outcome is wrong.", file=sys.stderr)
            return False
        self.heading(f"Nothing lost and nothing done twice, in {time.monotonic() - self._began:.0f} s.")
        self.aside(f"Next: {further}")
        return True
