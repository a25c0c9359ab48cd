"""sidecar status"""

import sys
from typing import Any

import click
import msgspec
from msgspec import Raw, Struct

from sidecar.cli.client import Client
from sidecar.cli.options import json_option, url_option
from sidecar.cli.output import plain, print_json, say, shortened
from sidecar.cli.probing import why_not
from sidecar.cli.tables import print_table, rough_duration, seconds_until


class _Claim(Struct):
    subscription: str
    agent: str
    attempt: int
    since: str
    expires_at: str
    event: dict[str, Any]
    progress: Raw = Raw(b"null")


@click.command("status")
@json_option
@url_option
def command(as_json: bool, url: str | None) -> None:
    """Show readiness, the subscriptions, and who holds what.

    It exits 1 if the sidecar is not ready.

    \b
    Examples:
      sidecar status
      sidecar status --json | jq '.subscriptions[] | {name, backlog}'
    """
    client = Client.find(url)
    if reason := why_not(client, "ready"):
        if as_json:
            print_json({"ready": False, "reason": reason})
        else:
            say(f"The sidecar at {client.url} is not ready: {reason}")
        sys.exit(1)

    subscriptions = list(client.items("/v1/subscriptions", "subscriptions"))
    deliveries = list(client.items("/v1/deliveries", "deliveries"))
    if as_json:
        print_json({"ready": True, "subscriptions": subscriptions, "deliveries": deliveries})
        return
    say(f"The sidecar at {client.url} is ready.")
    say()
    if not subscriptions:
        say("There are no subscriptions.")
        return
    headings = ["subscription", "types", "backlog", "in flight", "dead", "oldest", "state"]
    print_table(headings, map(_subscription_row, subscriptions))
    say()
    if not deliveries:
        say("Nobody holds a delivery.")
        return
    headings = ["held by", "subscription", "type", "event", "attempt", "for", "expires in", "progress"]
    print_table(headings, map(_delivery_row, deliveries))


def _subscription_row(document: Raw) -> list[object]:
    it = msgspec.json.decode(document)
    oldest = rough_duration(it["oldest_age"]) if it["oldest_age"] else "-"
    state = "paused" if it["paused"] else "back-filling" if it["backfilling"] else "active"
    return [it["name"], ",".join(it["types"]) or "-", it["backlog"], it["in_flight"], it["dead"], oldest, state]


def _delivery_row(document: Raw) -> list[object]:
    it = msgspec.json.decode(document, type=_Claim)
    held, left = rough_duration(-seconds_until(it.since)), rough_duration(seconds_until(it.expires_at))
    progress = shortened(plain(it.progress), 60)
    return [it.agent, it.subscription, it.event["type"], it.event["id"], it.attempt, held, left, progress]
