"""Rights, and what an entry of the `policies` table makes of them. Whatever it does not list is refused."""

from collections.abc import Awaitable, Callable, Iterable, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple, cast

import msgspec

from sidecar.core.errors import SettingsError, SidecarError
from sidecar.core.formats.fields import Choice, Name, Pattern
from sidecar.core.formats.models import Model, convert
from sidecar.core.formats.names import shown
from sidecar.core.formats.patterns import Patterns

# In place of a name: a right that lists anything at all allows it.
ANY_NAME = ""
_ANY_AGENT = "*"


@dataclass(frozen=True)
class Right:
    """A field of the policy."""

    field: str
    # Names, in which a last * stands for any rest; patterns of types; or just true.
    lists: type[Name | Pattern | bool] = Name
    implied_by: "Right | None" = None
    allows: str = ""  # for the manual

    def __call__(self, name: str) -> "Need":
        return Need(self, name)

    def of(self, variable: str) -> "Fixed":
        """This right for the name in a variable of the path."""
        return Fixed(lambda variables: [self(variables[variable])])

    def to(self, action: str) -> "Fixed":
        """For a right that is true or false. A refusal names the action."""
        return Fixed(lambda _: [self(action)])


class Need(NamedTuple):
    right: Right
    name: str


class Fixed:
    """Needs that the path alone settles."""

    def __init__(self, given: Callable[[Mapping[str, str]], Iterable[Need]]) -> None:
        self.given = given


class Duty(Fixed):
    """A word in the policy's `operator`."""

    def __init__(self, word: str, allows: str = "") -> None:
        super().__init__(lambda _: [self.need])
        self.allows = allows
        self.need = Right("operator")(word)


# What an operation needs. A function may ask for the handler's arguments by name, and for services by type.
Needs = Fixed | Callable[..., Iterable[Need] | Awaitable[Iterable[Need]]]

# Any agent, whatever its policy. It still needs the API token.
ANYONE = Fixed(lambda _: ())
# Not even the token.
PUBLIC = Fixed(lambda _: ())
VIEW = Duty("view", allows="Every GET that takes no work and no lease, and so the dashboard")
TENANTS = Right("tenants", allows="Showing those, and naming no others. Without it, any may be named.")


def policy_model(rights: Iterable[Right | Duty]) -> type[Model]:
    fields: list[tuple[str, Any, Any]] = []
    duties = ["*", VIEW.need.name]
    for right in rights:
        if isinstance(right, Duty):
            duties.append(right.need.name)
        else:
            fields.append(_field(right.field, right.lists))
    fields.append(_field("operator", cast(Any, Choice)("Duty", {word: word for word in duties})))
    return cast("type[Model]", msgspec.defstruct("Policy", fields, bases=(Model,), kw_only=True))


def _field(name: str, kind: Any) -> tuple[str, Any, Any]:
    return (name, bool, False) if kind is bool else (name, list[kind], msgspec.field(default_factory=list))


class Rights:
    def __init__(self, policy: Model) -> None:
        self._policy = policy
        self._patterns: dict[str, Patterns] = {}

    def listed(self, right: Right) -> list[str]:
        """For a right that lists names: those, as the policy has them."""
        return [*getattr(self._policy, right.field), *(self.listed(right.implied_by) if right.implied_by else ())]

    def has(self, right: Right, name: str) -> bool:
        listed = getattr(self._policy, right.field)
        if right.implied_by and self.has(right.implied_by, name):
            return True
        if right.lists is bool or name == ANY_NAME:
            return bool(listed)
        if right.lists is Pattern:
            if right.field not in self._patterns:
                self._patterns[right.field] = Patterns(listed)
            return self._patterns[right.field].include(name)
        return any(name.startswith(it[:-1]) if it.endswith("*") else name == it for it in listed)


def rights_of(agent: str, table: Mapping[str, object], model: type[Model]) -> Rights | None:
    """None if there are no policies at all. Every entry is checked, since one file often serves a fleet."""
    policies = {}
    for name, values in table.items():
        try:
            policies[name] = convert(model, values)
        except SidecarError as error:
            raise SettingsError(f"SIDECAR_POLICIES: {shown(name)}: {error.detail}") from None
    if not policies:
        return None
    # A variable's name has no lower case.
    policy = policies.get(agent) or policies.get(agent.lower()) or policies.get(_ANY_AGENT)
    if policy is None:
        raise SettingsError(f"SIDECAR_POLICIES has none for the agent {shown(agent)}, and none for '{_ANY_AGENT}'")
    return Rights(policy)
