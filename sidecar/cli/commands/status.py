"""sidecar status"""

import sys

import click
import msgspec
from msgspec import Raw

from sidecar.cli.client import Client
from sidecar.cli.durability_lines import durability_lines
from sidecar.cli.options import json_option, url_option
from sidecar.cli.output import print_json, say
from sidecar.cli.probing import why_not
from sidecar.cli.status_tables import TABLES
from sidecar.cli.tables import print_table
from sidecar.ops.namespace.models import NamespaceView


@click.command("status")
@json_option
@url_option
def command(as_json: bool, url: str | None) -> None:
    """Show readiness, subscriptions, runs, leases and budgets.

    It also shows who holds which delivery, what holds a subscription back, and the once keys whose outcome is unknown.
    It gives the durability and the links to other regions, and forecasts when each store is full.
    It exits 1 if the sidecar is not ready.

    \b
    Examples:
      sidecar status
      sidecar status --json | jq '.subscriptions[] | {name, backlog, held_by}'
    """
    client = Client.find(url)
    if reason := why_not(client, "ready"):
        if as_json:
            print_json({"ready": False, "reason": reason})
        else:
            say(f"The sidecar at {client.url} is not ready: {reason}")
        sys.exit(1)

    lists = {
        plural: list(client.items(f"/v1/{plural}", plural))
        for plural in ("subscriptions", "deliveries", "leases", "budgets")
    }
    lists["once_unknown"] = list(client.items("/v1/once", "once", state="unknown"))
    lists["runs"] = list(client.items("/v1/runs", "runs", state="running"))
    lists |= {plural: _if_served(client, plural) for plural in ("regions", "stores")}
    namespace = _namespace(client)
    if as_json:
        print_json({"ready": True, **lists, "namespace": namespace})
        return
    say(f"The sidecar at {client.url} is ready.")
    for line in durability_lines(namespace) if namespace else ():
        say(line)
    for name, table in TABLES.items():
        if lists[name]:
            say()
            print_table(table.headings, (row for item in lists[name] for row in table.rows(item)))
        elif name == "subscriptions":
            say()
            say("There are no subscriptions.")
        elif name == "deliveries" and lists["subscriptions"]:
            say()
            say("Nobody holds a delivery.")


def _namespace(client: Client) -> NamespaceView | None:
    reply = client.exchange("GET", "/v1/namespace")
    return None if reply.status == 404 else client.accept(reply, NamespaceView)  # an older sidecar has no such route


def _if_served(client: Client, plural: str) -> list[Raw]:
    reply = client.exchange("GET", f"/v1/{plural}")
    # An older sidecar has no such route.
    return (
        [] if reply.status == 404 else msgspec.json.decode(client.accept(reply, dict[str, Raw])[plural], type=list[Raw])
    )
