"""Forwarding calls to providers."""

import asyncio
import logging
from collections.abc import Callable
from dataclasses import asdict

from aiohttp import web

from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.errors import Draining, Forbidden
from sidecar.core.formats.names import shown
from sidecar.core.kernel import Kernel
from sidecar.core.tracing.tracer import Tracer
from sidecar.messaging.budgets.service import BudgetService
from sidecar.providers.provider import Providers
from sidecar.providers.proxy.call import Call
from sidecar.providers.proxy.delivery import Deliveries, UnderDelivery
from sidecar.providers.proxy.facilities import Facilities
from sidecar.providers.proxy.metering import RecentUsage
from sidecar.providers.proxy.models import CallRecord
from sidecar.providers.proxy.options import Under
from sidecar.providers.proxy.recorded_call import RecordedCall
from sidecar.providers.proxy.registering import Registrar
from sidecar.providers.proxy.saying import CallOutput
from sidecar.providers.proxy.spans import CallSpans
from sidecar.providers.proxy.target import find_target
from sidecar.providers.proxy.upstream import open_session
from sidecar.work.jobs.service import JobService
from sidecar.work.output.service import OutputService
from sidecar.work.spending.service import SpendingService

log = logging.getLogger(__name__)


class ProxyService:
    def __init__(
        self,
        kernel: Kernel,
        providers: Providers,
        budgets: BudgetService,
        spending: SpendingService,
        enforcer: Enforcer,
        jobs: JobService,
        deliveries: Deliveries,
        output: OutputService,
        tracer: Tracer | None,
    ) -> None:
        self.on_call: list[Callable[[CallRecord], None]] = [_log_call, self._measure]
        if tracer:
            self.on_call.append(CallSpans(providers, tracer).note)
        self._meter = kernel.meter
        self._now = kernel.now
        self._under_way = 0
        self._all_ended = asyncio.Event()
        self._background = kernel.background
        self._providers = providers
        self._budgets = budgets
        self._spending = spending
        self._enforcer = enforcer
        self._deliveries = deliveries
        self._output = output
        self._registrar = Registrar(kernel, jobs)
        self._facilities: Facilities | None = None

    async def run(self) -> None:
        """Own the connections to the providers, until cancelled."""
        if not self._providers.by_name:
            return
        async with open_session() as session:
            self._facilities = Facilities(
                session,
                self._background,
                self._budgets,
                self._spending,
                self._enforcer,
                self._registrar,
                RecentUsage(),
                self._report,
                self._now,
            )
            try:
                await asyncio.Event().wait()
            finally:
                self._facilities = None

    async def forward(
        self, name: str, path: str, request: web.Request, is_token: Callable[[str], bool], under: Under | None
    ) -> web.StreamResponse:
        """`is_token` recognises the sidecar's API token, which must stay here."""
        provider = self._providers.named(name)
        if self._facilities is None:
            raise Draining
        target = find_target(provider, request.method, path, request.rel_url.raw_query_string, is_token)
        if under:
            delivery = UnderDelivery(self._deliveries, under.delivery, under.step)
            output = CallOutput(self._output, under.delivery) if under.has_output else None
            call: Call = RecordedCall(self._facilities, provider, target, request, path, delivery, output)
        elif provider.settings.require_delivery:
            raise Forbidden(
                f"The provider {shown(name)} has 'require_delivery', and this call names none. "
                "Send it to /v1/deliveries/{id}/proxy/..., or with the header Sidecar-Delivery."
            )
        else:
            call = Call(self._facilities, provider, target, request)
        self._under_way += 1
        try:
            return await call.serve(is_token)
        finally:
            self._under_way -= 1
            if not self._under_way:
                self._all_ended.set()

    async def drain(self) -> None:
        while self._under_way:
            self._all_ended.clear()
            await self._all_ended.wait()

    def _measure(self, record: CallRecord) -> None:
        if record.is_replayed:  # its time says nothing of the provider
            self._meter.count("proxy_replays", record.provider)
            return
        status = f"{record.status // 100}xx" if record.status else "none"
        self._meter.observe("proxy_call_seconds", record.ended_after, record.provider, status)
        if usage := record.usage:
            for direction, tokens in (("input", usage.input), ("output", usage.output)):
                self._meter.count("proxy_tokens", record.provider, direction, amount=tokens or 0)

    def _report(self, record: CallRecord) -> None:
        for callback in self.on_call:
            try:
                callback(record)
            except Exception:
                log.exception("reporting a proxied call failed")  # the caller is still owed its reply


def _log_call(record: CallRecord) -> None:
    if log.isEnabledFor(logging.DEBUG):
        log.debug("proxied a call", extra=asdict(record))
