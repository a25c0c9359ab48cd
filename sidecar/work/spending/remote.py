"""What a remote task's region and its home tell each other about money."""

from typing import Annotated

import msgspec
from msgspec import Meta, Struct

from sidecar.messaging.regions.procedures import Procedure
from sidecar.work.spending.models import CapNotice, RemoteOwner
from sidecar.work.usage.models import Usage

# Nobody renews a reservation at home. One that no message has ended by then is charged as estimated, until one does.
HOLD_MS = 10 * 60 * 1000


class Refusal(Struct):
    detail: str
    fields: dict[str, object]
    notice: CapNotice | None = None


class HomeReservation(Struct):
    id: str
    owner: RemoteOwner
    provider: str
    model: str
    estimate: Annotated[int, Meta(ge=0)]
    wait: float


class HomeAnswer(Struct):
    refusal: Refusal | None = None


class RemoteBill(Struct):
    """The message `task_usage`."""

    owner: RemoteOwner
    provider: str = ""
    id: str | None = None  # of the reservation that it ends
    usage: Usage | None = None
    is_reported: bool = False  # by an agent, so that no reservation came first


RESERVE = Procedure("reserve_cost", HomeReservation, HomeAnswer)
TELL_CAP = Procedure("tell_cap", CapNotice, bool)


def as_from(region: str, owner: RemoteOwner) -> RemoteOwner:
    return msgspec.structs.replace(owner, region=region)


def id_from(region: str, reservation: str) -> str:
    """So that no peer can end another's reservation."""
    return f"{reservation}@{region}"
