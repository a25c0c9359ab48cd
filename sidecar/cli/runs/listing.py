"""The table of runs, for `sidecar run list` and `sidecar status`."""

from collections.abc import Iterator

from msgspec import Raw

from sidecar.cli.cost import dollars
from sidecar.cli.runs.models import Snapshot
from sidecar.cli.runs.wording import elapsed, tally

HEADINGS = ["run", "state", "tasks", "from", "age", "took", "tenant", "cost", "trouble"]


def run_rows(document: Raw) -> Iterator[list[object]]:
    run = Snapshot.of(document).run
    trouble = f"stalled at {run.stalled.task}: {run.stalled.reason}" if run.stalled else run.error or ""
    trouble = "capped" if run.is_held_by_cap else trouble
    cost = dollars(run.usage.usd) if run.usage.usd else "-"
    took = elapsed(run.created_at, run.ended_at) if run.ended_at else "-"
    age = elapsed(run.created_at)
    yield [run.id, run.state, tally(run.counts), run.agent, age, took, run.tenant or "-", cost, trouble]
