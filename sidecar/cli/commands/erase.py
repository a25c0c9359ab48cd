"""sidecar erase"""

import secrets
import sys
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import islice

import click
import msgspec
from msgspec import Raw, Struct

from sidecar.cli.client import Client, Refused, segment
from sidecar.cli.cost import Tenant, tenant_path
from sidecar.cli.options import NAME, json_option, url_option
from sidecar.cli.output import Failure, counted, note, print_json, say
from sidecar.cli.payloads import present
from sidecar.cli.runs.models import CALL_SECONDS, Run, Snapshot, run_path
from sidecar.cli.runs.wording import headline
from sidecar.cli.waiting import get_through_outages, through_outages

_MOST_COUNTED = 5000
_PROGRESS_SECONDS = 1
_NOUNS = {"dead_letters": "dead letters", "once": "once results"}
_PHASES = {
    "beginning": "Beginning",
    "runs": "Removing runs",
    "queues": "Clearing the queues",
    "records": "Removing records",
    "log": "Going through the log",
    "bodies": "Removing large payloads",
    "artifacts": "Removing artifacts",
    "journal": "Renewing the journal",
    "regions": "Waiting for the copies in",
}


class _Erasure(Struct):
    id: str
    state: str
    phase: str
    counts: dict[str, int]
    regions_pending: list[str] = []

    @property
    def doing(self) -> str:
        regions = self.regions_pending if self.phase == "regions" else ()
        return f"{_PHASES.get(self.phase, self.phase)} {', '.join(regions)}".strip()

    @property
    def removed(self) -> str:
        return ", ".join(f"{_NOUNS.get(name, name)} {count:,}" for name, count in self.counts.items() if count)


@click.command("erase")
@click.option("--tenant", "tenants", type=NAME, multiple=True, help="Erase all that is stored for this tenant.")
@click.option("--run", "runs", type=NAME, metavar="ID", multiple=True, help="Erase it, its descendants and its forks.")
@click.option("--space", "spaces", type=NAME, multiple=True, help="Erase this space of shared state. Repeatable.")
@click.option("--follow", type=NAME, metavar="ID", help="Begin nothing, and follow this erasure to its end.")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@click.option("--no-wait", is_flag=True, help="Print the erasure's id once it has begun, and exit.")
@json_option
@url_option
def command(
    tenants: tuple[str, ...],
    runs: tuple[str, ...],
    spaces: tuple[str, ...],
    follow: str | None,
    yes: bool,
    no_wait: bool,
    as_json: bool,
    url: str | None,
) -> None:
    """Remove a tenant's or a run's data for good.

    It says what will go, asks, and shows its progress. Without --yes and without a terminal it changes nothing and
    exits 1. It waits out a restart or an outage. Ctrl-C stops the waiting, and not the erasure.

    \b
    Examples:
      sidecar erase --tenant acme --space acme-notes
      sidecar erase --follow "$(sidecar erase --run r1 --yes --no-wait)"
    """
    if len(tenants + runs) > 1:
        raise Failure("An erasure takes one --tenant or one --run.")
    if bool(follow) == bool(tenants + runs + spaces):
        raise Failure("Give either what to erase (--tenant, --run, --space), or --follow ID.")
    client = Client.find(url)
    if follow:
        document = get_through_outages(client, _path(follow), Raw, {}, CALL_SECONDS)
    else:
        document = _begin(client, next(iter(tenants), None), next(iter(runs), None), spaces, yes)
    if not no_wait:
        document = _until_done(client, document)
    erasure = _read(document)
    if as_json:
        print_json(document)
    else:
        say(erasure.id if no_wait else f"Erasure {erasure.id} is done. Removed: {erasure.removed or 'nothing'}.")


def _begin(client: Client, tenant: str | None, run: str | None, spaces: Sequence[str], yes: bool) -> Raw:
    for line in list(_what_will_go(client, tenant, run, spaces)):
        note(line)
    if not (yes or (sys.stdin.isatty() and click.confirm("Erase it?", err=True))):
        raise Failure("Nothing was erased." + ("" if sys.stdin.isatty() else " With no terminal to ask on, add --yes."))
    body = present(tenant=tenant, run=run, spaces=spaces)
    key = secrets.token_hex(16)  # a second erasure would also cover the work that has come since the first
    document = through_outages(partial(client.call, "POST", "/v1/erasures", body, into=Raw, key=key))
    note(f"It has begun, and goes on without this command. To follow it: sidecar erase --follow {_read(document).id}")
    return document


def _what_will_go(client: Client, tenant: str | None, run: str | None, spaces: Sequence[str]) -> Iterator[str]:
    yield f"This erases for good, through the sidecar at {client.url}:"
    if tenant or run:
        yield f"  - The tenant {tenant}." if tenant else f"  - The run {run}, with its descendants and forks."
        yield f"    {_extent(client, tenant, run)}"
        yield "    Its events, dead letters, steps, recorded calls, jobs and artifacts. Unfinished work is cancelled."
    for space in spaces:
        yield f"  - The space {space}, with all its keys and their history."
    yield "The audit trail, usage totals, settings, schedules and earlier backups stay."


def _extent(client: Client, tenant: str | None, run: str | None) -> str:
    """Enough of what is there to notice a wrong name."""
    try:
        if run:
            return headline(client.call("GET", run_path(run), into=Run, query={"tasks": "false"}, timeout=CALL_SECONDS))
        assert tenant
        work = client.call("GET", tenant_path(tenant), into=Tenant)
        found = islice(client.items("/v1/runs", "runs", tenant=tenant), _MOST_COUNTED)
        states = [Snapshot.of(it).run.state for it in found]
    except Refused as refusal:
        if refusal.code == "not_found":
            return "No run of this id is kept. Events that name it may be."
        if refusal.code == "forbidden":
            return "This sidecar's policy does not let it show how much that is."
        raise
    runs = f"{'at least ' if len(states) == _MOST_COUNTED else ''}{counted(len(states), 'run')}"
    queued = f"{counted(work.backlog, 'event')} queued and {work.in_flight:,} in flight"
    return f"It has {runs} ({states.count('running'):,} running), with {queued}."


def _until_done(client: Client, document: Raw) -> Raw:
    # Imported late, so that --help does not pay for it.
    from rich.console import Console
    from rich.text import Text

    console, phase = Console(stderr=True), None
    with console.status("") as status:
        while (erasure := _read(document)).state != "done":
            line = Text(erasure.doing + (erasure.removed and f". So far: {erasure.removed}"))
            status.update(line)
            if erasure.doing != phase and not console.is_interactive:
                note(f"{line}.")
            phase = erasure.doing
            document = get_through_outages(client, _path(erasure.id), Raw, {"wait": _PROGRESS_SECONDS}, CALL_SECONDS)
    return document


def _path(erasure_id: str) -> str:
    return f"/v1/erasures/{segment(erasure_id)}"


def _read(document: Raw) -> _Erasure:
    return msgspec.json.decode(document, type=_Erasure)
