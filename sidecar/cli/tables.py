"""Tables for people."""

import sys
from collections.abc import Collection, Iterable, Sequence
from datetime import UTC, datetime

from sidecar.cli.output import encodable, printable

# Piped output is never wrapped, so that grep finds whole rows.
_PIPED_WIDTH = 10_000


def print_table(headings: Sequence[str], rows: Iterable[Sequence[object]], right: Collection[str] = ()) -> None:
    """The columns whose headings are in `right` are aligned to the right."""
    # Imported late, so that --json and --help do not pay for it.
    from rich.console import Console
    from rich.table import Table
    from rich.text import Text

    table = Table(box=None, pad_edge=False)
    for heading in headings:
        table.add_column(heading.upper(), overflow="fold", justify="right" if heading in right else "left")
    for row in rows:
        table.add_row(*(Text(encodable(printable(str(cell)))) for cell in row))
    Console(width=None if sys.stdout.isatty() else _PIPED_WIDTH).print(table)


def rough_duration(seconds: float) -> str:
    for unit, size in (("d", 86400), ("h", 3600), ("m", 60)):
        if seconds >= 2 * size:
            return f"{int(seconds // size)}{unit}"
    return f"{max(0, int(seconds))}s"


def seconds_until(time: str) -> float:
    return (datetime.fromisoformat(time) - datetime.now(UTC)).total_seconds()
