"""Taking webhooks in. It needs NATS alone."""

from collections.abc import Iterator
from contextlib import contextmanager

from sidecar.core.errors import NotFound, SidecarError, StorageFull
from sidecar.core.formats.names import shown
from sidecar.core.kernel import Kernel
from sidecar.core.settings import SettingsError
from sidecar.providers.provider import Provider, Providers
from sidecar.providers.webhooks.models import as_event
from sidecar.providers.webhooks.senders import Sender, Webhook

# More than publishers get, and still room for the events that webhooks and acks turn into.
_SHARE_OF_THE_LOG = 0.93


class IngressService:
    def __init__(self, kernel: Kernel, providers: Providers) -> None:
        self._kernel = kernel
        self.trust(providers)

    def trust(self, providers: Providers) -> None:
        known: dict[str, tuple[Provider, Sender]] = {}
        for provider in providers:
            try:
                known[provider.name] = provider, Sender(provider.settings)
            except ValueError as error:
                raise SettingsError(f"SIDECAR_PROVIDERS: {shown(provider.name)}: {error}") from None
        self._known = known

    def sender(self, name: str) -> Sender:
        if name not in self._known:
            raise NotFound(f"There is no provider {shown(name)}.")  # a stranger is not told which there are
        return self._known[name][1]

    @contextmanager
    def counting(self, name: str) -> Iterator[None]:
        try:
            yield
        except SidecarError as refusal:
            self._kernel.meter.count("webhooks", name, refusal.code)
            raise
        self._kernel.meter.count("webhooks", name, "stored")

    async def accept(self, name: str, webhook: Webhook) -> tuple[str, bool]:
        """Its id in the log, and whether it was there already."""
        now = await self._kernel.clock.read()
        self.sender(name).check(webhook, now)
        kernel, event = self._kernel, as_event(self._known[name][0], webhook)
        await kernel.gate.require_log()
        entry = event.to_entry(kernel.agent, now)
        kernel.log.check_fits(entry)
        if await kernel.intake.shortage([entry], _SHARE_OF_THE_LOG):
            raise StorageFull("The log is full; raise SIDECAR_LOG_MAX_BYTES.")
        (appended,) = await kernel.intake.accept([entry])
        if appended.duplicate:
            kernel.meter.count("duplicates_suppressed", "webhook")
        return event.attributes["id"], appended.duplicate
