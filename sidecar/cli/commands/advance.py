"""sidecar advance"""

import click

from sidecar.cli.client import Client
from sidecar.cli.options import DURATION, url_option
from sidecar.cli.output import Failure, say


@click.command("advance")
@click.argument("duration", type=DURATION)
@url_option
def command(duration: float, url: str | None) -> None:
    """Move the clock of `sidecar dev` forward, for a test.

    Sleeps, timeouts, schedules and claims that fall due are acted on at once. It prints the new time. The clock never
    goes back, so give that sidecar a SIDECAR_DATA_DIR that you can throw away. It is refused once that sidecar's Redis
    has about 3,000 keys, and in a namespace with regions.

    Over HTTP it is POST /v1/clock/advance, with {"by": "3d"}. Under a policy it needs the duty `clock`.

    \b
    Example:
      sidecar advance 3d
    """
    client = Client.find(url)
    reply = client.exchange("POST", "/v1/clock/advance", {"by": duration})
    if reply.status == 404:
        raise Failure(f"The sidecar at {client.url} cannot move its clock. Only `sidecar dev` can.")
    say(client.accept(reply, dict[str, str])["now"])
