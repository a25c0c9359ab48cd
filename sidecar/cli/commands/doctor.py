"""sidecar doctor"""

import logging
import os
import sys

import click

from sidecar.cli.options import json_option
from sidecar.cli.output import counted, print_json, say


@click.command("doctor")
@click.option("--strict", is_flag=True, help="Exit 1 on warnings too.")
@json_option
def command(strict: bool, as_json: bool) -> None:
    """Check the settings and the backends, and say what to mend.

    It reads the same settings as `sidecar serve`, and looks at versions, durability, eviction, replicas, free space,
    the NATS account's limits, rights, the clocks and the links to other regions, and forecasts when each store is
    full. It changes nothing, and exits 1 if it finds an error. If the settings name no backend, it checks those of a
    running `sidecar dev`.

    \b
    Example:
      kubectl exec deploy/writer -c sidecar -- sidecar doctor
    """
    # Imported late, so that --help is quick.
    import asyncio

    from sidecar.cli.doctor.examination import examine

    logging.disable(logging.ERROR)  # the findings say all that matters
    findings = [finding for area in asyncio.run(examine(os.environ)) for finding in area.all]
    errors, warnings = (sum(finding.level == level for finding in findings) for level in ("error", "warning"))
    if as_json:
        print_json({"ok": not errors, "findings": findings})
    else:
        for finding in findings:
            say(f"{finding.level:<8} {finding.area:<10} {finding.says}")
            if finding.mend:
                say(f"{'':<19} {finding.mend}")
        say()
        say(f"{counted(errors, 'error')}, {counted(warnings, 'warning')}.")
    sys.exit(1 if errors or (strict and warnings) else 0)
