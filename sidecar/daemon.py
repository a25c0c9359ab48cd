"""The process: build the kernel and the features, listen, wait for the signal to stop, drain."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Sequence
from contextlib import AbstractAsyncContextManager, AsyncExitStack, asynccontextmanager, suppress
from functools import partial
from pathlib import Path

from aiohttp import web

from sidecar import __version__
from sidecar.api.assembly import Assembly, lua_folders, on_first_use
from sidecar.api.feature import Feature
from sidecar.api.http.app import build_app
from sidecar.api.http.guards import Guard
from sidecar.api.http.listeners import bind_tcp, bind_unix, serving
from sidecar.api.http.strangers import serving_strangers
from sidecar.api.http.tls import ReadTls, keep_current, public_tls
from sidecar.api.operation import Listener
from sidecar.api.policy.enforcer import Enforcer
from sidecar.api.services import Services
from sidecar.core import timing
from sidecar.core.credentials import Rotation, nats_login, redis_login, reveal
from sidecar.core.errors import OUTAGES
from sidecar.core.formats.hosts import Address, is_loopback
from sidecar.core.kernel import Kernel
from sidecar.core.nats.streams import Retention
from sidecar.core.settings import Settings, SettingsError
from sidecar.features import FEATURES
from sidecar.messaging.queues.service import Queues
from sidecar.ops.traces.switch import tracer_for
from sidecar.providers.provider import Providers
from sidecar.providers.webhooks.tls import ingress_tls

log = logging.getLogger(__name__)

_LAST_CHORES_SECONDS = 1.0


class Daemon:
    def __init__(self, settings: Settings, features: Sequence[Feature] = FEATURES) -> None:
        self.settings = settings
        self.address: Address | None = None
        self.ingress_address: Address | None = None
        self.public_address: Address | None = None
        self._tracer = tracer = tracer_for(settings)
        switched_on = [name for name, is_on in (("measuring", settings.metrics != "off"), ("traced", tracer)) if is_on]
        self.kernel = _build_kernel(settings, features, switched_on)
        self._rotation = Rotation(settings)
        self._rotation.add(self._renew_logins)
        self.services = Services()
        self.services.add(settings, self.kernel, self._rotation, tracer)
        self.assembly = Assembly(features, self.services)

    def _renew_logins(self, settings: Settings) -> None:
        self.kernel.renew_logins(nats_login(settings), redis_login(settings))

    @asynccontextmanager
    async def running(self, ports_to_try: int = 1) -> AsyncIterator[None]:
        async with AsyncExitStack() as stack:
            # Bound before anything starts, so that a taken port is one clear error.
            sites = self._bind(stack, ports_to_try)
            for_strangers = [self._bind_ingress(stack), self._bind_public(stack)]
            if self._tracer:  # first, so that it is the last to stop
                await stack.enter_async_context(self._tracer.exporter.running())
            await stack.enter_async_context(self.kernel.connected())
            self.kernel.start()
            for loop in (self._rotation.run, *(loop for parts in self.assembly.parts for loop in parts.loops)):
                self.kernel.background.loop(loop())
            stack.push_async_callback(self._finish)
            for app, listening in sites:
                await stack.enter_async_context(serving(app, listening))
            for site in filter(None, for_strangers):
                await stack.enter_async_context(site)
            for parts in self.assembly.parts:
                if parts.stop:
                    stack.callback(parts.stop)
            listen = f"http://{self.address}" if self.address else "off"
            log.info("started", extra={"version": __version__, "listen": listen, "socket": self.settings.socket})
            yield

    def _bind(self, stack: AsyncExitStack, ports_to_try: int) -> list[tuple[web.Application, socket.socket]]:
        settings = self.settings
        sites = []
        if settings.listen:
            require_token_beyond_loopback(settings)
            listening = stack.enter_context(bind_tcp(settings.listen, "SIDECAR_LISTEN", ports_to_try))
            self.address = Address(*listening.getsockname()[:2])
            sites.append((self._api(any_host=False), listening))
        if settings.socket:
            listening = stack.enter_context(bind_unix(settings.socket, "SIDECAR_SOCKET"))
            sites.append((self._api(any_host=True), listening))
        if settings.ops_listen:
            listening = stack.enter_context(bind_tcp(settings.ops_listen, "SIDECAR_OPS_LISTEN"))
            sites.append((self._app(Listener.OPS), listening))
        return sites

    def _api(self, any_host: bool) -> web.Application:
        guard = Guard(reveal(self.settings.api_token), any_host)
        self._rotation.add(lambda settings: guard.set_token(reveal(settings.api_token)))
        return self._app(Listener.API, guard)

    def _app(self, listener: Listener, guard: Guard | None = None) -> web.Application:
        return build_app(self.assembly.served_on(listener), self.services[Enforcer], guard)

    def _bind_ingress(self, stack: AsyncExitStack) -> AbstractAsyncContextManager[None] | None:
        settings = self.settings
        if not settings.ingress_listen:
            return None
        files = (settings.ingress_tls_cert, settings.ingress_tls_key, settings.ingress_client_ca)
        tls = self._rotating_tls(partial(ingress_tls, providers=self.services[Providers]), *files)
        listening = stack.enter_context(bind_tcp(settings.ingress_listen, "SIDECAR_INGRESS_LISTEN"))
        self.ingress_address = Address(*listening.getsockname()[:2])
        return serving_strangers(self._app(Listener.INGRESS), listening, tls)

    def _bind_public(self, stack: AsyncExitStack) -> AbstractAsyncContextManager[None] | None:
        settings = self.settings
        if not settings.public_listen:
            return None
        from sidecar.api.http.public import serving_the_public  # most sidecars never need it

        tls = self._rotating_tls(public_tls, settings.public_tls_cert, settings.public_tls_key)
        listening = stack.enter_context(bind_tcp(settings.public_listen, "SIDECAR_PUBLIC_LISTEN"))
        self.public_address = Address(*listening.getsockname()[:2])
        endpoints = self.assembly.served_on(Listener.PUBLIC)
        return serving_the_public(endpoints, self.services[Enforcer], settings, listening, tls)

    def _rotating_tls(self, read: ReadTls, *files: Path | None) -> ssl.SSLContext | None:
        if tls := read(self.settings):
            self._rotation.add(keep_current(tls, read), files)
        return tls

    async def drain(self) -> None:
        """Dispatch nothing new, and return once what was handed out is settled or the drain timeout has passed."""
        unsettled = len(self.services[Queues].handouts)
        log.info("draining; a second signal stops at once", extra={"unsettled": unsettled})
        self.kernel.begin_drain()
        with suppress(TimeoutError):
            # Even with no time to wait, there is time to say that an unsettled delivery costs no attempt.
            async with asyncio.timeout(max(self.settings.drain_timeout, 0.25)):
                await asyncio.sleep(0.05)  # for claims that are on their way back from Redis
                for parts in self.assembly.parts:
                    if parts.drain:
                        await parts.drain()

    async def _finish(self) -> None:
        """Spare the other sidecars what this one can still do itself."""
        await asyncio.sleep(0)
        await self.kernel.background.finish_errands(_LAST_CHORES_SECONDS)
        with suppress(TimeoutError, *OUTAGES):
            async with asyncio.timeout(timing.LAST_WRITES_SECONDS):
                for parts in self.assembly.parts:
                    if parts.finish:
                        await parts.finish()
                await self.kernel.copies.flush()
        log.info("stopped")


def require_token_beyond_loopback(settings: Settings) -> None:
    if settings.listen and not (settings.api_token or is_loopback(settings.listen.host)):
        raise SettingsError(f"SIDECAR_LISTEN: {settings.listen} is not loopback, so SIDECAR_API_TOKEN must be set")


def _build_kernel(settings: Settings, features: Sequence[Feature], switched_on: list[str]) -> Kernel:
    required = ("agent", "nats_url") if settings.is_ingress_only else ("agent", "nats_url", "redis_url")
    missing = [name for name in required if not getattr(settings, name)]
    if missing or not settings.agent:
        names = " and ".join(f"SIDECAR_{name.upper()}" for name in missing)
        raise SettingsError(f"{names} must be set. To try the sidecar without servers of your own, run `sidecar dev`.")
    return Kernel(
        agent=settings.agent,
        namespace=settings.namespace,
        nats=nats_login(settings),
        redis=redis_login(settings),
        retention=Retention(
            settings.dedup_window,
            settings.log_retention,
            settings.audit_retention,
            settings.log_max_bytes,
            settings.audit_max_bytes,
            settings.nats_replicas,
            settings.artifact_max_bytes,
            settings.journal_max_bytes,
            settings.blob_max_bytes,
            settings.archive_max_bytes,
            settings.output_max_bytes,
            settings.output_retention,
        ),
        durability=settings.durability,
        min_replicas=settings.redis_min_replicas,
        tick=settings.tick,
        lua_folders=lua_folders(features, switched_on),
        on_first_use=on_first_use(features),
    )
