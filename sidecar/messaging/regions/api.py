"""/v1/regions"""

from typing import Annotated

import msgspec

from sidecar.api.openapi.shapes import about, maybe, named, record, unset
from sidecar.api.openapi.values import TEXT
from sidecar.api.operation import Operations, Requires, Tag, ok
from sidecar.api.params import a_name
from sidecar.api.policy.rights import VIEW, Duty
from sidecar.core.errors import NotFound
from sidecar.messaging.regions.service import RegionService

RETIRING = Duty("regions", "Retiring a region, and taking one back")

Name = Annotated[str, a_name("The other region.", "sin")]

_REGION = named(
    "Region",
    record(
        name="sin",
        connected=about(True, "Whether it takes what this region sends."),
        lag=about(0.08, "Seconds for which the oldest pending message has waited."),
        pending=about(3, "Events and other messages that it has not confirmed."),
        held_bytes=about(2048, "What those take."),
        max_bytes=about(1_073_741_824, "From this much on, writes that would travel there get a 507."),
        problem=about(unset(TEXT), "Why it is not connected."),
        clock_offset=about(maybe(0.004), "Seconds by which its Redis's clock is ahead of this region's."),
        round_trip=about(maybe(0.15), "Seconds."),
        refused=about(0, "How many of its messages this region has refused."),
        last_refusal=about(unset(TEXT), "Why the last one was."),
        warnings=about(
            ["The space plans is global in fra but not in sin, so the two do not share it."],
            "The first 20 spaces that are global on one side only.",
        ),
        retired=False,
    ),
)

operations = Operations(
    Tag("regions", "The other regions, and the links to them."), gate=Requires.BOTH, before_use=True
)


@operations(
    "GET /v1/regions",
    "listRegions",
    ok(record(region=about(maybe("fra"), "This region's name."), regions=[_REGION])),
    needs=VIEW,
)
async def list_regions(service: RegionService) -> object:
    """Show each other region, and what waits to go there."""
    return msgspec.to_builtins(await service.list())


@operations(
    "POST /v1/regions/{name}/retire", "retireRegion", ok(_REGION), needs=RETIRING, takes_key=False, errors=[NotFound]
)
async def retire(service: RegionService, name: Name) -> object:
    """Give a region up for good.

    What is held for it is dropped, and nothing more is taken from it.
    It stays retired even if settings still name it. Do this in each region that remains.
    """
    return msgspec.to_builtins(await service.set_retired(name.lower(), True))


@operations(
    "POST /v1/regions/{name}/readmit", "readmitRegion", ok(_REGION), needs=RETIRING, takes_key=False, errors=[NotFound]
)
async def readmit(service: RegionService, name: Name) -> object:
    """Take a retired region back, as one that joins anew."""
    return msgspec.to_builtins(await service.set_retired(name.lower(), False))
