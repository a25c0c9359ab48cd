"""What runs need to know of `work/archive`."""

from abc import ABC, abstractmethod

from msgspec import Struct

from sidecar.work.runs.models import RunState


class Stub(Struct):
    """What Redis keeps of an archived run; see `stubs.lua`."""

    id: str
    created: int
    state: str
    last: int
    token: int


class RunArchive(ABC):
    @abstractmethod
    async def records(self, stubs: list[Stub]) -> list[RunState]:
        """Their summaries, without bringing the runs back."""
