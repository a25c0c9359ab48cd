"""Refuses what the policy does not allow, and records that."""

import logging
from collections.abc import Iterable

from sidecar.api.policy.rights import Need, Right, Rights
from sidecar.core.errors import OUTAGES, Forbidden
from sidecar.core.formats.names import shown
from sidecar.core.kernel import Kernel
from sidecar.core.redis.script_protocol import Script

log = logging.getLogger(__name__)

_RECORD = Script("record_denial", bool, grows=True)
_RECORDED_CHARACTERS = 256


class Enforcer:
    """One agent, and what it may do."""

    def __init__(self, kernel: Kernel, rights: Rights | None) -> None:
        # Without a policy everything is allowed, and callers need not work out what they need.
        self.has_policy = rights is not None
        self._kernel = kernel
        self._rights = rights

    def may(self, need: Need) -> bool:
        return self._rights is None or self._rights.has(*need)

    def listed(self, right: Right) -> list[str]:
        return ["*"] if self._rights is None else self._rights.listed(right)

    async def require(self, needs: Iterable[Need]) -> None:
        for need in dict.fromkeys(needs):
            if not self.may(need):
                raise await self._denial(need.right.field, str(need.name))

    async def _denial(self, right: str, name: str) -> Forbidden:
        facts = {"right": right, "resource": name[:_RECORDED_CHARACTERS]}
        try:
            await self._kernel.scripts.call(_RECORD, facts)
        except OUTAGES:
            log.warning("a call was forbidden while that could not be audited", extra=facts)
        agent = shown(self._kernel.agent)
        return Forbidden(f"The policy of {agent} does not allow {shown(name)} under '{right}'.", right=right)
