"""sidecar durability"""

import sys
import time
from contextlib import suppress

import click
from msgspec import Raw

from sidecar.cli.client import Client, Outage, Reply
from sidecar.cli.durability_lines import durability_lines
from sidecar.cli.options import DURATION, json_option, url_option
from sidecar.cli.output import Failure, note, print_json, say
from sidecar.ops.namespace.models import Durability, NamespaceView

_POLL_SECONDS = 0.25
_GIVEN_UP = (
    "Going back deletes the journal. A Redis that then loses writes loses runs, state, jobs, leases and once records, "
    "and work may be done again. The format stays, so older sidecars stay closed.",
    "A sidecar with SIDECAR_DURABILITY=journal switches again at its next start, as does `sidecar dev` unless it is "
    "given SIDECAR_DURABILITY=redis.",
)


@click.command("durability")
@click.argument("wanted", metavar="[redis|journal]", type=click.Choice(["redis", "journal"], False), required=False)
@click.option("-y", "--yes", is_flag=True, help="Do not ask before going back to redis.")
@click.option("--wait", type=DURATION, default="10m", show_default=True, help="For the journal's first snapshot.")
@json_option
@url_option
def command(wanted: str | None, yes: bool, wait: float, as_json: bool, url: str | None) -> None:
    """Show whether the namespace has a journal, start it or end it.

    `journal` migrates the namespace while it works, and waits until that is in force. It exits 1 if it is not by then.
    `redis` says what is given up, and asks first if there is a terminal.

    \b
    Examples:
      sidecar durability
      sidecar durability journal
      sidecar durability redis --yes
    """
    client = Client.find(url)
    reply = client.exchange("GET", "/v1/namespace")
    if reply.status == 404:
        raise Failure(f"The sidecar at {client.url} is of a release that has no journal. Upgrade it.")
    # A journal without room closes the namespace, and going back is a way out of that.
    before = None if wanted == Durability.REDIS and reply.status == 503 else client.accept(reply, NamespaceView)
    if wanted == Durability.REDIS and (not before or before.journal or before.durability_pending):
        for line in _GIVEN_UP:
            note(line)
        if not (yes or as_json) and sys.stdin.isatty() and not click.confirm("Go back to redis?", err=True):
            raise Failure("Nothing was changed.")
    if wanted:
        reply = client.exchange("PUT", "/v1/namespace/durability", {"durability": wanted})
    if wanted == Durability.JOURNAL:
        reply = _await_snapshot(client, reply, time.monotonic() + wait)
    view = client.accept(reply, NamespaceView)
    if as_json:
        print_json(client.accept(reply, Raw))
    else:
        for line in durability_lines(view):
            say(line)
    if wanted and view.durability != wanted:
        sys.exit(1)


def _await_snapshot(client: Client, reply: Reply, deadline: float) -> Reply:
    while time.monotonic() < deadline:
        view = client.accept(reply, NamespaceView)
        if view.durability == Durability.JOURNAL or not view.journal:  # in force, or given up
            break
        time.sleep(_POLL_SECONDS)
        with suppress(Outage):
            latest = client.exchange("GET", "/v1/namespace")
            client.accept(latest, Raw)
            reply = latest
    return reply
