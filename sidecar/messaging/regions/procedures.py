"""What one region can ask of another and wait for. `calls/` carries it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from types import UnionType
from typing import Any, Generic, NamedTuple, TypeVar

from sidecar.api.call import Undo
from sidecar.api.policy.enforcer import Enforcer

A = TypeVar("A")
R = TypeVar("R")


@dataclass(frozen=True)
class Procedure(Generic[A, R]):
    name: str
    arguments: type[A]
    result: type[R] | UnionType


# The time on the region's Redis. It needs no right.
CLOCK = Procedure("clock", type(None), float)


class Caller(NamedTuple):
    region: str
    agent: str  # such as writer@sin
    enforcer: Enforcer  # with the region's rights


@dataclass(frozen=True)
class Granted:
    """A handler's result that is to be undone if its caller never gets it."""

    result: object
    undo: Undo | None


@dataclass(frozen=True)
class Served:
    """An extension. The handler checks the caller's rights. It is cancelled if the caller goes or is cut off."""

    procedure: Procedure[Any, Any]
    handler: Callable[[Caller, Any], Awaitable[object]]
