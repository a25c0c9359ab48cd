"""sidecar backup"""

from pathlib import Path

import click

from sidecar.cli.output import note, say


@click.command("backup")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
def command(file: Path) -> None:
    """Save a namespace to a file, while it works.

    It needs SIDECAR_NATS_URL and SIDECAR_NAMESPACE, and neither Redis nor a sidecar. FILE is replaced only by a whole
    backup. It is not encrypted, and only you can read it.

    It is a tar of one snapshot for each stream, a manifest and checksums. Sidecars put off trimming and erasing
    meanwhile. A stream that loses messages amid its snapshot is saved again; for the journal, the eighth such try is an
    error.

    \b
    Example:
      SIDECAR_NAMESPACE=research sidecar backup research.tar
    """
    # Imported late, so that --help is quick.
    import signal

    from sidecar.cli.backup.archive import writing
    from sidecar.cli.backup.saving import save
    from sidecar.cli.backup.session import Session
    from sidecar.core.nats.sizes import describe_size

    session = Session()
    signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that the partial file is removed
    with writing(file) as writer:
        manifest = session.run(lambda: save(session, writer))
    say(f"Backed up '{manifest.namespace}' to {file} ({describe_size(file.stat().st_size)}).")
    if manifest.durability == "redis":
        note("Without a journal, the backup lacks what only Redis has: runs, state, jobs, leases and once keys.")
