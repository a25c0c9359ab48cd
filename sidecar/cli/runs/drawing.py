"""A run as aligned, coloured lines."""

from rich.cells import cell_len
from rich.text import Text

from sidecar.cli.output import encodable, printable
from sidecar.cli.runs.edges import GLYPHS, TO_ASCII
from sidecar.cli.runs.models import Run
from sidecar.cli.runs.rows import Row, rows_of
from sidecar.cli.runs.wording import capped_line, context_lines, headline, stall_line

_HEADINGS = Row("", "TASK", "STATE", "TO", "AGENT", "ATTEMPT", "TIME", "COST")
_COLOURS = {"done": "green", "running": "cyan", "ready": "yellow", "failed": "bold red"}


def draw(run: Run, fold: bool) -> Text:
    lines = [Text(_as_text(headline(run)), "bold"), *(Text(_as_text(line)) for line in context_lines(run))]
    if run.is_held_by_cap:
        lines.append(Text(_as_text(capped_line(run)), "bold yellow"))
    if run.stalled:
        lines.append(Text(_as_text(stall_line(run.stalled)), "bold yellow"))
    alphabet = {} if encodable(GLYPHS) == GLYPHS else TO_ASCII
    rows = [Row(row.edges.translate(alphabet), *map(_as_text, row[1:])) for row in (_HEADINGS, *rows_of(run, fold))]
    if not any(row.cost for row in rows[1:]):
        rows[0] = rows[0]._replace(cost="")
    widths = [max(map(cell_len, column)) for column in zip(*rows, strict=True)]
    return Text("\n").join([*lines, Text(), *(_line(row, widths) for row in rows)])


def _as_text(text: str) -> str:
    return encodable(printable(text))


def _line(row: Row, widths: list[int]) -> Text:
    line = Text()
    for field, cell, width in zip(row._fields, row, widths, strict=True):
        line.append(cell, _COLOURS.get(row.state, "dim") if field == "state" else "")
        if field != "remarks" and (width or field != "cost"):
            line.append(" " * (width - cell_len(cell) + 2))
    line.rstrip()
    return line
