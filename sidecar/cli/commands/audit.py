"""sidecar audit"""

import sys
from collections.abc import Callable, Iterator
from itertools import chain
from pathlib import Path
from typing import IO, Any

import click
from msgspec import Raw, Struct

from sidecar.cli.client import Client
from sidecar.cli.options import NAME, json_option, run_subcommand_or, url_option
from sidecar.cli.output import Failure, counted, json_line, note, plain_fields, print_json, say
from sidecar.cli.tables import print_table
from sidecar.core.formats.limits import BATCH_ITEMS, PAGE_ITEMS
from sidecar.ops.audit.models import Verdict

# A verification reads the whole trail, and so does a query while the index is lost.
_READ_SECONDS = 3600
_COLUMNS = ("seq", "time", "action", "agent", "run", "task", "event")
_NOT_DETAILS = (*_COLUMNS, "traceparent", "sequence")

_limit_option = click.option("--limit", type=click.IntRange(min=1), metavar="N", help="At most this many records.")


def _filter_options(function: Callable[..., None]) -> Callable[..., None]:
    for option in (
        click.option("--after", type=click.IntRange(min=0), metavar="SEQ", help="Only records after this one."),
        click.option("--event", type=NAME, metavar="ID", help="Only this event's records."),
        click.option("--agent", type=NAME, help="Only what this agent did."),
        click.option("--run", type=NAME, metavar="ID", help="Only this run's records."),
    ):
        function = option(function)
    return function


class _Page(Struct):
    records: list[Raw]
    cursor: str
    gap: dict[str, str] | None = None


@click.group("audit", invoke_without_command=True)
@_filter_options
@_limit_option
@json_option
@url_option
@click.pass_context
def command(context: click.Context, /, **options: object) -> None:
    """Show, export or verify the audit trail.

    The trail has a record of every transition: who did what, and when. Alone, this shows it.

    \b
    Examples:
      sidecar audit --run report-7
      sidecar audit export trail.jsonl
      sidecar audit verify
    """
    run_subcommand_or(show, context, options)


@command.command("show")
@_filter_options
@_limit_option
@json_option
@url_option
def show(limit: int | None, as_json: bool, url: str | None, **query: Any) -> None:
    """Show records, oldest first: 100, unless --limit is given.

    \b
    Example:
      sidecar audit show --run report-7 --agent critic --limit 500
    """
    limit = limit or PAGE_ITEMS
    pages = list(_pages(Client.find(url), limit, query))
    records, cursor = [record for page in pages for record in page.records], pages[-1].cursor
    if as_json:
        print_json({"records": records, "cursor": cursor})
    elif records:
        print_table((*_COLUMNS, "details"), map(_row, records))
        if len(records) == limit:
            note(f"There may be more; go on with --after {cursor}.")
    else:
        say("There are no such records.")


@command.command("export")
@click.argument("file", type=click.Path(dir_okay=False, allow_dash=True, path_type=Path), default="-")
@_filter_options
@_limit_option
@url_option
def export(file: Path, limit: int | None, url: str | None, **query: Any) -> None:
    """Write all records as JSON Lines, to FILE or to standard output.

    \b
    Examples:
      sidecar audit export trail.jsonl
      sidecar audit export --run report-7 | jq -r .action
    """
    pages = _pages(Client.find(url), limit or sys.maxsize, query)
    # Before the file is opened, so that a sidecar that is away does not cost an earlier export.
    first = next(pages)

    def write_to(output: IO[bytes]) -> int:
        count = 0
        for page in chain([first], pages):
            output.writelines(map(json_line, page.records))
            count += len(page.records)
        output.flush()
        return count

    if str(file) == "-":
        write_to(sys.stdout.buffer)
        return
    try:
        with file.open("wb") as output:
            count = write_to(output)
    except OSError as error:
        raise Failure(f"Cannot write {file}: {error.strerror}.") from error
    note(f"Wrote {counted(count, 'record')} to {file}.")


@command.command("verify")
@click.option("--head", metavar="HASH", help="Also check that this head, printed earlier, is still in the chain.")
@json_option
@url_option
def verify(head: str | None, as_json: bool, url: str | None) -> None:
    """Check the hash chain and print its head. Exits 1 on a gap or an edit.

    Keep the head somewhere else, and give it as --head next time: only that shows a rewrite by someone who can change
    both NATS and Redis.

    \b
    Examples:
      sidecar audit verify --json | jq -r .head > head.txt
      sidecar audit verify --head "$(cat head.txt)"
    """
    if head == "":
        raise Failure("--head is empty. Give a hash that an earlier `sidecar audit verify` printed.")
    client = Client.find(url)
    verdict = client.call("GET", "/v1/audit/verify", into=Verdict, query={"head": head}, timeout=_READ_SECONDS)
    if as_json:
        print_json(verdict)
    else:
        _describe(verdict)
    if not verdict.ok:
        raise Failure(f"The audit trail has {counted(len(verdict.problems) + verdict.more_problems, 'problem')}.")


def _describe(verdict: Verdict) -> None:
    for problem in verdict.problems:
        say(f"{problem.kind}: {problem.detail}")
    if verdict.head:
        size = f"{counted(verdict.records, 'record')} in {counted(verdict.blocks, 'block')}"
        say(f"{'Verified' if verdict.ok else 'Read'} {size}, seq {verdict.first_seq} to {verdict.last_seq}.")
        say(f"Head: {verdict.head}")
    else:
        say("The audit trail is empty.")


def _pages(client: Client, limit: int, query: dict[str, Any]) -> Iterator[_Page]:
    while limit:
        size = min(limit, BATCH_ITEMS)
        page = client.call("GET", "/v1/audit", into=_Page, query=query | {"limit": size}, timeout=_READ_SECONDS)
        if page.gap:
            note(f"There is a gap: the records {int(page.gap['after']) + 1} to {page.gap['through']} have expired.")
        yield page
        if len(page.records) < size:
            return
        limit, query = limit - size, query | {"after": page.cursor}


def _row(document: Raw) -> list[object]:
    fields = plain_fields(document)
    details = " ".join(f"{name}={value}" for name, value in fields.items() if value and name not in _NOT_DETAILS)
    return [*(fields.get(name) or "-" for name in _COLUMNS), details]
