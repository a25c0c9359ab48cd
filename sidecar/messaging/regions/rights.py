"""What each peer may do here: its `allow`, in the words of a policy. It never has a duty."""

from collections.abc import Mapping

from sidecar.api.assembly import Assembly, tables_of
from sidecar.api.policy.enforcer import Enforcer
from sidecar.api.policy.rights import Rights
from sidecar.core.errors import SidecarError
from sidecar.core.formats.models import Model, convert
from sidecar.core.formats.names import shown, unknown
from sidecar.core.kernel import Kernel
from sidecar.core.settings import Settings, SettingsError
from sidecar.messaging.regions.connections import Connections

Allowed = Mapping[str, list[str]]

_EVERYTHING: Allowed = {"publish": [">"]} | {
    it: ["*"] for it in ("tasks", "spaces", "leases", "once", "budgets", "tenants")
}


class PeerRights:
    def __init__(self, kernel: Kernel, settings: Settings, assembly: Assembly, connections: Connections) -> None:
        self._by_region: dict[str, Enforcer] = {}
        for name, peer in connections.settings.items():
            model = tables_of(assembly.features)["policies"]
            try:
                allowed = _usual(settings.table("policies"), model) if peer.allow is None else _checked(peer.allow)
                rights = Rights(convert(model, allowed))
            except SidecarError as error:
                raise SettingsError(f"SIDECAR_REGIONS: {shown(name)}: allow: {error.detail}") from None
            self._by_region[name] = Enforcer(kernel, rights, f"{connections.region} for the region {name}")

    def __getitem__(self, region: str) -> Enforcer:
        return self._by_region[region]


def _checked(allowed: Allowed) -> Allowed:
    for right in allowed:
        if right not in _EVERYTHING:
            raise SidecarError(unknown("right for a region", right, _EVERYTHING))
    return allowed


def _usual(policies: Mapping[str, object], model: type[Model]) -> Allowed:
    """Where agents have policies, a peer gets no right that none of them has."""
    known = [convert(model, values) for values in policies.values()]
    if not known:
        return _EVERYTHING
    allowed = {right: sorted({str(name) for it in known for name in getattr(it, right)}) for right in _EVERYTHING}
    # A policy that lists no tenants has them all.
    return allowed if all(getattr(it, "tenants", None) for it in known) else allowed | {"tenants": ["*"]}
