"""/v1/erasures"""

from collections.abc import Iterator
from typing import Annotated

from sidecar.api.call import Answer, Call, json_answer
from sidecar.api.openapi.shapes import about, maybe, named, record, unset, word
from sidecar.api.openapi.values import TEXT, TIME
from sidecar.api.operation import Operations, Reply, Requires, Tag, ok
from sidecar.api.params import a_name, a_wait
from sidecar.api.policy.enforcer import Enforcer
from sidecar.api.policy.rights import TENANTS, Duty, Need
from sidecar.core.errors import NotFound, UpgradePending
from sidecar.ops.erasure.models import COUNTS, PHASES, ErasureRequest, TooManyErasures
from sidecar.ops.erasure.service import ErasureService
from sidecar.work.state.models import SPACES

ERASING = Duty("erasures", allows="Beginning and following them")

_ID = "5f0c9a7be1d24c3f8a6b0e9d7c214f55"
_ERASURE = named(
    "Erasure",
    record(
        id=_ID,
        state=word("running", "done"),
        phase=about(word(*PHASES), "How far it has got, in this order."),
        run=unset(TEXT),
        tenant=maybe("acme"),
        spaces=["acme-notes"],
        agent="operator",
        origin=about(unset(TEXT), "The region that asked for it. Only what came from there is covered."),
        regions_pending=about(
            ["sin"], "The other regions that have yet to erase their copies. It runs until they have."
        ),
        created_at=TIME,
        ended_at=unset(TIME),
        counts=about(record(**dict.fromkeys(COUNTS, 0)), "What it has removed so far."),
    ),
)

operations = Operations(
    Tag("erasures", "Removes a run's or a tenant's data from Redis and from every stream."),
    gate=Requires.BOTH,
    before_use=True,
)


def _to_erase(enforcer: Enforcer, body: ErasureRequest) -> Iterator[Need]:
    yield ERASING.need
    yield from map(SPACES, body.spaces)
    if enforcer.is_bound:
        yield TENANTS(body.tenant or "(any)")


@operations(
    "POST /v1/erasures",
    "beginErasure",
    {202: Reply("It has begun.", _ERASURE)},
    needs=_to_erase,
    gate=Requires.AFTER_CHECKS,
    example={"tenant": "acme", "spaces": ["acme-notes"]},
    errors=[TooManyErasures, UpgradePending],
)
async def begin(service: ErasureService, call: Call, body: ErasureRequest) -> Answer:
    """Erase a run, a tenant or spaces.

    It covers what exists now, cancels what is unfinished, and cannot be taken back.

    Under a policy it also needs the right to each of its `spaces`, and an agent that is bound to tenants may erase only
    those. `*` is no wildcard. At most 20 are under way at once.
    """
    return json_answer((await service.begin(body, call.receipt)).view(), 202)


@operations("GET /v1/erasures/{id}", "getErasure", ok(_ERASURE), needs=ERASING, viewers=True, errors=[NotFound])
async def show(
    service: ErasureService,
    id: Annotated[str, a_name("The erasure.", _ID)],
    wait: Annotated[float, a_wait("it is done")],
) -> object:
    """Show an erasure.

    Its record is kept for 30 days. After a kill or an outage, `counts` may be too low.
    """
    return (await service.show(id, wait)).view()
