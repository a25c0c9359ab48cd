"""Defining and showing tenants."""

from sidecar.core.errors import NotFound
from sidecar.core.formats.models import encode
from sidecar.core.formats.names import shown
from sidecar.core.kernel import Kernel
from sidecar.core.log.definitions import page_of_names
from sidecar.core.redis.script_protocol import Page, Script
from sidecar.messaging.queues.models import TENANTS_FEATURE
from sidecar.work.tenants.models import Load, Tenant, TenantSettings
from sidecar.work.usage.models import SPENDING

_KIND = "tenant"
_PUT = Script("put_tenant", str)
_SHOW = Script("show_tenants", Page[Tenant])
_LOADS = Script("tenant_loads", Page[Load])


class TenantService:
    def __init__(self, kernel: Kernel) -> None:
        self._kernel = kernel
        self._scripts = kernel.scripts

    async def put(
        self, name: str, settings: TenantSettings, receipt: str | None = None, only_if_absent: bool = False
    ) -> bool:
        """True if it had no settings of its own before."""
        await self._kernel.formats.require(TENANTS_FEATURE)
        if settings.max_cost:
            await self._kernel.formats.require(SPENDING)
        await self._kernel.gate.require_open()
        args = {"name": name, "settings": encode(settings).decode(), "only_if_absent": only_if_absent}
        outcome = await self._scripts.call(_PUT, args, receipt)
        if outcome != "kept":
            await self._kernel.copies.copy_now(_KIND, name)
        return outcome == "created"

    async def delete(self, name: str, receipt: str | None) -> None:
        if not await self._kernel.formats.has_been_used(TENANTS_FEATURE):
            raise NotFound(f"The tenant {shown(name)} has no settings of its own.")
        await self._scripts.call(_PUT, {"name": name}, receipt)
        await self._kernel.copies.copy_now(_KIND, name)

    async def show(self, name: str) -> Tenant:
        if not await self._kernel.formats.has_been_used(TENANTS_FEATURE):
            return Tenant(name)
        return (await self._described([name], await self._scripts.collect(_LOADS, {"name": name})))[0]

    async def page(self, after: str, limit: int) -> tuple[list[Tenant], str | None]:
        """Those with settings, work or spending, in order of name, and the name to go on after."""
        if not await self._kernel.formats.has_been_used(TENANTS_FEATURE):
            return [], None
        defined, _ = await page_of_names(self._scripts, _KIND, after, limit + 1)
        loads = await self._scripts.collect(_LOADS, {"after": after, "limit": limit + 1})
        names = sorted({*defined, *(load.tenant for load in loads)})
        return await self._described(names[:limit], loads), names[limit - 1] if len(names) > limit else None

    async def _described(self, names: list[str], loads: list[Load]) -> list[Tenant]:
        tenants = {it.name: it for it in await self._scripts.collect(_SHOW, {"names": names})}
        for load in loads:
            if tenant := tenants.get(load.tenant):
                tenant.backlog += load.backlog
                tenant.in_flight += load.in_flight
        return list(tenants.values())
