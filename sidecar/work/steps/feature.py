from functools import partial

from sidecar.api.feature import Feature, Parts
from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.kernel import Kernel
from sidecar.core.tracing.tracer import Tracer
from sidecar.messaging.queues.admitting import Admitter
from sidecar.messaging.queues.extensions import DeliveryView
from sidecar.messaging.queues.losses import Losses
from sidecar.work.jobs.service import JobService
from sidecar.work.runs.service import RunService
from sidecar.work.steps import api
from sidecar.work.steps.looks import Looker
from sidecar.work.steps.models import NAME
from sidecar.work.steps.reading import HistoryView, StepReader
from sidecar.work.steps.service import StepService
from sidecar.work.steps.spans import end_step
from sidecar.work.steps.starts import Starts


def build(
    kernel: Kernel,
    enforcer: Enforcer,
    losses: Losses,
    admitter: Admitter,
    runs: RunService,
    jobs: JobService,
    views: list[HistoryView],
    tracer: Tracer | None,
) -> Parts:
    looker, reader = Looker(kernel, runs.reader), StepReader(kernel, runs, views)
    service = StepService(kernel, Starts(kernel, enforcer, runs, jobs), looker, losses, admitter)
    kernel.streams.of_features[STEPS.name] = kernel.streams.blobs
    if tracer:
        kernel.signals.on("step_traced", partial(end_step, tracer))
    return Parts(
        [service, reader, DeliveryView(reader.of_delivery, api.IN_A_DELIVERY)],
        timers={"steps": service.on_timer, "looks": looker.on_timer},
    )


STEPS = Feature(NAME, build, [api.operations], format=2)
