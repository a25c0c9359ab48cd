"""sidecar restore"""

from pathlib import Path

import click

from sidecar.cli.output import say


@click.command("restore")
@click.argument("file", type=click.Path(path_type=Path, readable=False))
@click.option("--replace-mirrors", is_flag=True, help="Promote a standby: delete its mirrors first.")
def command(file: Path, replace_mirrors: bool) -> None:
    """Bring a namespace back from a backup, on empty servers.

    It needs SIDECAR_NATS_URL, SIDECAR_REDIS_URL and SIDECAR_NAMESPACE. It checks the file and both servers before it
    changes anything. If it is interrupted, the namespace stays closed until you run it again.

    Streams get SIDECAR_NATS_REPLICAS; unset, that is 1 on a single server, and else the backup's number. Sidecars that
    were running when the servers were lost open by themselves afterwards.

    `sidecar dev` creates its namespace as it starts. To restore into its servers, start it under another
    SIDECAR_NAMESPACE, restore to the URLs that it prints, and start it again under the backup's.

    \b
    Example:
      SIDECAR_NAMESPACE=research sidecar restore research.tar
    """
    # Imported late, so that --help is quick.
    from sidecar.cli.backup.archive import reading
    from sidecar.cli.backup.restoring import Restore
    from sidecar.cli.backup.session import Session

    session = Session(needs_redis=True)
    with reading(file) as backup:
        session.run(Restore(session, backup, replace_mirrors).run)
    manifest = backup.manifest
    say(f"Restored '{manifest.namespace}' as of {manifest.taken}.")
    if manifest.durability == "journal":
        say("The first sidecar rebuilds Redis from the journal, and its /readyz shows how far that is.")
    else:
        say("The backup has no journal to rebuild Redis from. Run `sidecar recover` to open the namespace.")
