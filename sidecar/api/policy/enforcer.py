"""Refuses what the policy does not allow, and records that."""

import logging
from collections.abc import Iterable

from sidecar.api.policy.rights import TENANTS, Need, Right, Rights
from sidecar.core.errors import OUTAGES, Forbidden, InvalidRequest
from sidecar.core.formats.names import shown
from sidecar.core.formats.tenants import TenantName
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Script

log = logging.getLogger(__name__)

_RECORD = Script("record_denial", bool, grows=True)
_RECORDED_CHARACTERS = 256
_NO_TENANT = "(no tenant)"


class Enforcer:
    """One agent, and what it may do."""

    def __init__(self, kernel: Kernel, rights: Rights | None, who: str | None = None) -> None:
        # Without a policy everything is allowed, and callers need not work out what they need.
        self.has_policy = rights is not None
        self._kernel = kernel
        self._rights = rights
        self._who = who or shown(kernel.agent)
        # A policy that lists no tenants leaves its agent free, as it was before tenants had a meaning.
        self._tenants = rights.listed(TENANTS) if rights else []

    @property
    def is_bound(self) -> bool:
        """Whether it may name only some tenants."""
        return bool(self._tenants) and "*" not in self._tenants

    def may(self, need: Need) -> bool:
        return self._rights is None or self._rights.has(*need)

    def listed(self, right: Right) -> list[str]:
        return ["*"] if self._rights is None else self._rights.listed(right)

    async def require(self, needs: Iterable[Need]) -> None:
        for need in dict.fromkeys(needs):
            if not self.may(need):
                raise await self._denial(need.right.field, str(need.name))

    async def tenant_for(self, named: str | None, inherited: str | None = None) -> TenantName | None:
        """The tenant of something new, for which the caller has `named` one, and whose cause has `inherited`."""
        if inherited:
            if named not in (None, inherited):
                raise InvalidRequest(f"'tenant': this is part of the work of {shown(inherited)}, and not another's.")
            return TenantName(inherited)
        if self.is_bound:
            if named is None and len(self._tenants) == 1 and not self._tenants[0].endswith("*"):
                return TenantName(self._tenants[0])
            if named is None:
                raise await self._denial(TENANTS.field, _NO_TENANT)
            await self.require([TENANTS(named)])
        return TenantName(named) if named else None

    async def _denial(self, right: str, name: str) -> Forbidden:
        facts = {"right": right, "resource": name[:_RECORDED_CHARACTERS]}
        try:
            await self._kernel.scripts.call(_RECORD, facts)
        except OUTAGES:
            log.warning("a call was forbidden while that could not be audited", extra=facts)
        return Forbidden(f"The policy of {self._who} does not allow {shown(name)} under '{right}'.", right=right)
