"""sidecar step"""

import sys
from typing import Any

import click

from sidecar.cli.client import Client
from sidecar.cli.options import DURATION, MOMENT, NAME, NAMES, PATTERN, REFERENCE, url_option
from sidecar.cli.output import plain, print_json
from sidecar.cli.steps.inputs import body_of, kind_of
from sidecar.cli.steps.recording import run_once
from sidecar.cli.steps.taking import SUSPENDED, Step
from sidecar.core.formats.limits import WAIT_SECONDS


@click.command("step")
@click.argument("name", type=NAME)
@click.argument("argv", metavar="[-- CMD...]", nargs=-1)
@click.option("--sleep", type=MOMENT, metavar="WHEN", help="Wait for a duration, or until an RFC 3339 time.")
@click.option("--event", type=PATTERN, metavar="TYPE", help="Wait for an event. One that came early counts.")
@click.option("--subject", type=REFERENCE, metavar="TEXT", help="Of that event, or of the task for --ask.")
@click.option("--in-run", type=NAME, metavar="ID", help="The run that the event must belong to.")
@click.option("--ask", type=NAME, metavar="TO", help="Give this subscription a task, and wait for its result.")
@click.option("--data", metavar="DATA", help="That task's data: JSON if it parses, else text. - is stdin.")
@click.option("--approval", metavar="DATA", help="Wait for a person, who is shown this.")
@click.option("--caller", is_flag=True, help="That person is the A2A caller, whose next message is the result.")
@click.option("--run", metavar="BODY", help="Wait for a child run: a JSON object, a file, or - for stdin.")
@click.option("--job", metavar="BODY", help="Wait for a provider's job, given likewise.")
@click.option("--all", type=NAMES, metavar="STEP,...", multiple=True, help="Wait for all of these steps.")
@click.option("--any", type=NAMES, metavar="STEP,...", multiple=True, help="Wait for one of them, and print its name.")
@click.option("--timeout", type=DURATION, help="End the wait after this long.")
@click.option("--wait", type=DURATION, help="Wait this long in place before suspending.")
@click.option("--no-suspend", is_flag=True, help="Only start the step, so that several run side by side.")
@click.option("--detach", is_flag=True, help="Let the child run outlive this work.")
@url_option
def command(name: str, argv: tuple[str, ...], url: str | None, **options: Any) -> None:
    """Take a durable step in a command under `sidecar work`.

    With CMD, it runs that unless the step NAME is recorded, and prints its output either way. If CMD fails, nothing is
    recorded and its exit status is passed on.

    Otherwise it waits, and prints the result as JSON. Exit status 75 means that the work is suspended: exit too, and
    the script is run again from the top when the step has ended. 3 means failed, 124 timed out, and 76 that the
    delivery is lost.

    CMD's stdout is kept byte for byte, up to 16 MiB. A crash between its end and the recording runs it again. Under
    `work --proxy`, its model calls are recorded as the step's own. A restart or an outage is waited out.

    \b
    Examples:
      label=$(sidecar step label -- ./buy-label.sh) || exit
      sidecar step cool-off --sleep 3d || exit
      payment=$(sidecar step paid --event order.paid --subject order-17 --timeout 1h) || exit
    """
    kind = kind_of(options, bool(argv))
    step = Step(Client.find(url), name)
    if kind is None:
        return run_once(step, argv)
    answer = step.take(body_of(kind, options), min(options["wait"] or 0, WAIT_SECONDS))
    if answer.suspended:
        sys.exit(SUSPENDED)
    is_done = answer.state == "done"
    if kind == "any" and is_done:
        click.echo(plain(answer.result).encode())
    elif bytes(answer.result) != b"null" or (is_done and kind not in ("sleep", "all")):
        print_json(answer.result)  # a failed run or job has one too
    return step.require_no_failure(answer)
