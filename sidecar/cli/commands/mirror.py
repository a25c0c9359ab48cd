"""sidecar mirror"""

import re

import click

from sidecar.cli.options import DURATION
from sidecar.cli.output import Failure, counted, say


@click.command("mirror")
@click.argument("domain")
@click.option("--wait", type=DURATION, default="10s", help="How long the mirrors may take to catch up. Default: 10s.")
def command(domain: str, wait: float) -> None:
    """Keep a standby of a namespace in another region.

    On the NATS at SIDECAR_NATS_URL, it mirrors the streams that the namespace has in the JetStream domain DOMAIN. NATS
    keeps them current. Run it every few minutes for new streams, settings and purges. It exits 1 if a mirror lags.

    \b
    Example:
      SIDECAR_NATS_URL=nats://west:4222 sidecar mirror east
    """
    # Imported late, so that --help is quick.
    from sidecar.cli.backup.mirrors import tend
    from sidecar.cli.backup.session import Session

    if not re.fullmatch(r"[^\s.*>]{1,255}", domain) or not domain.isprintable():
        raise Failure("DOMAIN: must be the name of a JetStream domain, without spaces, dots or wildcards")
    session = Session()
    lags = session.run(lambda: tend(session, domain, wait))
    for name, lag in lags.items():
        say(f"{name} is {counted(lag, 'message')} behind." if lag else f"{name} is current.")
    if any(lags.values()):
        raise Failure("The standby has not caught up.")
