"""The table of runs, for `sidecar run list` and `sidecar status`."""

from collections.abc import Iterator

from msgspec import Raw

from sidecar.cli.runs.models import Snapshot
from sidecar.cli.runs.wording import elapsed, tally

HEADINGS = ["run", "state", "tasks", "from", "age", "took", "trouble"]


def run_rows(document: Raw) -> Iterator[list[object]]:
    run = Snapshot.of(document).run
    trouble = f"stalled at {run.stalled.task}: {run.stalled.reason}" if run.stalled else run.error or ""
    took = elapsed(run.created_at, run.ended_at) if run.ended_at else "-"
    yield [run.id, run.state, tally(run.counts), run.agent, elapsed(run.created_at), took, trouble]
