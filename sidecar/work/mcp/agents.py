"""The subscriptions that one caller may give work to."""

from contextlib import suppress

from sidecar.api.policy.enforcer import Enforcer
from sidecar.api.services import Services
from sidecar.core.errors import OUTAGES, NotFound
from sidecar.core.formats.names import advice, shown
from sidecar.core.formats.patterns import SYSTEM_PREFIX
from sidecar.core.kernel import Kernel
from sidecar.messaging.queues.models import Subscription
from sidecar.messaging.queues.subscriptions import SubscriptionService
from sidecar.work.runs.models import TASKS


class Agents:
    def __init__(self, services: Services, caller: Enforcer) -> None:
        self._gate = services[Kernel].gate
        self._definitions = services[SubscriptionService].definitions
        self._caller = caller

    async def described(self) -> list[Subscription]:
        """In order of name. During an outage, as they were last known: a client may ask only once, as it starts."""
        with suppress(*(OUTAGES if self._definitions.version is not None else ())):
            await self._reload()
        found = (it for it in self._definitions.by_name.values() if "description" in it.settings)
        return sorted((it for it in found if self._caller.may(TASKS(it.name))), key=lambda it: it.name)

    async def find(self, name: str) -> Subscription | None:
        """The right is checked first, so that a refusal does not tell whether it exists."""
        await self._caller.require([TASKS(name)])
        if self._definitions.is_behind or "description" not in getattr(self._known(name), "settings", ()):
            await self._reload()  # another sidecar may have just made or described it
        return self._known(name)

    async def require(self, name: str) -> Subscription:
        """A run may wait for a subscription that does not exist yet, but from a model such a name is a slip."""
        if agent := await self.find(name):
            return agent
        names = [it.name for it in await self.described()]
        raise NotFound(f"There is no agent {shown(name)}{advice(name, names) if names else ''}. See list_agents.")

    def _known(self, name: str) -> Subscription | None:
        return None if name.startswith(SYSTEM_PREFIX) else self._definitions.by_name.get(name)

    async def _reload(self) -> None:
        await self._gate.require_redis()
        await self._definitions.reload()
