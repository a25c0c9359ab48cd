from functools import partial

from sidecar.api.feature import Feature, Parts
from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.core.tracing.tracer import Tracer
from sidecar.work.jobs import api, spans
from sidecar.work.jobs.models import PROVIDERS
from sidecar.work.jobs.service import JobService, Planner


def build(kernel: Kernel, settings: Settings, enforcer: Enforcer, planner: Planner, tracer: Tracer | None) -> Parts:
    service = JobService(kernel, enforcer, planner, tracer, settings.watchdog_tick, settings.job_retention)
    if tracer:
        kernel.signals.on("job_traced", partial(spans.end_job, tracer))
        kernel.signals.on("webhook_traced", partial(spans.note_webhook, tracer))
    return Parts([service, service.ack_part], timers={"jobs": service.on_timer, "polls": service.on_poll_timer})


JOBS = Feature("jobs", build, [api.operations], rights=[PROVIDERS])
