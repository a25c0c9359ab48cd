"""sidecar work"""

import shutil

import click

from sidecar.cli.options import DURATION, NAME, OWN_TYPE, types_option, url_option
from sidecar.cli.output import Failure
from sidecar.cli.worker.job import Recipe
from sidecar.cli.worker.loop import Worker
from sidecar.cli.worker.socket_client import SocketClient
from sidecar.core.formats.limits import BATCH_ITEMS
from sidecar.core.formats.names import shown


@click.command("work")
@click.argument("name", type=NAME)
@click.argument("argv", metavar="-- CMD...", nargs=-1, required=True)
@types_option("The patterns that the subscription takes. Its other settings stay as they are.")
@click.option("--emit", type=OWN_TYPE, help="Also publish the output, as the data of an event of this type.")
@click.option("--ack", "prints_ack", is_flag=True, help="Stdout is the ack's whole body, as a JSON object.")
@click.option(
    "--proxy",
    "providers",
    type=NAME,
    metavar="PROVIDER",
    multiple=True,
    help="Point CMD's SDK at this provider through the sidecar, which records its calls. Repeatable.",
)
@click.option(
    "--output", "has_output", is_flag=True, help="Stream stdout to the run's readers; with --proxy, the model's text."
)
@click.option(
    "--concurrency", type=click.IntRange(1, BATCH_ITEMS), default=1, metavar="N", help="Commands at once. Default: 1."
)
@click.option("--timeout", type=DURATION, default="1h", help="Stop and nack a command after this long. Default: 1h.")
@url_option
def command(
    name: str,
    argv: tuple[str, ...],
    types: list[str],
    emit: str | None,
    prints_ack: bool,
    providers: tuple[str, ...],
    has_output: bool,
    concurrency: int,
    timeout: float,
    url: str | None,
) -> None:
    """Make any command an agent of the subscription NAME.

    CMD runs once for each delivery, with the delivery's JSON on stdin. Exit 0 acks, with stdout as the result (JSON if
    it parses, else text). Any other exit nacks, with the end of stderr as the error. Stderr is shown as it comes. The
    claim is extended while CMD runs, and the subscription is created if it is missing.

    CMD gets SIDECAR_URL and SIDECAR_DELIVERY, so it can use `sidecar step`, or settle the delivery itself. With
    --proxy, the model calls that it made before a crash are answered from the record.

    It waits for a sidecar that is not up yet. SIGTERM or Ctrl-C lets running commands finish and starts no more. A
    second one stops them.

    \b
    What becomes of CMD:
      stdout over 512 KiB    a nack (16 MiB with --ack); likewise if the ack is refused
      it fails               whatever it left running is stopped
      --timeout passes       SIGTERM, SIGKILL 2 s later, and a nack
      cancelled or replaced  SIGTERM, and SIGKILL 0.4 s later
      suspended or settled   it has 5 s to exit; its output and status do not count
      the sidecar is away    it runs on, and the ack is repeated until it is answered
      `work` is killed       it is killed too, and its event moves on within 12 s

    A crash is a signal, an exit status of 129 to 159, --timeout, or the end of `work`. After any other failure, the
    last model call is made again. If the subscription is deleted, `work` exits 1.

    \b
    --proxy sets these, by the provider's kind. It does not work on a Unix socket.
      openai, generic  OPENAI_BASE_URL, OPENAI_API_KEY
      anthropic        ANTHROPIC_BASE_URL, ANTHROPIC_API_KEY
      gemini           GOOGLE_GEMINI_BASE_URL, GEMINI_API_KEY
      mistral          MISTRAL_BASE_URL, MISTRAL_API_KEY
      replicate        REPLICATE_BASE_URL, REPLICATE_API_TOKEN

    Variables that would win over these are replaced too, and the sidecar is added to NO_PROXY. OpenAI's and Mistral's
    URL ends in /v1, unless the provider's base_url has a version. Give the value to an SDK that does not read its
    variable.

    With --output, what a task's command prints again after a suspension is not said twice. An event's command has no
    such check.

    \b
    Examples:
      sidecar work counter --types note.written --emit note.counted -- jq '.event.data.text | length'
      sidecar work writer --types 'research.*' --concurrency 4 --timeout 10m -- python writer.py
      sidecar work researcher --proxy openai --output -- python agent.py
    """
    if timeout <= 0:
        raise Failure("--timeout: must be more than 0")
    if prints_ack and emit:
        raise Failure("--emit does not go with --ack. Put `emit` into the body that the command prints.")
    if prints_ack and has_output and not providers:
        raise Failure("--output does not go with --ack, whose stdout is not for people, unless --proxy is given too.")
    if shutil.which(argv[0]) is None:
        raise Failure(f"Cannot run {shown(argv[0])}: it is not found, or not executable.")
    recipe = Recipe(argv, emit, timeout, prints_ack, providers, has_output)
    Worker(SocketClient.find(url), name, recipe, concurrency).run(types)
