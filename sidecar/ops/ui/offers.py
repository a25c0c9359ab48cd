"""What the policy would refuse, told beforehand, so that the dashboard offers no button in vain."""

from collections.abc import Iterable

from sidecar.api.operation import Operation
from sidecar.api.policy.enforcer import Enforcer
from sidecar.api.policy.rights import ANY_NAME, VIEW, Fixed
from sidecar.core.formats.fields import Name


def restrictions(operations: Iterable[Operation], caller: Enforcer) -> dict[str, object]:
    """`refused` has the operations that no call gets past. `limited` has, for each variable in an operation's path,
    the names that are allowed, or None for any. A right that depends on a call's body is in neither.
    """
    refused: list[str] = []
    limited: dict[str, list[list[str] | None]] = {}
    for operation in operations if caller.has_policy else ():
        if not isinstance(operation.needs, Fixed) or (operation.viewers and caller.may(VIEW.need)):
            continue
        # No name has a control character, so these marks show which variable a right is for.
        marks = {it: f"\0{it}" for it in sorted(operation.variables, key=lambda it: operation.path.index(f"{{{it}}}"))}
        needs = list(operation.needs.given(marks))
        if not all(caller.may(it.right(ANY_NAME) if it.name in marks.values() else it) for it in needs):
            refused.append(operation.id)
            continue
        names = {it.name: caller.listed(it.right) for it in needs if it.right.lists is Name}
        if not names.keys().isdisjoint(marks.values()):
            limited[operation.id] = [names.get(mark) for mark in marks.values()]
    return {"refused": refused, "limited": limited}
