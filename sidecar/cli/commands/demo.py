"""sidecar demo"""

import os
import sys

import click

from sidecar.cli.output import Failure


@click.command("demo")
@click.option("--ui", is_flag=True, help="Print the dashboard's address, and keep the agents working until Ctrl-C.")
@click.option("--regions", is_flag=True, help="Spread the run over three regions, and cut one off.")
def command(ui: bool, regions: bool) -> None:
    """Watch a run survive kill -9, a wiped Redis and a cap.

    A planner, three researchers and a writer, each a process with its own sidecar, call a local stand-in for a model.
    A researcher is killed in the middle of its loop, Redis loses all its data, and a cap in dollars pauses the run
    until it is raised. The demo then checks the outcome, also by the stand-in's own count of calls, and exits 1 if
    anything was lost, done twice or paid for twice.

    With --regions, the researchers are in fra, sin and sao, each with its own servers and 150 ms from the others. The
    regions send each other events, and share a counter, a set and a lease. sao is cut off, works on, and comes back.

    It starts its own NATS and Redis, needs no API key, and ignores other sidecars and all settings but
    SIDECAR_DATA_DIR, under which it keeps a temporary folder.

    \b
    Example:
      sidecar demo
      sidecar demo --ui
      sidecar demo --regions
    """
    # Imported late, so that --help is quick.
    from sidecar.cli.data_folder import data_folder
    from sidecar.cli.demo.launch import run_demo

    folder = data_folder(os.environ.get("SIDECAR_DATA_DIR", "").strip())
    try:
        sys.exit(run_demo(folder, ["--ui"] * ui + ["--regions"] * regions))
    except OSError as error:
        raise Failure(f"Cannot run the demo in {folder}: {error.strerror}. Set SIDECAR_DATA_DIR.") from None
