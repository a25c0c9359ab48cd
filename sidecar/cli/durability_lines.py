"""A namespace's durability in words, for `sidecar durability` and `sidecar status`."""

from collections.abc import Iterator

from sidecar.cli.tables import rough_duration, seconds_until
from sidecar.core.nats.sizes import describe_size
from sidecar.ops.namespace.models import Durability, NamespaceView


def durability_lines(view: NamespaceView) -> Iterator[str]:
    if view.durability == Durability.JOURNAL:
        yield "Durability: journal. What was answered lasts as long as NATS keeps it."
    else:
        yield "Durability: redis. Runs, state, leases and once records last as long as Redis keeps them."
    if view.durability_pending:
        yield f"The journal is not in force. {view.durability_pending}"
    journal = view.journal
    if journal and journal.snapshot_bytes is not None and journal.snapshot_at:
        yield (
            f"Its snapshot is {rough_duration(-seconds_until(journal.snapshot_at))} old, and takes "
            f"{describe_size(journal.snapshot_bytes)} of the {describe_size(journal.snapshot_limit_bytes)} that it may."
        )
    if journal and journal.full:
        yield journal.full
