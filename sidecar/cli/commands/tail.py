"""sidecar tail"""

import time
from collections.abc import Iterator

import click
from msgspec import Raw, Struct

from sidecar.cli.client import TIMEOUT_SECONDS, Client
from sidecar.cli.options import NAME, json_option, types_option, url_option
from sidecar.cli.output import Failure, note, plain_fields, print_json, say, shortened
from sidecar.cli.waiting import PAUSE_SECONDS, die_on_interrupt, get_through_outages
from sidecar.core.formats.limits import BATCH_ITEMS

_WAIT_SECONDS = 60
_SHOWN_CHARACTERS = 200


class _Page(Struct):
    events: list[Raw]
    cursor: str
    gap: dict[str, str] | None = None


@click.command("tail")
@types_option("Patterns such as 'research.*'. Default: all but the system's own, which are 'sidecar.>'.")
@click.option("--run", type=NAME, help="Only this run's events.")
@click.option("--from-start", is_flag=True, help="Begin with the oldest event in the log.")
@click.option("--after", metavar="CURSOR", help="Begin after this cursor, which is an event's sequence.")
@click.option("--follow/--no-follow", default=True, help="With --no-follow, print what the log holds and exit.")
@json_option
@url_option
def command(
    types: list[str], run: str | None, from_start: bool, after: str | None, follow: bool, as_json: bool, url: str | None
) -> None:
    """Print events as they are published, without claiming any.

    Each is one line: its sequence, time, type, id, agent and the start of its data; with --json, the whole event. If
    the sidecar restarts, it goes on where it was.

    \b
    Examples:
      sidecar tail --types 'research.>,draft.done'
      sidecar tail --no-follow --run r1 --json
    """
    die_on_interrupt()
    if from_start and after:
        raise Failure("Give either --from-start or --after.")
    if follow and not (from_start or after):
        after = "now"
    query: dict[str, object] = {"types": ",".join(types) or None, "run": run, "after": after, "limit": BATCH_ITEMS}
    for event in _events(Client.find(url), query, follow):
        if as_json:
            print_json(event)
        else:
            say(_describe(event))


def _events(client: Client, query: dict[str, object], follow: bool) -> Iterator[Raw]:
    # The first call does not wait: it turns "now" into a cursor that a restart cannot move.
    page = client.call("GET", "/v1/events", into=_Page, query=query)
    if query["after"] == "now":
        note(f"Waiting for events after sequence {page.cursor}.")
    while page.events or page.gap or follow:
        if page.gap:
            first, last = int(page.gap["after"]) + 1, int(page.gap["through"])
            note(f"There is a gap: the events {first} to {last} were trimmed from the log before they were read.")
        yield from page.events
        query["after"] = page.cursor
        page = _await_page(client, query) if follow else client.call("GET", "/v1/events", into=_Page, query=query)


def _await_page(client: Client, query: dict[str, object]) -> _Page:
    query = query | {"wait": _WAIT_SECONDS}
    page = get_through_outages(client, "/v1/events", _Page, query, _WAIT_SECONDS + TIMEOUT_SECONDS)
    if not page.events:
        time.sleep(PAUSE_SECONDS)  # a sidecar that is shutting down answers at once
    return page


def _describe(event: Raw) -> str:
    fields = plain_fields(event)
    parts = [fields.get(name, "-") for name in ("sequence", "time", "type")]
    parts += [f"{name}={fields[name]}" for name in ("id", "agent", "subject", "run") if name in fields]
    parts.append(shortened(fields.get("data") or fields.get("data_base64", ""), _SHOWN_CHARACTERS))
    return "  ".join(parts).rstrip()
