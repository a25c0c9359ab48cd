"""The caps of others that hold a run back, which the run's own view does not show."""

from collections.abc import Iterator
from contextlib import suppress

from sidecar.cli.client import Client, Refused
from sidecar.cli.cost import Tenant, tenant_path
from sidecar.cli.runs.models import Run, run_path


def held_from_above(client: Client, run: Run) -> Iterator[str]:
    if run.has_ended:
        return
    with suppress(Refused):  # a policy may let an agent read its run, and not its tenant
        if run.tenant and client.call("GET", tenant_path(run.tenant), into=Tenant).capped:
            yield f"Its tenant {run.tenant} is capped. Its work waits for `sidecar tenant set`, or the next period."
    with suppress(Refused):  # an ancestor may be gone
        # An undo run has no step, and is exempt from the caps above it.
        while run.parent and run.parent.run and run.parent.step:
            run = client.call("GET", run_path(run.parent.run), into=Run, query={"tasks": "false"})
            if run.capped:
                yield f"It descends from the run {run.id}, which is capped. Its work waits for `sidecar run cap`."
