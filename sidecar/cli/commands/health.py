"""sidecar health"""

import sys
import time

import click

from sidecar.cli.client import Client
from sidecar.cli.locating import find_url
from sidecar.cli.options import DURATION, json_option, url_option
from sidecar.cli.output import Failure, print_json, say
from sidecar.cli.probing import why_not

_PROBE_SECONDS = 3.0
_PAUSE_SECONDS = 0.1


@click.command("health")
@click.option("--live", is_flag=True, help="Only ask whether the process answers, whatever its backends do.")
@click.option("--wait", type=DURATION, default="0", metavar="SECONDS", help="Keep asking for this long.")
@json_option
@url_option
def command(live: bool, wait: float, as_json: bool, url: str | None) -> None:
    """Exit 0 if the sidecar is ready, else say why not and exit 1.

    It needs no token, and without SIDECAR_URL it asks at SIDECAR_OPS_LISTEN if that is set, so it serves as a
    container's health check.

    \b
    Examples:
      sidecar health --wait 30 && ./start-agent
      sidecar health --live
    """
    client = Client(url or find_url(probes_only=True))
    word = "live" if live else "ready"
    deadline = time.monotonic() + wait
    while (reason := _ask(client, word)) and time.monotonic() < deadline:
        time.sleep(_PAUSE_SECONDS)
    if as_json:
        print_json({word: False, "reason": reason} if reason else {word: True})
    else:
        say(f"not {word}: {reason}" if reason else word)
    sys.exit(1 if reason else 0)


def _ask(client: Client, word: str) -> str | None:
    try:
        return why_not(client, word, _PROBE_SECONDS)
    except Failure as failure:
        return failure.format_message()
