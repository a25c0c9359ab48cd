"""Builds every feature, and plugs it into the kernel and the handoff."""

from functools import partial
from pathlib import Path

from aiohttp import web

from sidecar.api.http.app import Authorise
from sidecar.api.policy.models import Policy, rights_of
from sidecar.api.policy.service import Enforcer
from sidecar.core.declarations import Declarations
from sidecar.core.formats.models import Model
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings
from sidecar.messaging.artifacts.routes import artifact_routes
from sidecar.messaging.artifacts.service import ArtifactService
from sidecar.messaging.budgets.models import BudgetSettings
from sidecar.messaging.budgets.routes import budget_routes
from sidecar.messaging.budgets.service import BudgetService
from sidecar.messaging.events.routes import event_routes
from sidecar.messaging.events.service import EventService, PublishStep
from sidecar.messaging.queues.emit import emit_part
from sidecar.messaging.queues.extensions import AckPart, DeliveryView
from sidecar.messaging.queues.models import SubscriptionSettings
from sidecar.messaging.queues.routes import queue_routes
from sidecar.messaging.queues.service import Queues
from sidecar.messaging.schemas.routes import schema_routes
from sidecar.messaging.schemas.service import SchemaService
from sidecar.messaging.transports.callbacks import Callbacks
from sidecar.messaging.transports.routes import stream_routes
from sidecar.messaging.transports.watchdog import ANSWER_SECONDS, Watchdog
from sidecar.ops.audit.routes import audit_routes
from sidecar.ops.audit.service import AuditService
from sidecar.ops.metrics.routes import signal_routes
from sidecar.ops.metrics.service import MetricService
from sidecar.ops.presence.routes import agent_routes
from sidecar.ops.presence.service import Presence
from sidecar.ops.recovery.routes import recovery_routes
from sidecar.ops.recovery.service import RecoveryService
from sidecar.ops.traces.calls import CallSpans
from sidecar.ops.traces.deliveries import DeliverySpans
from sidecar.ops.traces.jobs import TracedJobs
from sidecar.ops.traces.publishing import TracedEvents
from sidecar.ops.traces.runs import TracedRuns
from sidecar.ops.traces.tracer import Tracer
from sidecar.ops.ui.routes import ui_routes
from sidecar.providers.planning import ProviderPlanner
from sidecar.providers.poller import OnPoll, Poller, can_poll
from sidecar.providers.provider import Providers
from sidecar.providers.proxy.routes import proxy_routes
from sidecar.providers.proxy.service import ProxyService
from sidecar.providers.settings import ProviderSettings
from sidecar.providers.webhooks.reader import WebhookReader
from sidecar.providers.webhooks.routes import ingress_routes
from sidecar.providers.webhooks.service import IngressService
from sidecar.work.jobs.routes import job_routes
from sidecar.work.jobs.service import JobService
from sidecar.work.leases.holding import Holds
from sidecar.work.leases.routes import lease_routes
from sidecar.work.leases.service import LeaseService
from sidecar.work.once.routes import once_routes
from sidecar.work.once.service import OnceService
from sidecar.work.runs.handoff import RunHandoff
from sidecar.work.runs.routes import run_routes
from sidecar.work.runs.service import RunService
from sidecar.work.state.models import SpaceSettings
from sidecar.work.state.routes import state_routes
from sidecar.work.state.service import StateService
from sidecar.work.state.watch_routes import watch_routes
from sidecar.work.state.writes import STATE_PART

# The tables of declarations in the settings, with the model that each entry must fit.
TABLES: dict[str, type[Model]] = {
    "budgets": BudgetSettings,
    "subscriptions": SubscriptionSettings,
    "spaces": SpaceSettings,
    "providers": ProviderSettings,
    "policies": Policy,
}

_PACKAGE = Path(__file__).parent
# Hooks of one name run in this order.
_WITH_LUA = (
    "messaging/events ops/audit messaging/budgets work/once messaging/schemas messaging/queues work/leases "
    "messaging/artifacts work/runs work/jobs work/state providers/webhooks ops/recovery ops/presence ops/metrics "
    "api/policy"
)


def lua_folders(settings: Settings, tracer: Tracer | None) -> list[Path]:
    """What is switched off is left out of the program, so it costs Redis nothing."""
    folders = [_PACKAGE / feature / "lua" for feature in _WITH_LUA.split()]
    if settings.metrics != "off":
        folders.append(_PACKAGE / "ops" / "metrics" / "lua" / "measuring")
    if tracer:
        folders.append(_PACKAGE / "ops" / "traces" / "lua")
    return folders


class Features:
    def __init__(self, kernel: Kernel, settings: Settings, tracer: Tracer | None) -> None:
        self.routes: list[web.RouteDef] = []
        # The extension points. Each list is called in order.
        self.publish_steps: list[PublishStep] = []
        self.ack_parts: list[AckPart] = []
        self.delivery_views: list[DeliveryView] = []
        self._kernel = kernel
        self._settings = settings
        self._tracer = tracer
        self._on_poll: list[OnPoll] = []

        self.declarations = Declarations(kernel)
        kernel.ticker.on_tick(self.declarations.reconcile)
        self._add_audit_and_recovery()
        self._add_budgets()  # before the subscriptions, whose declarations may name one
        self._add_schemas()
        self._add_handoff()
        self._add_leases_and_once()
        self._add_artifacts(self._add_runs())
        self._add_state()
        self._add_providers()
        self.authorise = self._add_policy()
        self._add_monitoring()

    def start(self) -> None:
        background, period = self._kernel.background, self._settings.watchdog_tick
        background.loop(self._watchdog.run())
        background.loop(self.proxy.run())
        background.loop(self.state.replicas.watch_over(period))
        if self._settings.providers and self._settings.redis_url:
            background.loop(self._webhook_reader.run())
            for provider in filter(can_poll, self.providers):
                background.loop(Poller(self._kernel, provider, self._on_poll).run())

    def _add_audit_and_recovery(self) -> None:
        kernel = self._kernel
        self.audit = AuditService(kernel)
        kernel.timers.on("audit", self.audit.run_once)
        kernel.timers.on("audit_index", self.audit.indexer.run_once)
        kernel.ticker.on_tick(self.audit.reconcile)
        self.recovery = RecoveryService(kernel, self.audit)
        self.routes += [*audit_routes(self.audit), *recovery_routes(kernel, self.recovery)]

    def _add_budgets(self) -> None:
        self.budgets = budgets = BudgetService(self._kernel)
        self._kernel.timers.on("budget", budgets.on_timer)
        self.declarations.add("budgets", self._settings.budgets, BudgetSettings, budgets.put)
        self.routes += budget_routes(budgets)

    def _add_schemas(self) -> None:
        self.schemas = schemas = SchemaService(self._kernel)
        self.publish_steps.append(schemas.check_event)
        self._kernel.ticker.on_tick(schemas.reconcile)
        self.routes += schema_routes(schemas)

    def _add_events(self) -> EventService:
        kernel, tracer = self._kernel, self._tracer
        if tracer:
            traced = TracedEvents(kernel, self.publish_steps, tracer)
            self.ack_parts.append(traced.with_spans(emit_part(traced, kernel.agent)))
            self.delivery_views.append(DeliverySpans(kernel, tracer).add_traceparent)
            return traced
        events = EventService(kernel, self.publish_steps)
        self.ack_parts.append(emit_part(events, kernel.agent))
        return events

    def _add_handoff(self) -> None:
        kernel, settings = self._kernel, self._settings
        events = self._add_events()
        self.queues = queues = Queues(kernel, self.ack_parts, self.delivery_views, settings.callback_hosts)
        self.publish_steps.append(queues.backlog_limit.check)
        self.callbacks = Callbacks(kernel, queues)
        self._watchdog = Watchdog(kernel, queues, settings.watchdog_tick, settings.watchdog_stale)
        put, check = queues.subscriptions.put, queues.subscriptions.check
        self.declarations.add("subscriptions", settings.subscriptions, SubscriptionSettings, put, check)
        self.routes += [*event_routes(kernel, events), *queue_routes(queues), *stream_routes(kernel, queues)]

    def _add_leases_and_once(self) -> None:
        kernel = self._kernel
        leases, once = LeaseService(kernel), OnceService(kernel)
        self.holds = Holds(kernel, leases)
        kernel.timers.on("lease", leases.on_timer)
        kernel.timers.on("once", once.on_timer)
        self.routes += [*lease_routes(kernel, leases, self.holds), *once_routes(once)]

    def _add_runs(self) -> RunService:
        kernel, settings = self._kernel, self._settings
        probe_time = settings.watchdog_tick + ANSWER_SECONDS
        terms = (kernel, settings.run_retention, settings.watchdog_stale, probe_time)
        runs = TracedRuns(*terms, self._tracer) if self._tracer else RunService(*terms)
        handoff = RunHandoff(kernel)
        self.ack_parts += handoff.ack_parts
        self.publish_steps.append(handoff.stamp_clock)
        self.delivery_views.append(handoff.add_inputs)
        kernel.timers.on("run", runs.advance)
        kernel.timers.on("requeue", runs.requeue)
        self.routes += run_routes(runs)
        return runs

    def _add_artifacts(self, runs: RunService) -> None:
        artifacts = ArtifactService(self._kernel, self._settings.artifact_retention, self._settings.artifact_max_bytes)
        self.publish_steps.append(artifacts.handoff.publish_step)
        self.ack_parts.append(artifacts.handoff.ack_part)
        self.delivery_views.append(artifacts.handoff.delivery_view)  # last: it replaces the URIs that others add
        self._kernel.ticker.on_tick(artifacts.sweeper.reconcile)
        runs.check_artifacts, runs.link_artifacts = artifacts.handoff.check_list, artifacts.links
        self.routes += artifact_routes(artifacts)

    def _add_state(self) -> None:
        kernel = self._kernel
        self.state = state = StateService(kernel, self._settings.state_cache_bytes)
        self.ack_parts.append(STATE_PART._replace(after=state.after_ack))
        kernel.timers.on("space", state.on_timer)
        kernel.ticker.on_tick(state.spaces.reconcile)
        kernel.ticker.on_tick(state.replicas.reconcile)
        kernel.on_drain.append(state.replicas.end_waits)
        self.declarations.add("spaces", self._settings.spaces, SpaceSettings, state.put_space)
        self.routes += [*state_routes(state), *watch_routes(kernel, state)]

    def _add_providers(self) -> None:
        kernel, settings = self._kernel, self._settings
        self.providers = providers = Providers(settings.providers)
        terms = (kernel, ProviderPlanner(providers), settings.watchdog_tick, settings.job_retention)
        traced = TracedJobs(*terms, self._tracer) if self._tracer else None
        self.jobs = jobs = traced or JobService(*terms)
        self.ack_parts.append(jobs.ack_part)
        kernel.timers.on("jobs", jobs.on_timer)
        kernel.timers.on("polls", jobs.on_poll_timer)
        self.routes += job_routes(jobs)
        self.proxy = ProxyService(kernel, providers, self.budgets, jobs)
        if traced and self._tracer:
            self._on_poll.append(traced.note_poll)
            self.proxy.on_call.append(CallSpans(providers, self._tracer).note)
        self.routes += proxy_routes(self.proxy)
        self._ingress = IngressService(kernel, providers)
        self.ingress_routes = ingress_routes(self._ingress)
        self._webhook_reader = WebhookReader(kernel, self.queues, providers, self.schemas.misfit)

    def renew_provider_secrets(self, settings: Settings) -> None:
        fresh = Providers(settings.providers)
        self._ingress.trust(fresh)
        self.providers.take_secrets_of(fresh)

    def _add_policy(self) -> Authorise | None:
        rights = rights_of(self._kernel.agent, self._settings.policies)
        if rights is None:
            return None
        enforcer = Enforcer(self._kernel, rights, self.queues.handouts)
        self.publish_steps.insert(0, enforcer.check_event)
        self.queues.settler.vetoes.append(enforcer.check_ack)
        self.callbacks.may_take = partial(rights.has, "subscriptions")
        return enforcer.check_request

    def _add_monitoring(self) -> None:
        kernel, settings = self._kernel, self._settings
        self.presence = Presence(kernel, settings.tick, self.queues.handouts.__len__)
        self.metrics = MetricService(
            kernel, lambda: self.presence.is_fleet_large, with_namespace_gauges=settings.metrics == "all"
        )
        self.routes += [
            *agent_routes(self.presence),
            *signal_routes(self.metrics),
            *ui_routes(kernel, self.budgets, self.presence),
        ]
