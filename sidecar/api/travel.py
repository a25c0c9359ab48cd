"""`Sidecar-Region`: a call that is decided in another region."""

from abc import ABC, abstractmethod

from sidecar.api.call import Answer, Call
from sidecar.api.operation import Operation
from sidecar.api.params import REGION_HEADER
from sidecar.core.errors import InvalidRequest
from sidecar.core.formats.names import shown


class Travel(ABC):
    """The way to other regions, which a feature provides."""

    @abstractmethod
    async def is_home(self, region: str) -> bool:
        """Raises `InvalidRequest` for a region that is not known."""

    @abstractmethod
    async def forward(self, region: str, operation: Operation, call: Call, body: bytes) -> Answer:
        """Run the operation's pipeline there."""

    async def region_of(self, call: Call, terms: object) -> str | None:
        """The region that is to decide the call, unless that is this one."""
        if REGION_HEADER not in call.headers:
            return None
        # An empty header is refused too: an unset variable must not turn a world-wide lease into a local one.
        region, *others = {text.strip().lower() for text in call.headers.getall(REGION_HEADER)}
        if others or not region:
            raise InvalidRequest(f"The {REGION_HEADER} header must name one region.")
        if await self.is_home(region):
            return None
        if getattr(terms, "delivery", None):
            raise InvalidRequest(
                f"'delivery': a delivery is known only in its own region, so {shown(region)} cannot tie anything to "
                "it. Leave it out."
            )
        return region


def cannot_travel(operation: Operation) -> InvalidRequest:
    return InvalidRequest(
        f"{operation.route} does not take the {REGION_HEADER} header, which is for leases, once and budgets. "
        "It is always decided in this region."
    )
