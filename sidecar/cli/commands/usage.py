"""sidecar usage"""

import csv
import io
import re
import sys
from collections.abc import Sequence
from typing import Any

import click
import msgspec

from sidecar.cli.client import Client
from sidecar.cli.cost import Usage, dollars
from sidecar.cli.options import NAME, json_option, url_option
from sidecar.cli.output import Failure, counted, note, print_json, printable, say
from sidecar.cli.tables import print_table
from sidecar.core.formats.names import advice, shown

_KEYS = ("day", "tenant", "subscription", "provider", "model")
_FIGURES = Usage.__struct_fields__
_HEADINGS = ("cost", "calls", "tokens in", "tokens out", "replayed", "saved", "unpriced")
# A spreadsheet may take any other name for a formula, a number, a date or a truth value.
_PLAIN_TEXT = re.compile(
    r"(?!(true|false)\s*$|(jan|feb|mar|apr|may|jun|jul|aug|sep|oct|nov|dec)[a-z]*\W*\d)\(?[^\W\d_]", re.IGNORECASE
)

_Row = dict[str, Any]


@click.command("usage")
@click.option(
    "--by", metavar="KEY,...", multiple=True, help=f"A row for each of: {', '.join(_KEYS)}. Default: tenant,model."
)
@click.option("--tenant", type=NAME, help="Only this tenant's.")
@click.option("--since", metavar="WHEN", help="From that day: a date, an RFC 3339 time, or 7d for 7 days ago.")
@click.option("--until", metavar="WHEN", help="Only days that begin before then.")
@click.option("--csv", "as_csv", is_flag=True, help="Print CSV, in which names stay text in a spreadsheet.")
@json_option
@url_option
def command(by: tuple[str, ...], as_csv: bool, as_json: bool, url: str | None, **filters: str | None) -> None:
    """Show what model calls and tools have cost.

    The amounts are US dollars at list prices, and not an invoice. Days are in UTC.

    CSV has amounts to nine decimals, and no total. A name that a spreadsheet might take for a formula, a number, a date
    or a truth value gets an apostrophe in front, as does one that begins with one. Drop one to get the name back.

    \b
    Examples:
      sidecar usage --since 7d
      sidecar usage --by day --tenant acme
      sidecar usage --by tenant --since 2030-01-01 --until 2030-02-01 --csv > january.csv
    """
    if as_csv and as_json:
        raise Failure("Give either --csv or --json.")
    keys = list(dict.fromkeys(key.strip().lower() for text in by or ["tenant,model"] for key in text.split(",")))
    if unknown := [key for key in keys if key not in _KEYS]:
        raise Failure(f"--by: {shown(unknown[0])} is not a key{advice(unknown[0], _KEYS)}.")
    documents = list(Client.find(url).items("/v1/usage", "usage", by=keys, **filters))
    if as_json:
        print_json({"usage": documents})
    else:
        (_print_csv if as_csv else _print_table)(keys, [msgspec.json.decode(it) for it in documents])


def _print_table(keys: Sequence[str], rows: list[_Row]) -> None:
    if not rows:
        say("Nothing has been used.")
        return
    rows.sort(key=lambda row: (row.get("day"), -row["usd"]))
    total: _Row = dict.fromkeys(keys, " ") | {keys[0]: "Total"}
    total |= {it: sum(row[it] for row in rows) for it in _FIGURES}
    lines = (
        [row[key] or "-" for key in keys] + [dollars(row[it]) if "usd" in it else f"{row[it]:,}" for it in _FIGURES]
        for row in ([*rows, total] if len(rows) > 1 else rows)
    )
    print_table((*keys, *_HEADINGS), lines, right=_HEADINGS)
    if unpriced := total["unpriced_calls"]:
        note(f"The cost leaves out {counted(unpriced, 'call')} with no price. See the provider's setting 'prices'.")


def _print_csv(keys: Sequence[str], rows: list[_Row]) -> None:
    text = io.StringIO()
    writer = csv.writer(text)
    writer.writerow((*keys, *_FIGURES))
    for row in rows:
        names = [row[key] if key == "day" else _as_text(row[key] or "") for key in keys]
        writer.writerow(names + [f"{row[it]:.9f}" if "usd" in it else row[it] for it in _FIGURES])
    click.echo(text.getvalue().encode(), nl=False)


def _as_text(name: str) -> str:
    """A name that begins with an apostrophe gets one more, so that a program can always take the first away."""
    name = printable(name) if sys.stdout.isatty() else name
    return name if not name or _PLAIN_TEXT.match(name) else f"'{name}"
