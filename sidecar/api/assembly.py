"""Builds a list of features on a kernel, and binds their operations to what they provide."""

import re
from collections.abc import Sequence
from pathlib import Path

from sidecar.api.feature import Feature, Parts
from sidecar.api.operation import Listener
from sidecar.api.pipeline import Endpoint
from sidecar.api.policy.enforcer import Enforcer
from sidecar.api.policy.rights import VIEW, Duty, Fixed, policy_model, rights_of
from sidecar.api.services import Services
from sidecar.core.declarations import Declarations
from sidecar.core.formats.models import Model
from sidecar.core.kernel import Kernel
from sidecar.core.redis.lua_library import OnFirstUse
from sidecar.core.settings import Settings


def tables_of(features: Sequence[Feature]) -> dict[str, type[Model]]:
    """The tables of the settings, with the model that each entry must fit."""
    tables = {name: model for feature in features for name, model in feature.tables.items()}
    return tables | {"policies": policy_model(right for feature in features for right in feature.rights)}


def lua_folders(features: Sequence[Feature], switched_on: Sequence[str]) -> list[Path]:
    """In the order in which hooks run. A subfolder that is not switched on, such as `traced`, costs Redis nothing."""
    folders = [feature.folder / "lua" / part for part in (".", *switched_on) for feature in features]
    return [Path(__file__).parent / "policy" / "lua", *filter(Path.is_dir, folders)]


def on_first_use(features: Sequence[Feature]) -> list[OnFirstUse]:
    return [OnFirstUse(it.name, it.folder / "lua", it.format) for it in features if it.format != 1]


def _check_declarations(features: Sequence[Feature]) -> None:
    """For slips that would otherwise show only under a policy, or as a route that is never reached."""
    rights = {it.need if isinstance(it, Duty) else it for feature in features for it in (VIEW, *feature.rights)}
    taken: set[str] = set()
    for operation in (it for feature in features for group in feature.operations for it in group):
        for mark in (operation.id, re.sub(r"{\w+}", "{}", operation.route)):
            if mark in taken:
                raise TypeError(f"{operation.id}: another operation is {mark} too")
            taken.add(mark)
        try:
            needs = (
                operation.needs.given(dict.fromkeys(operation.variables, ""))
                if isinstance(operation.needs, Fixed)
                else ()
            )
        except KeyError as variable:
            raise TypeError(f"{operation.id}: its right is for {variable}, which is not in its path") from None
        for need in needs:
            if rights.isdisjoint((need, need.right)):
                raise TypeError(f"{operation.id}: no feature has its right, {need.right.field}, under `rights`")


class Assembly:
    def __init__(self, features: Sequence[Feature], services: Services) -> None:
        """`services` has the kernel and the settings, and gains what the features provide."""
        kernel, settings = services[Kernel], services[Settings]
        _check_declarations(features)
        self.features = features
        self.services = services
        self._kernel = kernel
        self._settings = settings
        self._declarations = Declarations(kernel)
        kernel.ticker.on_tick(self._declarations.reconcile)
        rights = rights_of(kernel.agent, settings.table("policies"), tables_of(features)["policies"])
        services.add(self, self._declarations, Enforcer(kernel, rights))
        self.parts = [self._build(feature) for feature in features]
        for parts in self.parts:
            if parts.link:
                parts.link()
        self.endpoints = [
            Endpoint(operation, feature.name, services)
            for feature in features
            for group in feature.operations
            for operation in group
        ]

    def _build(self, feature: Feature) -> Parts:
        parts = self.services.call(feature.build)
        self.services.add(*parts.provides)
        for kind, handler in parts.timers.items():
            self._kernel.timers.on(kind, handler)
        for reconcile in parts.ticks:
            self._kernel.ticker.on_tick(reconcile)
        for table, applier in parts.declares.items():
            guarded = applier._replace(put=self._kernel.formats.guard(feature.name, applier.put))
            self._declarations.add(table, self._settings.table(table), feature.tables[table], guarded)
        return parts

    def served_on(self, listener: Listener) -> list[Endpoint]:
        return [endpoint for endpoint in self.endpoints if listener in endpoint.operation.listeners]
