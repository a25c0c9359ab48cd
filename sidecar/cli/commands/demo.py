"""sidecar demo"""

import os
import sys

import click

from sidecar.cli.output import Failure


@click.command("demo")
@click.option("--ui", is_flag=True, help="Print the dashboard's address, and keep the agents working until Ctrl-C.")
def command(ui: bool) -> None:
    """Watch agents hand work to each other and survive kill -9.

    A planner, three researchers, three critics and an editor, each a process with its own sidecar, work a run that
    answers a question from four short documents. One agent and one sidecar are killed while they hold work. At the end
    the demo prints the answer, checks it and the audit trail, and exits 1 if anything was lost or done twice.

    It starts its own NATS and Redis, needs no API key, and ignores other sidecars and all settings but
    SIDECAR_DATA_DIR, under which it keeps a temporary folder.

    \b
    Example:
      sidecar demo
      sidecar demo --ui
    """
    # Imported late, so that --help is quick.
    from sidecar.cli.data_folder import data_folder
    from sidecar.cli.demo.launch import run_demo

    folder = data_folder(os.environ.get("SIDECAR_DATA_DIR", "").strip())
    try:
        sys.exit(run_demo(folder, ui))
    except OSError as error:
        raise Failure(f"Cannot run the demo in {folder}: {error.strerror}. Set SIDECAR_DATA_DIR.") from None
