"""The one list of features."""

from sidecar.api.assembly import tables_of
from sidecar.messaging.artifacts.feature import ARTIFACTS
from sidecar.messaging.budgets.feature import BUDGETS
from sidecar.messaging.events.feature import EVENTS
from sidecar.messaging.offload.feature import OFFLOAD
from sidecar.messaging.queues.feature import QUEUES
from sidecar.messaging.regions.feature import REGIONS
from sidecar.messaging.schemas.feature import SCHEMAS
from sidecar.messaging.transports.feature import TRANSPORTS
from sidecar.messaging.wide_events.feature import WIDE_EVENTS
from sidecar.ops.audit.feature import AUDIT
from sidecar.ops.erasure.feature import ERASURE
from sidecar.ops.metrics.feature import METRICS
from sidecar.ops.namespace.feature import NAMESPACE
from sidecar.ops.presence.feature import PRESENCE
from sidecar.ops.process.feature import PROCESS
from sidecar.ops.recovery.feature import RECOVERY
from sidecar.ops.stores.feature import STORES
from sidecar.ops.ui.feature import UI
from sidecar.providers.feature import PROVIDERS
from sidecar.providers.proxy.feature import PROXY
from sidecar.providers.webhooks.feature import WEBHOOKS
from sidecar.work.a2a.feature import A2A
from sidecar.work.archive.feature import ARCHIVE
from sidecar.work.extended_runs.feature import EXTENDED_RUNS
from sidecar.work.global_spaces.feature import GLOBAL_SPACES
from sidecar.work.jobs.feature import JOBS
from sidecar.work.leases.feature import LEASES
from sidecar.work.links.feature import LINKS
from sidecar.work.mcp.feature import MCP
from sidecar.work.once.feature import ONCE
from sidecar.work.output.feature import OUTPUT
from sidecar.work.remote_tasks.feature import REMOTE_TASKS
from sidecar.work.runs.feature import RUNS
from sidecar.work.schedules.feature import SCHEDULES
from sidecar.work.spending.feature import SPENDING
from sidecar.work.state.feature import STATE
from sidecar.work.steps.feature import STEPS
from sidecar.work.tenants.feature import TENANTS
from sidecar.work.usage.feature import USAGE

# Each is built after those that it uses. Lua hooks, publish steps, ack parts and declarations run in this order too.
FEATURES = (
    EVENTS,
    AUDIT,
    BUDGETS,
    ONCE,
    SCHEMAS,
    QUEUES,
    OFFLOAD,
    TENANTS,
    TRANSPORTS,
    LEASES,
    ARTIFACTS,
    WIDE_EVENTS,
    REGIONS,
    ARCHIVE,
    RUNS,
    EXTENDED_RUNS,
    SCHEDULES,
    STATE,
    GLOBAL_SPACES,
    PROVIDERS,
    JOBS,
    STEPS,
    OUTPUT,
    LINKS,
    USAGE,
    SPENDING,
    REMOTE_TASKS,
    PROXY,
    WEBHOOKS,
    MCP,
    A2A,
    ERASURE,
    RECOVERY,
    PRESENCE,
    NAMESPACE,
    PROCESS,
    STORES,
    METRICS,
    UI,
)

TABLES = tables_of(FEATURES)
