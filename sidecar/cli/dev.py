"""sidecar dev"""

from pathlib import Path

import click
import platformdirs
from pydantic import SecretStr

from sidecar.cli.hosting import one_line_errors, read_settings, run_daemon
from sidecar.daemon import Daemon
from sidecar.local.binaries import LocalServerError
from sidecar.local.shared import shared_servers

_PORTS_TO_TRY = 100


@click.command("dev")
def command() -> None:
    """Run a sidecar with a local NATS and Redis that it starts.

    The API is at http://127.0.0.1:7400. A second `sidecar dev` joins the same servers on the next free port, and the
    servers end with the last one. Their data stays in SIDECAR_DATA_DIR (default: your data folder) for next time.

    If nats-server or redis-server is not installed, Debian's or Ubuntu's packages are unpacked into your cache
    folder, without root. The settings are those of `sidecar serve`; SIDECAR_AGENT defaults to "dev".
    """
    with one_line_errors():
        settings = read_settings()
        data_dir = settings.data_dir or Path(platformdirs.user_data_dir("agent-sidecar"))
        try:
            with shared_servers(data_dir) as servers:
                local = {"nats_url": SecretStr(servers.nats_url), "redis_url": SecretStr(servers.redis_url)}
                daemon = Daemon(settings.model_copy(update={"agent": settings.agent or "dev", **local}))
                click.echo(
                    f"NATS is at {servers.nats_url} and Redis at {servers.redis_url}, with data in {data_dir}", err=True
                )
                run_daemon(daemon, 1 if "listen" in settings.model_fields_set else _PORTS_TO_TRY)
        except LocalServerError as error:
            raise click.ClickException(str(error)) from None
