from sidecar.api.feature import Feature, Parts
from sidecar.core.kernel import Kernel
from sidecar.messaging.artifacts.service import ArtifactService
from sidecar.messaging.regions.models import Kind
from sidecar.messaging.regions.peers import Peers
from sidecar.messaging.regions.rights import PeerRights
from sidecar.work.output.service import OutputService
from sidecar.work.remote_tasks.arriving import Arrivals
from sidecar.work.remote_tasks.home import Home
from sidecar.work.remote_tasks.reporting import Reporter
from sidecar.work.runs import models
from sidecar.work.runs.handoff import RunHandoff
from sidecar.work.runs.service import RunService


def build(
    kernel: Kernel,
    runs: RunService,
    handoff: RunHandoff,
    artifacts: ArtifactService,
    output: OutputService,
    peers: Peers,
    rights: PeerRights,
) -> Parts:
    home = Home(kernel, handoff, artifacts, output, rights)
    arrivals = Arrivals(kernel, runs, artifacts, peers, rights)
    kinds = [
        Kind("task", "remote_runs", arrivals.prepare_task, home.resend),
        Kind("task_cancel", "task_cancels", arrivals.prepare_cancel),
        Kind("task_report", "task_reports", home.prepare_report),
    ]
    reporter = Reporter(kernel, output, artifacts)
    timers = {"remote_task": home.send, "remote_run": reporter.report, "report_put_off": reporter.resume}
    return Parts(kinds, timers=timers)


REMOTE_TASKS = Feature(models.REMOTE_TASKS, build, format=2)
