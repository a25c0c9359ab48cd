from functools import partial

from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.core.tracing.tracer import Tracer
from sidecar.messaging.artifacts.service import ArtifactService
from sidecar.messaging.regions.peers import Peers
from sidecar.messaging.transports.watchdog import ANSWER_SECONDS
from sidecar.work.runs import api
from sidecar.work.runs.archived import RunArchive
from sidecar.work.runs.handoff import RunHandoff
from sidecar.work.runs.models import CAPS, TASKS
from sidecar.work.runs.periods import LostRuns
from sidecar.work.runs.placing import Placement
from sidecar.work.runs.service import RunService
from sidecar.work.runs.spans import end_run


def build(
    kernel: Kernel,
    settings: Settings,
    artifacts: ArtifactService,
    lost: LostRuns,
    archive: RunArchive,
    peers: Peers,
    tracer: Tracer | None,
) -> Parts:
    probe_time = settings.watchdog_tick + ANSWER_SECONDS
    service = RunService(
        kernel,
        artifacts,
        lost,
        archive,
        Placement(peers),
        tracer,
        settings.run_retention,
        settings.watchdog_stale,
        probe_time,
    )
    handoff = RunHandoff(kernel, service.reader, service.placement)
    if tracer:
        kernel.signals.on("run_traced", partial(end_run, tracer))
    return Parts(
        [service, handoff, *handoff.extensions],
        timers={"run": service.advance, "graph_upload": service.drop_upload, "requeue": service.requeue},
    )


RUNS = Feature("runs", build, [api.operations], rights=[TASKS, api.STEERING, CAPS])
