"""What one region can ask of another and wait for. `calls/` carries it."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from types import UnionType
from typing import Any, Generic, NamedTuple, TypeVar

import msgspec

from sidecar.api.call import Undo
from sidecar.api.policy.enforcer import Enforcer
from sidecar.core.errors import BackendUnavailable
from sidecar.core.formats.documents import MALFORMED

A = TypeVar("A")
R = TypeVar("R")


@dataclass(frozen=True)
class Procedure(Generic[A, R]):
    name: str
    arguments: type[A]
    result: type[R] | UnionType


# The time on the region's Redis. It needs no right.
CLOCK = Procedure("clock", type(None), float)


def read_answer(region: str, answer: bytes | msgspec.Raw, kind: type[R] | UnionType) -> R:
    try:
        return msgspec.msgpack.decode(answer, type=kind)
    except MALFORMED as error:
        raise BackendUnavailable(f"The answer of the region {region} cannot be read: {error}.") from None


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
