"""The only wiring: build the features, listen, wait for the signal to stop, drain."""

import asyncio
import logging
import socket
from collections.abc import AsyncIterator, Iterable
from contextlib import AsyncExitStack, asynccontextmanager, suppress
from pathlib import Path

from aiohttp import web

from sidecar import __version__
from sidecar.artifacts.routes import artifact_routes
from sidecar.artifacts.service import ArtifactService
from sidecar.audit.routes import audit_routes
from sidecar.audit.service import AuditService
from sidecar.budgets.models import BudgetSettings
from sidecar.budgets.routes import budget_routes
from sidecar.budgets.service import BudgetService
from sidecar.core.kernel import Kernel
from sidecar.core.streams import Retention
from sidecar.declarations import Declarations
from sidecar.errors import OUTAGES
from sidecar.events.routes import event_routes
from sidecar.events.service import EventService, PublishStep
from sidecar.formats.hosts import Address, is_loopback
from sidecar.formats.models import Model
from sidecar.http.app import build_app
from sidecar.http.guards import Guard
from sidecar.http.listeners import bind_tcp, bind_unix, serving
from sidecar.http.probes import probe_routes
from sidecar.leases.holding import Holds
from sidecar.leases.routes import lease_routes
from sidecar.leases.service import LeaseService
from sidecar.once.routes import once_routes
from sidecar.once.service import OnceService
from sidecar.queues.emit import emit_part
from sidecar.queues.extensions import AckPart, DeliveryView
from sidecar.queues.models import SubscriptionSettings
from sidecar.queues.routes import queue_routes
from sidecar.queues.service import Queues
from sidecar.recovery.routes import recovery_routes
from sidecar.recovery.service import RecoveryService
from sidecar.runs.handoff import RunHandoff
from sidecar.runs.routes import run_routes
from sidecar.runs.service import RunService
from sidecar.settings import Settings, SettingsError
from sidecar.transports.callbacks import Callbacks
from sidecar.transports.routes import stream_routes
from sidecar.transports.watchdog import Watchdog

log = logging.getLogger(__name__)

# The tables of declarations in the settings, with the model that each entry must fit.
TABLES: dict[str, type[Model]] = {"budgets": BudgetSettings, "subscriptions": SubscriptionSettings}

_FEATURES = ("events", "audit", "budgets", "once", "queues", "leases", "artifacts", "runs", "recovery")
_LUA_FOLDERS = [Path(__file__).parent / feature / "lua" for feature in _FEATURES]
_LAST_CHORES_SECONDS = 1.0


class Daemon:
    def __init__(self, settings: Settings, more_lua: Iterable[Path] = ()) -> None:
        self.settings = settings
        self.address: Address | None = None
        self.kernel = kernel = _build_kernel(settings, [*_LUA_FOLDERS, *more_lua])

        self.publish_steps: list[PublishStep] = []
        self.ack_parts: list[AckPart] = []
        self.delivery_views: list[DeliveryView] = []

        events = EventService(kernel, self.publish_steps)
        self.ack_parts.append(emit_part(events, kernel.agent))
        self._audit = AuditService(kernel)
        kernel.timers.on("audit", self._audit.run_once)
        kernel.timers.on("audit_index", self._audit.indexer.run_once)
        kernel.ticker.on_tick(self._audit.reconcile)
        self._queues = Queues(kernel, self.ack_parts, self.delivery_views, settings.callback_hosts)
        self._callbacks = Callbacks(kernel, self._queues)
        self.publish_steps.append(self._queues.backlog_limit.check)
        self.recovery = RecoveryService(kernel, self._audit)
        leases, once, budgets = LeaseService(kernel), OnceService(kernel), BudgetService(kernel)
        runs, run_handoff = RunService(kernel, settings.run_retention, settings.watchdog_stale), RunHandoff(kernel)
        self.ack_parts += run_handoff.ack_parts
        self.publish_steps.append(run_handoff.stamp_clock)
        self.delivery_views.insert(0, run_handoff.add_inputs)
        kernel.timers.on("run", runs.advance)
        kernel.timers.on("requeue", runs.requeue)
        self._watchdog = Watchdog(kernel, self._queues, settings.watchdog_tick, settings.watchdog_stale)
        self._holds = Holds(kernel, leases)
        kernel.timers.on("lease", leases.on_timer)
        kernel.timers.on("once", once.on_timer)
        kernel.timers.on("budget", budgets.on_timer)

        artifacts = ArtifactService(kernel, settings.artifact_retention, settings.artifact_max_bytes)
        self.publish_steps.append(artifacts.handoff.publish_step)
        self.ack_parts.append(artifacts.handoff.ack_part)
        self.delivery_views.append(artifacts.handoff.delivery_view)  # last: it replaces the URIs that others add
        kernel.ticker.on_tick(artifacts.sweeper.reconcile)
        runs.link_artifacts = artifacts.links

        self._probes = probe_routes(self._why_not_started, self._why_not_ready)
        self._routes = [
            *self._probes,
            *event_routes(kernel, events),
            *queue_routes(self._queues),
            *stream_routes(kernel, self._queues),
            *lease_routes(kernel, leases, self._holds),
            *run_routes(runs),
            *artifact_routes(artifacts),
            *once_routes(once),
            *budget_routes(budgets),
            *audit_routes(self._audit),
            *recovery_routes(kernel, self.recovery),
        ]
        self._declarations = declarations = Declarations(kernel)
        declarations.add("budgets", settings.budgets, BudgetSettings, budgets.put)
        subscriptions = self._queues.subscriptions
        declarations.add(
            "subscriptions", settings.subscriptions, SubscriptionSettings, subscriptions.put, subscriptions.check
        )
        kernel.ticker.on_tick(declarations.reconcile)

    def _why_not_started(self) -> str | None:
        gate = self.kernel.gate
        # A namespace that awaits recovery counts as started: a restart would not help it.
        return gate.reason if not gate.reached else self._declarations.pending if gate.reason is None else None

    def _why_not_ready(self) -> str | None:
        return (
            "The sidecar is shutting down."
            if self.kernel.draining
            else self.kernel.gate.reason or self._declarations.pending
        )

    @asynccontextmanager
    async def running(self, ports_to_try: int = 1) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            # Bound before anything starts, so that a taken port is one clear error.
            sites = self._bind(stack, ports_to_try)
            await stack.enter_async_context(self.kernel.connected())
            self.kernel.start()
            self.kernel.background.loop(self._watchdog.run())
            stack.push_async_callback(self._finish)
            for app, listening in sites:
                await stack.enter_async_context(serving(app, listening))
            stack.callback(self._callbacks.stop)
            stack.callback(self._holds.stop)
            listen = f"http://{self.address}" if self.address else "off"
            log.info("started", extra={"version": __version__, "listen": listen, "socket": self.settings.socket})
            yield

    def _bind(self, stack: AsyncExitStack, ports_to_try: int) -> list[tuple[web.Application, socket.socket]]:
        settings = self.settings
        token = settings.api_token.get_secret_value() if settings.api_token else None
        sites = []
        if settings.listen:
            if not (token or is_loopback(settings.listen.host)):
                raise SettingsError(
                    f"SIDECAR_LISTEN: {settings.listen} is not loopback, so SIDECAR_API_TOKEN must be set"
                )
            listening = stack.enter_context(bind_tcp(settings.listen, "SIDECAR_LISTEN", ports_to_try))
            self.address = Address(*listening.getsockname()[:2])
            sites.append((build_app(self._routes, Guard(token)), listening))
        if settings.socket:
            listening = stack.enter_context(bind_unix(settings.socket, "SIDECAR_SOCKET"))
            sites.append((build_app(self._routes, Guard(token, any_host=True)), listening))
        if settings.ops_listen:
            listening = stack.enter_context(bind_tcp(settings.ops_listen, "SIDECAR_OPS_LISTEN"))
            sites.append((build_app(self._probes, None), listening))
        return sites

    async def drain(self) -> None:
        """Dispatch nothing new, and return once what was handed out is settled or the drain timeout has passed."""
        log.info("draining; a second signal stops at once", extra={"unsettled": len(self._queues.handouts)})
        self.kernel.begin_drain()
        with suppress(TimeoutError):
            # Even with no time to wait, there is time to say that an unsettled delivery costs no attempt.
            async with asyncio.timeout(max(self.settings.drain_timeout, 0.25)):
                await asyncio.sleep(0.05)  # for claims that are on their way back from Redis
                await self._queues.handouts.drain()

    async def _finish(self) -> None:
        """Spare the other sidecars what this one can still do itself."""
        await asyncio.sleep(0)
        await self.kernel.background.finish_errands(_LAST_CHORES_SECONDS)
        with suppress(TimeoutError, *OUTAGES):
            async with asyncio.timeout(_LAST_CHORES_SECONDS):
                await self._audit.run_once()
                await self.kernel.copies.flush()
        log.info("stopped")


def _build_kernel(settings: Settings, lua_folders: list[Path]) -> Kernel:
    if not (settings.agent and settings.nats_url and settings.redis_url):
        missing = [name for name in ("agent", "nats_url", "redis_url") if not getattr(settings, name)]
        names = " and ".join(f"SIDECAR_{name.upper()}" for name in missing)
        raise SettingsError(f"{names} must be set. To try the sidecar without servers of your own, run `sidecar dev`.")
    return Kernel(
        agent=settings.agent,
        namespace=settings.namespace,
        nats_urls=settings.nats_url.get_secret_value().split(","),
        redis_url=settings.redis_url.get_secret_value(),
        retention=Retention(
            settings.dedup_window,
            settings.log_retention,
            settings.audit_retention,
            settings.log_max_bytes,
            settings.audit_max_bytes,
        ),
        tick=settings.tick,
        lua_folders=lua_folders,
    )
