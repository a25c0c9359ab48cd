"""sidecar region"""

import sys

import click
from msgspec import Raw

from sidecar.cli.client import Client
from sidecar.cli.options import json_option, run_subcommand_or, url_option
from sidecar.cli.output import Failure, print_json, say
from sidecar.cli.status_tables import TABLES, region_row
from sidecar.cli.tables import print_table
from sidecar.core.formats.names import check_region
from sidecar.messaging.regions.models import Regions

_name_argument = click.argument("name", type=check_region)


@click.group("region", invoke_without_command=True)
@json_option
@url_option
@click.pass_context
def command(context: click.Context, /, **options: object) -> None:
    """Show the links to other regions, or retire one.

    Alone, this lists them.

    \b
    Examples:
      sidecar region
      sidecar region retire sao --yes
    """
    run_subcommand_or(list_regions, context, options)


@command.command("list")
@json_option
@url_option
def list_regions(as_json: bool, url: str | None) -> None:
    """List the other regions, and what waits to go to each.

    \b
    Example:
      sidecar region list --json | jq '.regions[] | select(.connected | not)'
    """
    client = Client.find(url)
    reply = client.exchange("GET", "/v1/regions")
    if as_json:
        print_json(client.accept(reply, Raw))
    elif peers := client.accept(reply, Regions).regions:
        print_table(TABLES["regions"].headings, map(region_row, peers))
        for warning in (text for peer in peers for text in peer.warnings):
            say(f"Warning: {warning}")
    else:
        say("This namespace has no other regions.")


@command.command("retire")
@_name_argument
@click.option("-y", "--yes", is_flag=True, help="Do not ask first.")
@url_option
def retire(name: str, yes: bool, url: str | None) -> None:
    """Give a region up for good, with all that is held for it.

    Run this in each region that remains, and then take the region out of the settings.

    \b
    Example:
      sidecar region retire sao --yes
    """
    question = f"Drop what is held for {name}, and take nothing more from it?"
    if not yes and sys.stdin.isatty() and not click.confirm(question, err=True):
        raise Failure("Nothing was changed.")
    Client.find(url).call("POST", f"/v1/regions/{name}/retire", into=Raw)
    say(f"The region {name} is retired here. Do the same in each region that remains.")


@command.command("readmit")
@_name_argument
@url_option
def readmit(name: str, url: str | None) -> None:
    """Take a retired region back, as one that joins anew.

    \b
    Example:
      sidecar region readmit sao
    """
    Client.find(url).call("POST", f"/v1/regions/{name}/readmit", into=Raw)
    say(f"The region {name} is a peer again.")
