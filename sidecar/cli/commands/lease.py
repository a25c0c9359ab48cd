"""sidecar lease"""

import shutil
import sys
from pathlib import Path

import click

from sidecar.cli.client import Client
from sidecar.cli.leasing.endings import CannotRun, NotFound
from sidecar.cli.leasing.holder import Holder
from sidecar.cli.leasing.supervisor import run_under
from sidecar.cli.leasing.terms import SHORTEST_SECONDS, Terms
from sidecar.cli.options import DURATION, NAME, url_option
from sidecar.cli.output import Failure
from sidecar.core.formats.names import shown
from sidecar.work.leases.models import MOST_PERMITS


@click.command("lease")
@click.argument("name", type=NAME)
@click.argument("argv", metavar="-- CMD...", nargs=-1, required=True)
@click.option("--ttl", type=DURATION, default="30s", help="How long the lease lasts without a renewal. Default: 30s.")
@click.option("--wait", type=DURATION, default="0", help="How long to wait in line for it. Default: not at all.")
@click.option(
    "--permits", type=click.IntRange(1, MOST_PERMITS), default=1, metavar="N", help="Holders at once. Default: 1."
)
@click.option("--max-hold", type=DURATION, help="Stop the command within this time. Default: no limit.")
@click.option("--region", type=NAME, help="The region that decides, for one holder in the world. Default: this one.")
@url_option
def command(
    name: str,
    argv: tuple[str, ...],
    ttl: float,
    wait: float,
    permits: int,
    max_hold: float | None,
    region: str | None,
    url: str | None,
) -> None:
    """Run a command while holding the lease NAME.

    The lease is renewed while CMD runs, and released when it ends. If it cannot be renewed, CMD and all that it started
    get SIGTERM and then SIGKILL before the lease can pass to anyone else. An outage of up to half of --ttl is harmless.

    CMD gets the terminal, stdin, stdout, stderr and signals, and the variables LEASE_NAME, LEASE_FENCE and LEASE_TOKEN.

    \b
    The exit status is CMD's, or:
      75   not acquired: others hold the lease
      69   not acquired: the sidecar is away, or refused the request
      76   the lease was lost or reached --max-hold, and CMD was stopped
      126  CMD cannot be run (127: it is not found)

    With the default --ttl, it renews every 5 s. CMD gets SIGTERM 24 s after the last renewal, and SIGKILL at 29 s. That
    holds too while `lease` is suspended; if `lease` is killed, CMD is killed at once. What CMD leaves running is
    stopped before the release, but outside Linux a process whose parent has exited is not found.

    --ttl is cut to half of --max-hold. --wait joins the line again, at the back, every 300 s and after an outage.

    \b
    Examples:
      sidecar lease nightly-report -- ./report.sh
      sidecar lease gpu --permits 2 --wait 1h --max-hold 20m -- python train.py
      sidecar lease migration --region fra -- ./migrate.sh
    """
    for option, seconds in (("--ttl", ttl), ("--max-hold", max_hold)):
        if seconds is not None and seconds < SHORTEST_SECONDS:
            raise Failure(f"{option}: must be at least {SHORTEST_SECONDS}s, to leave time to stop the command")
    if shutil.which(argv[0]) is None:
        if "/" in argv[0] and Path(argv[0]).exists():
            raise CannotRun(f"Cannot run {shown(argv[0])}: it is not executable.")
        raise NotFound(f"Cannot run {shown(argv[0])}: it is not found.")
    holder = Holder(Client.find(url), name, Terms.of(ttl, permits, max_hold), region)
    try:
        status = run_under(holder, holder.acquire(wait), argv)
    finally:
        holder.release()
    sys.exit(status)
