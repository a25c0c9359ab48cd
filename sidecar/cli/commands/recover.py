"""sidecar recover"""

import sys
from collections.abc import Callable
from functools import partial

import click

from sidecar.cli.client import Client
from sidecar.cli.locating import has_backend_urls
from sidecar.cli.options import json_option, url_option
from sidecar.cli.output import Failure, print_json, say
from sidecar.ops.recovery.models import Report

# A recovery reads the audit trail, which may be long.
_API_SECONDS = 3600


@click.command("recover")
@click.option("-y", "--yes", is_flag=True, help="Do not ask.")
@json_option
@url_option
def command(yes: bool, as_json: bool, url: str | None) -> None:
    """Reopen a namespace after NATS or Redis has lost data.

    It says what is gone and what may repeat, then asks. Without --yes and without a terminal (or with --json) it only
    reports, and exits 1 if a recovery is needed.

    With SIDECAR_NATS_URL and SIDECAR_REDIS_URL it works on the backends itself, and no sidecar need be running.
    Without them, or with --url, it asks a sidecar to.

    \b
    Examples:
      sidecar recover
      SIDECAR_NAMESPACE=research sidecar recover --yes
    """
    where, run = _choose(url)
    report = run(False)
    if not as_json:
        _describe(where, report)
    if report.needed and (yes or (not as_json and sys.stdin.isatty() and click.confirm("Recover now?", err=True))):
        report = run(True)
        if not as_json:
            say("Recovered: the namespace is open again." if report.recovered else "It was recovered meanwhile.")
    if as_json:
        print_json(report)
    if report.needed and not report.recovered:
        raise Failure("Nothing was changed. To recover, run `sidecar recover --yes`.")


def _choose(url: str | None) -> tuple[str, Callable[[bool], Report]]:
    """The namespace in words, and what previews (False) or applies (True) its recovery."""
    if url or not has_backend_urls():
        client = Client.find(url)
        return f"The namespace of the sidecar at {client.url}", partial(_through_api, client)
    # Imported late, because it loads the whole daemon.
    from sidecar.cli.direct_recovery import DirectRecovery

    recovery = DirectRecovery()
    return f"The namespace '{recovery.namespace}'", recovery.run


def _through_api(client: Client, apply: bool) -> Report:
    return client.call("POST" if apply else "GET", "/v1/recovery", into=Report, timeout=_API_SECONDS)


def _describe(where: str, report: Report) -> None:
    if not report.needed:
        say(f"{where} is whole. There is nothing to do.")
        return
    say(f"{where} needs recovery. {report.cause}")
    for heading, lines in (("Gone", report.gone), ("May repeat", report.may_repeat), ("Kept", report.kept)):
        say()
        say(f"{heading}:")
        for line in lines or ["Nothing."]:
            say(f"  - {line}")
    say()
