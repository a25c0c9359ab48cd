"""sidecar demo"""

import os
import sys

import click

from sidecar.cli.output import Failure


@click.command("demo")
def command() -> None:
    """Watch agents hand work to each other and survive kill -9.

    Five agents, each a process with its own sidecar, pass texts through three stages. One agent and one sidecar are
    killed while they hold work. At the end the demo checks that everything was finished exactly once, and exits 1 if
    not.

    It starts its own NATS and Redis, needs no API key, and ignores other sidecars and all settings but
    SIDECAR_DATA_DIR, under which it keeps a temporary folder.

    \b
    Example:
      sidecar demo
    """
    # Imported late, so that --help is quick.
    from sidecar.cli.data_folder import data_folder
    from sidecar.demo.launch import run_demo

    folder = data_folder(os.environ.get("SIDECAR_DATA_DIR", "").strip())
    try:
        sys.exit(run_demo(folder))
    except OSError as error:
        raise Failure(f"Cannot run the demo in {folder}: {error.strerror}. Set SIDECAR_DATA_DIR.") from None
