"""One entry of the `policies` table. Whatever it does not list is refused."""

from collections.abc import Mapping

import msgspec

from sidecar.core.errors import SidecarError
from sidecar.core.formats.fields import Choice, Name, Pattern
from sidecar.core.formats.models import Model, convert
from sidecar.core.formats.names import shown
from sidecar.core.formats.patterns import Patterns
from sidecar.core.settings import SettingsError

# In place of a subscription, for a task that has none. Whoever may add any task may add such a one.
MANUAL = ""
_ANY_AGENT = "*"


class Duty(Choice):
    """An operator's routes."""

    ALL = "*"
    VIEW = "view"
    SUBSCRIPTIONS = "subscriptions"
    DEAD = "dead"
    LEASES = "leases"
    BUDGETS = "budgets"
    SPACES = "spaces"
    SCHEMAS = "schemas"
    RUNS = "runs"
    RECOVERY = "recovery"


class Policy(Model):
    publish: list[Pattern] = msgspec.field(default_factory=list)
    read: list[Pattern] = msgspec.field(default_factory=list)
    # Names. A last * stands for any rest.
    subscriptions: list[Name] = msgspec.field(default_factory=list)
    tasks: list[Name] = msgspec.field(default_factory=list)
    leases: list[Name] = msgspec.field(default_factory=list)
    once: list[Name] = msgspec.field(default_factory=list)
    budgets: list[Name] = msgspec.field(default_factory=list)
    spaces: list[Name] = msgspec.field(default_factory=list)
    read_spaces: list[Name] = msgspec.field(default_factory=list)
    providers: list[Name] = msgspec.field(default_factory=list)
    artifacts: bool = False
    operator: list[Duty] = msgspec.field(default_factory=list)


class Rights:
    def __init__(self, policy: Policy) -> None:
        self._policy = policy
        self._types = {"publish": Patterns(policy.publish), "read": Patterns(policy.read)}

    def has(self, right: str, name: str) -> bool:
        """`right` is a field of the policy."""
        policy = self._policy
        if right in self._types:
            return self._types[right].include(name)
        if right == "artifacts":
            return policy.artifacts
        if (right, name) == ("tasks", MANUAL):
            return bool(policy.tasks)
        listed = [*getattr(policy, right), *(policy.spaces if right == "read_spaces" else ())]
        return any(name.startswith(it[:-1]) if it.endswith("*") else name == it for it in listed)


def rights_of(agent: str, table: Mapping[str, object]) -> Rights | None:
    """None if there are no policies at all. Every entry is checked, since one file often serves a fleet."""
    policies = {}
    for name, values in table.items():
        try:
            policies[name] = convert(Policy, values)
        except SidecarError as error:
            raise SettingsError(f"SIDECAR_POLICIES: {shown(name)}: {error.detail}") from None
    if not policies:
        return None
    # A variable's name has no lower case.
    policy = policies.get(agent) or policies.get(agent.lower()) or policies.get(_ANY_AGENT)
    if policy is None:
        raise SettingsError(f"SIDECAR_POLICIES has none for the agent {shown(agent)}, and none for '{_ANY_AGENT}'")
    return Rights(policy)
