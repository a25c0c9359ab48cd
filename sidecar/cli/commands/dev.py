"""sidecar dev"""

import shlex
from contextlib import ExitStack
from pathlib import Path

import click

from sidecar.cli.locating import DEFAULT_URL
from sidecar.core.formats.hosts import Address

_PORTS_TO_TRY = 100


@click.command("dev")
@click.option("--stand-in", is_flag=True, help="Make the provider `openai` a local stand-in for a model.")
@click.option("--replies", type=Path, metavar="FILE", help="A JSON list of the stand-in's answers. Implies --stand-in.")
def command(stand_in: bool, replies: Path | None) -> None:
    """Run a sidecar with a local NATS and Redis that it starts.

    The API is at http://127.0.0.1:7400. A second `sidecar dev` joins the same servers on the next free port, and the
    servers end with the last one. Their data stays in SIDECAR_DATA_DIR (default: your data folder) for next time.

    If nats-server or redis-server is not installed, Debian's or Ubuntu's packages are unpacked into your cache
    folder, without root. The settings are those of `sidecar serve`; SIDECAR_AGENT defaults to "dev", and
    SIDECAR_DURABILITY to "journal". Unlike `serve`, it lets `sidecar advance` move its clock.

    The stand-in answers chat completions, streamed or not, with three lines about the last message. It counts a word
    as a token, at $2 for a million in and $8 out, and lists its last 1,000 calls at /v1/proxy/openai/calls. With
    --replies, the first rule whose `when` is in the last message answers instead:

    \b
      [{"when": "weather", "call": "forecast", "arguments": {"city": "Oslo"}},
       {"when": "rain", "say": "Take a coat."}]

    \b
    Examples:
      sidecar dev
      sidecar dev --stand-in
      SIDECAR_AGENT=writer sidecar dev
    """
    # Imported late, so that --help is quick.
    from sidecar.cli.data_folder import data_folder
    from sidecar.cli.dev_settings import dev_settings
    from sidecar.cli.hosting import one_line_errors, read_settings, run_daemon
    from sidecar.cli.local.binaries import LocalServerError
    from sidecar.cli.local.shared import shared_servers
    from sidecar.cli.stand_in import read_rules, serving_stand_in
    from sidecar.daemon import Daemon
    from sidecar.features import FEATURES
    from sidecar.ops.clock.feature import CLOCK

    rules = read_rules(replies) if replies else []
    with one_line_errors():
        settings = read_settings(default_agent="dev")
        try:
            with shared_servers(data_folder(settings.data_dir)) as servers, ExitStack() as stack:
                click.echo(f"NATS is at {servers.nats_url} and Redis at {servers.redis_url}", err=True)
                # The servers are always its own, so the clock that it can move is nobody else's.
                local = dev_settings(settings, servers)
                if stand_in or replies:
                    model = stack.enter_context(serving_stand_in(rules))
                    local["providers"] = model.in_place_of_openai(settings.table("providers"))
                    click.echo("The provider `openai` is a stand-in, which follows fixed rules.", err=True)
                daemon = Daemon(settings.model_copy(update=local), (*FEATURES, CLOCK))
                run_daemon(
                    daemon,
                    1 if "listen" in settings.model_fields_set else _PORTS_TO_TRY,
                    lambda: _announce(daemon.address, settings.socket),
                )
        except LocalServerError as error:
            raise click.ClickException(str(error)) from None


def _announce(address: Address | None, socket: Path | None) -> None:
    if not (address or socket):
        return
    url = f"http://{address}" if address else f"unix:{socket}"
    prefix = "" if url == DEFAULT_URL else f"SIDECAR_URL={shlex.quote(url)} "
    click.secho(f"\n  The API is at {url}", bold=True, err=True)
    click.echo(f"  Try `{prefix}sidecar status` in another terminal. Ctrl-C stops this one.\n", err=True)
